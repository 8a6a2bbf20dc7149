"""Results and comparisons as text."""

from typing import Any

from torchboost.cli.report import WIDTH, escaped, paragraph

from .compare import NOISE, NOISE_OF_ONE_RUN, Comparison
from .measure import Bench
from .results import INTERRUPTED, Record, Result, Timing


def show(*blocks: str) -> None:
    """Print blocks of text at once. Control characters are escaped, since some words come from the user's files."""
    for block in blocks:
        print(escaped(block), end="\n\n", flush=True)


def preamble(machine: dict[str, Any]) -> str:
    present = [name for name, is_installed in machine["peers"].items() if is_installed]
    missing = [name for name in machine["peers"] if name not in present]
    return paragraph(
        f"{hardware(machine)}. {versions(machine)}.",
        f"Peers that are installed: {', '.join(present) or 'none'}.",
        f"Not installed, and so skipped: {', '.join(missing)}. The extra [bench] has them."
        if missing
        else "",
        "Each time is a median, followed by its range and by the peak memory that the work added.",
        "A share of the copy rate or of the matrix rate compares the work with this machine's plain copy or float32",
        "product. M @ Q is the dense product of the mistake matrix and the weights.",
    )


def result_block(result: Result) -> str:
    width = max(map(len, result.timings), default=0)
    lines = [f"{name:{width}}  {timing(measured)}" for name, measured in result.timings.items()]
    figure_lines: list[str] = []  # as many figures to a line as fit
    for figure in figures(result):
        if figure_lines and len(f"  {figure_lines[-1]}; {figure}") <= WIDTH:
            figure_lines[-1] += f"; {figure}"
        else:
            figure_lines.append(figure)
    target = [f"target {verdict(result)}"] if result.target else []
    return "\n  ".join([result.name, *lines, *figure_lines, *target])


def conclusions(record: Record, bench: Bench) -> list[str]:
    """Return the blocks that end a run: how many targets it met, and which suites failed."""
    verdicts = [result.met for result in record.results if result.target]
    blocks = []
    if bench.quick:
        blocks.append(
            "The sizes of --quick only show that everything runs. They are too small to judge speed by."
        )
    elif not bench.judged:
        blocks.append("Targets are judged only at the default sizes, on the built-in data.")
    elif verdicts:
        blocks.append(f"{verdicts.count(True)} of {len(verdicts)} targets are met.")
    return blocks + failures(record)


def failures(record: Record) -> list[str]:
    return [
        f"{suite} was interrupted." if reason == INTERRUPTED else f"FAILED {suite}: {reason}"
        for suite, reason in record.failures.items()
    ]


def comparison_blocks(comparison: Comparison, path: str) -> list[str]:
    lines = [f"Compared with {path}", f"{'old':>10}{'new':>10}{'new/old':>9}  {'verdict':12}  work"]
    for change in comparison.changes:
        old = _duration(change.old_seconds)
        new = _duration(change.new_seconds)
        outcome = change.verdict.upper() if change.name in comparison.regressions else change.verdict
        lines.append(f"{old:>10}{new:>10} {_number(change.ratio):>8}  {outcome:12}  {change.name}")
    blocks = ["\n".join(lines)] if comparison.changes else []
    if comparison.differences:
        blocks.append(paragraph(f"The runs are not alike: {'; '.join(comparison.differences)}."))
    summary = paragraph(
        f"{len(comparison.regressions)} regression(s) in {len(comparison.changes)} result(s) that both runs have;",
        f"{len(comparison.only_old)} are only in {path}, and {len(comparison.only_new)} only in this run.",
        f"A regression's fastest time is over {NOISE:.0%} above the old slowest, or {NOISE_OF_ONE_RUN:.0%} if",
        'either was timed once. The verdict "machine" marks a test of the machine, and not of torchboost.',
    )
    return [*blocks, summary]


def timing(measured: Timing | None) -> str:
    """Return the median, the range and the peak memory, as in "4.2 ms (4.1-4.5), 12 MB"."""
    if measured is None:
        return "skipped"
    scale, _ = _unit(measured.median)
    text = _duration(measured.median)
    if measured.fastest < measured.slowest:
        text += f" ({_number(measured.fastest * scale)}-{_number(measured.slowest * scale)})"
    if measured.peak_bytes is not None:
        text += f", {max(0, measured.peak_bytes) / 1e6:,.0f} MB"
    return text


def figures(result: Result) -> list[str]:
    listed = []
    for name, value in result.figures.items():
        if name == "speed-up" and "speed-up over NumPy" in result.figures:
            name = "speed-up over torch"
        if isinstance(value, str):
            shown = value
        elif name.startswith("share of"):
            shown = f"{_number(100 * value)}%" if value >= 1e-4 else "under 0.01%"
        else:
            shown = _number(value)
        listed.append(f"{name}: {shown}")
    if result.paths:
        listed.append(f"kernels: {', '.join(result.paths)}")
    return listed


def verdict(result: Result) -> str:
    return f"{result.target}: {'met' if result.met else 'MISSED'}" if result.target else ""


def hardware(machine: dict[str, Any]) -> str:
    parts = [machine["gpu"], machine["cpu"], f"{machine['threads']} thread(s)"]
    return ", ".join(filter(None, parts))


def versions(machine: dict[str, Any]) -> str:
    return ", ".join(f"{name} {version}" for name, version in machine["versions"].items())


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _duration(seconds: float) -> str:
    scale, unit = _unit(seconds)
    return f"{_number(seconds * scale)} {unit}"


def _unit(seconds: float) -> tuple[float, str]:
    if seconds >= 1:
        return 1, "s"
    if seconds >= 1e-3:
        return 1e3, "ms"
    return 1e6, "µs"

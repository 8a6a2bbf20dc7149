"""A run, and its comparison with an earlier one, as text for a terminal."""

from torchboost.cli.report import Report

from . import words
from .compare import NOISE, NOISE_OF_ONE_RUN, Comparison
from .measure import Bench
from .results import Record, Result

_WIDTH = 100


def describe_run(report: Report, record: Record, bench: Bench) -> None:
    peers = record.machine["peers"]
    present = [name for name in peers if peers[name]]
    missing = [name for name in peers if not peers[name]]
    report.say(f"{words.hardware(record.machine)}. {words.versions(record.machine)}.")
    report.say(
        f"Peers that are installed: {', '.join(present) or 'none'}.",
        f"Not installed, and so skipped: {', '.join(missing)}." if missing else "",
        "Each time is a median, followed by its range and by the peak memory that the work added.",
        "A share of the copy rate or of the matrix rate compares the work with this machine's plain copy or float32",
        "product. M @ Q is the dense product of the mistake matrix and the weights.",
    )
    report.blocks += [_block(result) for result in record.results]
    verdicts = [result.met for result in record.results if result.target]
    if bench.quick:
        report.say(
            "The sizes of --quick only show that everything runs. They are too small to judge speed by."
        )
    elif not bench.judged:
        report.say("Targets are judged only at the default sizes, on the built-in data.")
    elif verdicts:
        report.say(f"{verdicts.count(True)} of {len(verdicts)} targets are met.")
    report.blocks += [f"FAILED {name}: {why}" for name, why in record.failures.items()]


def _block(result: Result) -> str:
    width = max(map(len, result.timings), default=0)
    lines = [f"{name:{width}}  {words.timing(timing)}" for name, timing in result.timings.items()]
    lines += _packed(words.figures(result))
    if result.target:
        lines.append(f"target {words.verdict(result)}")
    return "\n  ".join([result.name, *lines])


def _packed(figures: list[str]) -> list[str]:
    """As many to a line as fit, with none split."""
    lines: list[str] = []
    for figure in figures:
        if lines and len(f"  {lines[-1]}; {figure}") <= _WIDTH:
            lines[-1] += f"; {figure}"
        else:
            lines.append(figure)
    return lines


def describe_comparison(report: Report, comparison: Comparison, path: str) -> None:
    lines = [f"Compared with {path}", f"{'old':>10}{'new':>10}{'new/old':>9}  {'verdict':12}  work"]
    for change in comparison.changes:
        old = words.duration(change.old_seconds)
        new = words.duration(change.new_seconds)
        verdict = change.verdict.upper() if change.name in comparison.regressions else change.verdict
        lines.append(f"{old:>10}{new:>10} {words.number(change.ratio):>8}  {verdict:12}  {change.name}")
    if comparison.changes:
        report.blocks.append("\n".join(lines))
    if comparison.differences:
        report.say(f"The runs are not alike: {'; '.join(comparison.differences)}.")
    report.say(
        f"{len(comparison.regressions)} regression(s) in {len(comparison.changes)} result(s) that both runs have;",
        f"{len(comparison.only_old)} are only in {path}, and {len(comparison.only_new)} only in this run.",
        f"A regression's fastest time is over {NOISE:.0%} above the old slowest, or {NOISE_OF_ONE_RUN:.0%} if",
        'either was timed once. The verdict "machine" marks a test of the machine, and not of torchboost.',
    )

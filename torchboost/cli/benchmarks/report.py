"""Results as JSON, as a Markdown table, and as scaling plots."""

import dataclasses
import json
from pathlib import Path
from typing import Any

from .measure import Result, Timing, installed

HEADER = "| Work | Median (range), peak memory | Figures | Target |\n| --- | --- | --- | --- |"


def row(result: Result) -> str:
    timings = "<br>".join(f"{name}: {_timing(timing)}" for name, timing in result.timings.items())
    figures = "<br>".join(
        f"{name}: {value if isinstance(value, str) else _number(value)}"
        for name, value in result.figures.items()
    )
    target = f"{result.target}: {'met' if result.met else 'MISSED'}" if result.target else ""
    return f"| {result.name} | {timings} | {figures} | {target} |"


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _timing(timing: Timing | None) -> str:
    if timing is None:
        return "skipped"
    scale, unit = (1, "s") if timing.median >= 1 else (1e3, "ms") if timing.median >= 1e-3 else (1e6, "µs")
    memory = "" if timing.peak_bytes is None else f", {max(0, timing.peak_bytes) / 1e6:.0f} MB"
    return (
        f"{_number(timing.median * scale)} {unit} "
        f"({_number(timing.fastest * scale)}-{_number(timing.slowest * scale)}){memory}"
    )


def write(
    folder: Path,
    machine: dict[str, Any],
    sizes: dict[str, int],
    results: list[Result],
    failures: dict[str, str],
) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    record = {
        "machine": machine,
        "sizes": sizes,
        "results": [dataclasses.asdict(result) for result in results],
        "failures": failures,
    }
    (folder / "results.json").write_text(json.dumps(record, indent=1, default=float))
    hardware = (
        f"{machine['gpu'] + ', ' if machine['gpu'] else ''}{machine['cpu']}, {machine['threads']} thread(s)"
    )
    versions = ", ".join(f"{name} {version}" for name, version in machine["versions"].items())
    lines = [
        f"{hardware}. {versions}.",
        "",
        HEADER,
        *map(row, results),
        *(f"\nFAILED {name}: {why}" for name, why in failures.items()),
    ]
    (folder / "results.md").write_text("\n".join(lines) + "\n", encoding="utf-8")
    if any(result.series for result in results) and installed("matplotlib"):
        _plot(folder / "scaling.png", f"{hardware}; torch {machine['versions']['torch']}", results)


def _plot(path: Path, title: str, results: list[Result]) -> None:
    from matplotlib.figure import Figure

    series: dict[str, list[tuple[float, Timing]]] = {}
    for result in results:
        if result.series and (timing := result.timings["torchboost"]):
            series.setdefault(result.series[0], []).append((result.series[1], timing))
    figure = Figure(figsize=(4 * len(series), 6), layout="constrained")
    figure.suptitle(title)
    for (axis, points), (above, below) in zip(
        series.items(), figure.subplots(2, len(series), squeeze=False, sharex="col").T
    ):
        sizes, timings = zip(*points)
        for ax, label, values in (
            (above, "ms a round", [1e3 * timing.median for timing in timings]),
            (below, "peak MB", [max(timing.peak_bytes or 0, 1e5) / 1e6 for timing in timings]),
        ):
            ax.loglog(sizes, values, "o-", label="measured")
            ax.loglog(
                sizes, [values[-1] * size / sizes[-1] for size in sizes], ":", color="grey", label="linear"
            )
            ax.set(ylabel=label)
        above.legend()
        below.set(xlabel=axis)
    figure.savefig(path, dpi=110)

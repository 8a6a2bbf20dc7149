"""A run's files: JSON, a Markdown table, and scaling plots."""

import dataclasses
import json
from pathlib import Path
from typing import Any

from . import words
from .peers import installed
from .results import Record, Result

HEADER = "| Work | Median (range), peak memory | Figures | Target |\n| --- | --- | --- | --- |"


def row(result: Result) -> str:
    timings = "<br>".join(f"{name}: {words.timing(timing)}" for name, timing in result.timings.items())
    figures = "<br>".join(words.figures(result))
    return f"| {result.name} | {timings} | {figures} | {words.verdict(result)} |"


def write(folder: Path, record: Record) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "results.json").write_text(json.dumps(dataclasses.asdict(record), indent=1, default=float))
    lines = [
        f"{words.hardware(record.machine)}. {words.versions(record.machine)}.",
        "",
        HEADER,
        *map(row, record.results),
        *(f"\nFAILED {name}: {why}" for name, why in record.failures.items()),
    ]
    (folder / "results.md").write_text("\n".join(lines) + "\n", encoding="utf-8")
    if any(result.series for result in record.results) and installed("matplotlib"):
        _plot(folder / "scaling.png", record)


def _plot(path: Path, record: Record) -> None:
    from matplotlib.figure import Figure

    series: dict[str, dict[float, Result]] = {}
    for result in record.results:
        if result.series:
            axis, size = result.series
            series.setdefault(axis, {})[size] = result
    figure = Figure(figsize=(4 * len(series), 6), layout="constrained")
    figure.suptitle(f"{words.hardware(record.machine)}; torch {record.machine['versions']['torch']}")
    columns = figure.subplots(2, len(series), squeeze=False, sharex="col").T
    for (axis, results), (above, below) in zip(series.items(), columns):
        milliseconds = [1e3 * result.seconds for result in results.values()]
        megabytes = [max(result.ours.peak_bytes or 0, 1e5) / 1e6 for result in results.values()]
        _draw(above, list(results), milliseconds, "ms a round")
        _draw(below, list(results), megabytes, "peak MB")
        above.legend()
        below.set(xlabel=axis)
    figure.savefig(path, dpi=110)


def _draw(ax: Any, sizes: list[float], values: list[float], label: str) -> None:
    linear = [values[-1] * size / sizes[-1] for size in sizes]
    ax.loglog(sizes, values, "o-", label="measured")
    ax.loglog(sizes, linear, ":", color="grey", label="linear")
    ax.set(ylabel=label)

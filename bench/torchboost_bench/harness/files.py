"""The files of a run: results.json, results.md and scaling.png."""

import dataclasses
import json
from pathlib import Path

from . import text
from .peers import installed
from .results import Record, Result


def write_results(folder: Path, record: Record, conclusions: list[str]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "results.json").write_text(json.dumps(dataclasses.asdict(record), indent=1, default=float))
    lines = [
        f"{text.hardware(record.machine)}. {text.versions(record.machine)}.",
        "",
        "| Work | Median (range), peak memory | Figures | Target |",
        "| --- | --- | --- | --- |",
    ]
    for result in record.results:
        timings = "<br>".join(f"{name}: {text.timing(timing)}" for name, timing in result.timings.items())
        figures = "<br>".join(text.figures(result))
        lines.append(f"| {result.name} | {timings} | {figures} | {text.verdict(result)} |")
    lines += [f"\n{block}" for block in conclusions]
    (folder / "results.md").write_text("\n".join(lines) + "\n", encoding="utf-8")


def write_plot(folder: Path, record: Record) -> None:
    """Plot time and memory against size, if any result belongs to a series."""
    series: dict[str, dict[float, Result]] = {}
    for result in record.results:
        if result.series:
            axis, size = result.series
            series.setdefault(axis, {})[size] = result
    if not series or not installed("matplotlib"):
        return
    figure = installed("matplotlib.figure").Figure(figsize=(4 * len(series), 6), layout="constrained")
    figure.suptitle(f"{text.hardware(record.machine)}; torch {record.machine['versions']['torch']}")
    columns = figure.subplots(2, len(series), squeeze=False, sharex="col").T
    for (axis, results), (above, below) in zip(series.items(), columns):
        milliseconds = [1e3 * result.seconds for result in results.values()]
        megabytes = [max(result.ours.peak_bytes or 0, 1e5) / 1e6 for result in results.values()]
        for ax, values, label in (above, milliseconds, "ms a round"), (below, megabytes, "peak MB"):
            linear = [values[-1] * size / max(results) for size in results]
            ax.loglog(list(results), values, "o-", label="measured")
            ax.loglog(list(results), linear, ":", color="grey", label="linear")
            ax.set(ylabel=label)
        above.legend()
        below.set(xlabel=axis)
    figure.savefig(folder / "scaling.png", dpi=110)

"""What a command prints: the same facts as words or as JSON."""

import argparse
import json
import math
import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..runtime import files

WIDTH = 100  # of a paragraph
LADDER_LABELS = 20  # the most for which `thresholds` gives the whole ladder


@dataclass
class Report:
    facts: dict[str, Any] = field(default_factory=dict)
    blocks: list[str] = field(default_factory=list)
    status: int = 0
    is_data: bool = False  # whether the text is a file's content, which only a terminal gets escaped

    def say(self, *sentences: str) -> None:
        text = " ".join(filter(None, sentences))
        self.blocks.append(textwrap.fill(text, WIDTH, break_on_hyphens=False, break_long_words=False))

    def table(self, header: Sequence[object], rows: Sequence[Sequence[object]], title: str = "") -> None:
        cells = [
            [f"{cell:.4g}" if isinstance(cell, float) else str(cell).replace("\n", "\\n") for cell in row]
            for row in (header, *rows)
        ]
        widths = [max(map(len, column)) for column in zip(*cells)]
        lines = ["  ".join(cell.rjust(width) for cell, width in zip(row, widths)) for row in cells]
        self.blocks.append("\n".join([title, *lines] if title else lines))

    def as_text(self) -> str:
        return "\n\n".join(self.blocks)

    def as_json(self) -> str:
        return json.dumps(_plain(self.facts), allow_nan=False)


def cost_in_words(cost: float) -> str:
    """Three significant digits, or a whole number with its thousands parted."""
    return f"{cost:,.0f}" if 100 <= abs(cost) < 1e15 else f"{cost:.3g}"


def _plain(value: Any) -> Any:
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items() if not key.startswith("_")}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def require_outputs(outputs: Sequence[str | None], inputs: Sequence[str | None]) -> None:
    """Refuse, before any work, a file that cannot be written or that the command also uses."""
    taken = {Path(path).resolve() for path in inputs if path}
    for path in filter(None, outputs):
        files.require_writable(path)
        if Path(path).resolve() in taken:
            raise ValueError(
                f"writing {path} would overwrite another of this command's files; name a different one"
            )
        taken.add(Path(path).resolve())


def plot_format(path: str | None) -> str:
    suffix = Path(path or "").suffix.lower().lstrip(".") or "png"
    if suffix not in ("png", "svg", "pdf", "jpg", "jpeg"):
        raise ValueError(f"cannot save a plot as {path}; use .png, .svg, .pdf or .jpg")
    return suffix


def save_plot(report: Report, path: str, *panels: Callable[[Any], object]) -> None:
    """Each panel draws on the axes that it is given."""

    def draw(figure: Any) -> None:
        figure.set_size_inches(6.4 * len(panels), 4.8)
        for panel, ax in zip(panels, figure.subplots(1, len(panels), squeeze=False)[0]):
            panel(ax)

    save_figure(report, path, draw)


def save_figure(report: Report, path: str, draw: Callable[[Any], object]) -> None:
    from matplotlib.figure import Figure

    figure = Figure(layout="constrained")
    draw(figure)
    with files.replacing(path) as file:
        figure.savefig(file, format=plot_format(path), dpi=130)
    report.facts["plot"] = path
    report.say(f"The plot is in {path}.")


def limits_in_words(model: Any, options: argparse.Namespace) -> str:
    """What `predict` or `export` does with a model's error limits, or nothing if it has none or drops them."""
    if options.drop_limits or not (model.operating_point_ or model.class_limits_):
        return ""
    if options.costs or options.fp is not None or options.fn is not None:
        return "The model's error limit caps these costs' decisions; with --drop-limits it would not."
    return "The decisions keep the model's error limits."

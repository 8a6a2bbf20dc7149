"""What a command puts out: the same facts as words or as JSON, and its files and plots."""

import json
import math
import re
import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..runtime.text import aligned

WIDTH = 100  # of a paragraph
LADDER_LABELS = 20  # the most for which `thresholds` gives the whole ladder


@dataclass
class Report:
    """A command's result: `facts` for --json, `blocks` of text for a person, and the exit `status`."""

    facts: dict[str, Any] = field(default_factory=dict)
    blocks: list[str] = field(default_factory=list)
    status: int = 0
    is_data: bool = False  # whether the text is a file's content, which is escaped only for a terminal

    def say(self, *sentences: str) -> None:
        """Add a paragraph of the sentences that are not empty."""
        self.blocks.append(paragraph(*sentences))

    def table(self, header: Sequence[object], rows: Sequence[Sequence[object]], title: str = "") -> None:
        cells = [
            [f"{cell:.4g}" if isinstance(cell, float) else str(cell).replace("\n", "\\n") for cell in row]
            for row in (header, *rows)
        ]
        lines = aligned(cells)
        self.blocks.append("\n".join([title, *lines] if title else lines))

    def matrix(self, title: str, matrix: Any, choices: list[Any], *footer: list[str]) -> None:
        """Add a table of a `[predicted, true]` array, whose rows are the labels and then any other actions."""
        rows = [[choice, *row] for choice, row in zip(choices, matrix.tolist())]
        self.table(["predicted \\ true", *choices[: matrix.shape[1]]], [*rows, *footer], title)

    def as_text(self) -> str:
        return "\n\n".join(self.blocks)

    def as_json(self) -> str:
        return json.dumps(_json_value(self.facts), allow_nan=False)


def paragraph(*sentences: str) -> str:
    text = " ".join(filter(None, sentences))
    return textwrap.fill(text, WIDTH, break_on_hyphens=False, break_long_words=False)


def escaped(text: object) -> str:
    """Escape control characters, with which a label or a name from a file could command the terminal."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", lambda found: ascii(found[0])[1:-1], str(text))


def _json_value(value: Any) -> Any:
    """Turn arrays into lists, and NaN and infinities into None, and leave out private keys."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, dict):
        return {key: _json_value(item) for key, item in value.items() if not key.startswith("_")}
    if isinstance(value, list | tuple):
        return [_json_value(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def require_outputs(outputs: Sequence[str | None], inputs: Sequence[str | None]) -> None:
    """Refuse, before any work, a file that cannot be written or that the command also uses."""
    from ..runtime import files

    taken = {Path(path).resolve() for path in inputs if path}
    for path in filter(None, outputs):
        files.require_writable(path)
        if Path(path).resolve() in taken:
            raise ValueError(
                f"writing {path} would overwrite another of this command's files; name a different one"
            )
        taken.add(Path(path).resolve())


def plot_format(path: str | None) -> str:
    """Return the format that a plot's suffix names, or refuse the suffix."""
    suffix = Path(path or "").suffix.lower().lstrip(".") or "png"
    if suffix not in ("png", "svg", "pdf", "jpg", "jpeg"):
        raise ValueError(f"cannot save a plot as {path}; use .png, .svg, .pdf or .jpg")
    return suffix


def save_panels(report: Report, path: str, *panels: Callable[..., object]) -> None:
    """Save plots side by side. Each of the `panels` draws on the axes that it is given as `ax`."""

    def draw(figure: Any) -> None:
        figure.set_size_inches(6.4 * len(panels), 4.8)
        for panel, ax in zip(panels, figure.subplots(1, len(panels), squeeze=False)[0]):
            panel(ax=ax)

    save_figure(report, path, draw)


def save_figure(report: Report, path: str, draw: Callable[[Any], object]) -> None:
    """Save what `draw` puts on a new figure, and say so in the report."""
    from matplotlib.figure import Figure

    from ..runtime import files

    figure = Figure(layout="constrained")
    draw(figure)
    with files.replacing(path) as file:
        figure.savefig(file, format=plot_format(path), dpi=130)
    report.facts["plot"] = path
    report.say(f"The plot is in {path}.")

"""What `fit` and `sweep` say of how a table was read and split, and of columns that should not be trained on."""

import argparse
import warnings

import numpy as np

from .. import DataWarning
from .report import Report
from .tables import Labelled

_FEWEST_ROWS = 30  # among which a class of one row stands out
_SUSPICIONS = {
    "copy": "a copy of the target: alone, it gives nearly every label. If it is not known until the label is, "
    "leave it out with --drop",
    "identifier": "an identifier: nearly every row has a value of its own. It can tell nothing of new rows, so "
    "leave it out with --drop",
}


def tell(report: Report, table: Labelled) -> None:
    kinds = table.data.X.schema.kinds
    report.facts["columns"] = [{"name": name, "kind": kind} for name, kind in kinds.items()]
    report.blocks.append(str(table.data))


def split_in_words(options: argparse.Namespace) -> str:
    """How the held-out rows were chosen, unless that was at random."""
    group = getattr(options, "group", None)
    time = getattr(options, "time", None)
    if time and group:
        return f"Held-out rows are those of the values of {group!r} that first appear latest in {time!r}."
    if time:
        return f"Held-out rows are the latest by {time!r}."
    return f"Rows with one value of {group!r} stay on one side of every split." if group else ""


def warn_of_suspects(table: Labelled) -> None:
    _warn_of_a_last_class(table)
    for name, suspicion in table.data.suspects().items():
        warnings.warn(f"the column {name!r} looks like {_SUSPICIONS[suspicion]}", DataWarning, stacklevel=1)


def _warn_of_a_last_class(table: Labelled) -> None:
    codes = table.data.codes
    if table.shards.count > 1 or np.count_nonzero(table.data.sample_weight) < _FEWEST_ROWS:
        return
    if (codes == codes[-1]).sum() == 1 and table.data.sample_weight[-1]:
        label = table.data.y[-1].item()
        warnings.warn(
            f"only the last row has the label {label!r}; remove it if it is a total or a footer",
            DataWarning,
            stacklevel=1,
        )

"""What `fit` and `sweep` say of how a table was read, and of columns that should not be trained on."""

import re
import warnings

import numpy as np
from numpy import ndarray

from ..datasets.dataset import Labelled
from ..tables.cells import factorize
from ..tables.schema import listed
from .report import Report

_FEWEST_ROWS = 30
_MOST_ROWS = 20_000  # that are looked at
_LIKE_AN_ID = re.compile(r"(?i:(^|[\W_])(id|key|no|nr|number|index|row))$|[a-z]I[dD]$")


def tell(report: Report, table: Labelled) -> None:
    schema = table.features.schema
    report.facts["columns"] = [{"name": name, "kind": kind} for name, kind in schema.kinds.items()]
    lines = [str(schema)]
    if table.left_out:
        lines.append(f"Left out, as a saved index or for want of a name: {listed(table.left_out)}.")
    report.blocks.append("\n".join(lines))


def warn_of_suspects(table: Labelled) -> None:
    every_row = np.flatnonzero(table.weights.numpy())
    if len(every_row) < _FEWEST_ROWS:
        return
    _warn_of_a_last_class(table)
    rows = every_row[:: 1 + len(every_row) // _MOST_ROWS]
    features = table.features
    labels = table.codes.numpy()[rows]
    for (name, kind), column in zip(features.schema.kinds.items(), features.columns):
        cells = column[rows]
        places = factorize(cells)[1] if kind == "category" else np.unique(cells, return_inverse=True)[1]
        is_blank = np.equal(cells, np.array(None)) if kind == "category" else np.isnan(cells)
        are_distinct = places.max() + 1 > 0.95 * len(rows)
        if _gives_away(places, labels) or _gives_away(is_blank.astype(int), labels):
            warnings.warn(
                f"the column {name!r} looks like a copy of the target: alone, it gives nearly every label. If it is "
                "not known until the label is, leave it out with --drop",
                stacklevel=1,
            )
        elif are_distinct and (
            kind == "category" or (kind == "number" and _are_serials(str(name), cells, len(column)))
        ):
            warnings.warn(
                f"the column {name!r} looks like an identifier: nearly every row has a value of its own. It can "
                "tell nothing of new rows, so leave it out with --drop",
                stacklevel=1,
            )


def _warn_of_a_last_class(table: Labelled) -> None:
    last = table.codes[-1]
    if table.shards.count == 1 and (table.codes == last).sum() == 1:
        warnings.warn(
            f"only the last row has the label {table.classes.tolist()[last]!r}; remove it if it is a total or a footer",
            stacklevel=1,
        )


def _gives_away(places: ndarray, labels: ndarray) -> bool:
    """Whether a few values, each with its commonest label, mend 98% of a constant's errors."""
    classes = int(labels.max()) + 1
    values = int(places.max()) + 1
    if values > max(classes, len(labels) // 20):
        return False
    counts = np.bincount(places * classes + labels, minlength=values * classes).reshape(values, classes)
    constant_errors = len(labels) - counts.sum(0).max()
    return bool(constant_errors >= 5 and len(labels) - counts.max(1).sum() <= 0.02 * constant_errors)


def _are_serials(name: str, numbers: ndarray, rows: int) -> bool:
    """Whole numbers that are named as identifiers are, or that count the rows. Incomes do neither."""
    if not (np.isfinite(numbers) & (numbers == numbers.round())).all():
        return False
    return bool(_LIKE_AN_ID.search(name) or np.ptp(numbers) < 2 * rows or (np.diff(numbers) > 0).all())

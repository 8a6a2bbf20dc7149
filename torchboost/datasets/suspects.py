"""Columns that should not be trained on: copies of the labels, and identifiers."""

import re
from typing import Literal

import numpy as np
from numpy import ndarray

from ..data.cells import factorize
from ..data.columns import Table

_FEWEST_ROWS = 30
_MOST_ROWS = 20_000  # that are looked at
_LIKE_AN_ID = re.compile(r"(?i:(^|[\W_])(id|key|no|nr|number|index|row))$|[a-z]I[dD]$")


def among(table: Table, codes: ndarray, every_row: ndarray) -> dict[str | int, Literal["copy", "identifier"]]:
    """Return the suspect columns, judged on a sample of the rows at the indices `every_row`."""
    if len(every_row) < _FEWEST_ROWS:
        return {}
    rows = every_row[:: 1 + len(every_row) // _MOST_ROWS]
    labels = codes[rows]
    found: dict[str | int, Literal["copy", "identifier"]] = {}
    for (name, kind), column in zip(table.schema.kinds.items(), table.columns):
        cells = column[rows]
        indices = factorize(cells)[1] if kind == "category" else np.unique(cells, return_inverse=True)[1]
        is_blank = np.equal(cells, np.array(None)) if kind == "category" else np.isnan(cells)
        are_distinct = indices.max() + 1 > 0.95 * len(rows)
        if _gives_away(indices, labels) or _gives_away(is_blank.astype(int), labels):
            found[name] = "copy"
        elif are_distinct and (
            kind == "category" or (kind == "number" and _are_serials(str(name), cells, len(column)))
        ):
            found[name] = "identifier"
    return found


def _gives_away(indices: ndarray, labels: ndarray) -> bool:
    """Say whether a few values, each with its commonest label, mend 98% of a constant's errors."""
    classes = int(labels.max()) + 1
    values = int(indices.max()) + 1
    if values > max(classes, len(labels) // 20):
        return False
    counts = np.bincount(indices * classes + labels, minlength=values * classes).reshape(values, classes)
    constant_errors = len(labels) - counts.sum(0).max()
    return bool(constant_errors >= 5 and len(labels) - counts.max(1).sum() <= 0.02 * constant_errors)


def _are_serials(name: str, numbers: ndarray, rows: int) -> bool:
    """Say whether a column has whole numbers that are named as identifiers are, or that count the rows."""
    if not (np.isfinite(numbers) & (numbers == numbers.round())).all():
        return False
    return bool(_LIKE_AN_ID.search(name) or np.ptp(numbers) < 2 * rows or (np.diff(numbers) > 0).all())

"""Labels of any kind, and sample weights."""

import warnings
from typing import Any

import numpy as np
from numpy import ndarray
from sklearn.utils import check_array, column_or_1d
from sklearn.utils.multiclass import type_of_target

from ..runtime.inputs import MAX_CLASSES
from ..runtime.shards import Shards
from .cells import composed, is_blank, plain


def as_labels(y: Any, rows: int, table: str = "X", name: str = "y") -> ndarray:
    if y is None:
        raise ValueError("the classifier requires y to be passed, but the target y is None")
    given = plain(y)
    labels = np.asarray(given, object) if isinstance(given, list | tuple) else np.asarray(given)
    _refuse_blanks(labels)
    if labels.dtype == object:
        is_text = {isinstance(label, str) for label in labels.ravel()}
        if len(is_text) > 1:
            raise ValueError("y mixes text with other labels; make them all text or all numbers")
        numbers_in_a_series = is_text == {False} and not isinstance(given, ndarray)
        if numbers_in_a_series or isinstance(given, list | tuple):
            labels = np.array(labels.tolist())
    labels = column_or_1d(labels, warn=True)
    if len(labels) != rows:
        raise ValueError(
            f"{table} has {rows} rows but {name} has {len(labels)} labels; the lengths are inconsistent"
        )
    if rows:
        _refuse_quantities(labels)
    return labels


def _refuse_blanks(labels: ndarray) -> None:
    if labels.dtype.kind == "f":
        blank = np.flatnonzero(~np.isfinite(labels))
    elif labels.dtype.kind in "OU":
        blank = np.flatnonzero([is_blank(label) for label in labels.ravel()])
    else:
        return
    if len(blank):
        raise ValueError(
            f"y is missing (NaN, None or blank) or infinite in {len(blank)} row(s), first in row "
            f"{blank[0]}; drop or label them"
        )


def _refuse_quantities(labels: ndarray) -> None:
    examples = labels if labels.dtype.kind == "f" else np.unique(labels)[:20]  # any float may be a fraction
    kind = type_of_target(examples, input_name="y")
    if kind not in ("binary", "multiclass"):
        raise ValueError(
            f"Unknown label type: {kind}. y must hold class labels, such as text or whole numbers"
        )


def as_weights(sample_weight: Any, rows: int) -> ndarray:
    if sample_weight is None:
        return np.ones(rows, np.float32)
    given = np.full(rows, sample_weight) if np.isscalar(sample_weight) else plain(sample_weight)
    weights = check_array(given, ensure_2d=False, dtype=np.float32, copy=True, input_name="sample_weight")
    if weights.shape != (rows,):
        raise ValueError(
            f"sample_weight has shape {weights.shape}; expected ({rows},), a weight for each row"
        )
    if (weights < 0).any():
        raise ValueError(
            f"sample_weight is {weights.min():g} in row {weights.argmin()}; weights must not be negative"
        )
    return weights


def seen_classes(labels: ndarray, shards: Shards, name: str = "y") -> ndarray:
    """The sorted labels of all ranks."""
    classes = np.unique(np.concatenate(shards.share(np.unique(labels)[: MAX_CLASSES + 1])))
    if not len(classes):
        raise ValueError("sample_weight is zero in every row; at least one weight must be non-zero")
    if len(classes) == 1:
        raise ValueError(
            f"{name} holds only one class, {classes.tolist()[0]!r}; a classifier needs at least two"
        )
    if len(classes) > MAX_CLASSES:
        raise ValueError(
            f"{name} has more than {MAX_CLASSES} classes, which is the limit; is it an identifier or a quantity?"
        )
    _warn_of_spellings(classes)
    return classes


def _warn_of_spellings(classes: ndarray) -> None:
    """Labels that differ only in case may be meant, as a and A are among letters. So they stay apart."""
    spellings: dict[str, list[str]] = {}
    for label in classes.tolist():
        if isinstance(label, str):
            spellings.setdefault(composed(label).strip().casefold(), []).append(label)
    if pairs := [" and ".join(map(ascii, labels)) for labels in spellings.values() if len(labels) > 1]:
        warnings.warn(
            f"some labels differ only in case, spaces or how an accent is stored: {'; '.join(pairs[:10])}. "
            f"They count as {len(classes)} classes; if they mean the same, write them alike",
            stacklevel=2,
        )


def positions(labels: Any, classes: ndarray, name: str = "y") -> ndarray:
    """Each label's place among `classes`."""
    place = {label: position for position, label in enumerate(classes.tolist())}
    distinct, inverse = np.unique(labels, return_inverse=True)
    if unknown := [label for label in distinct.tolist() if label not in place]:
        raise ValueError(
            f"{name} has the label {unknown[0]!r}, which is not among the classes {classes.tolist()}"
        )
    return np.array([place[label] for label in distinct.tolist()], np.int64)[inverse]


def position(label: Any, classes: ndarray, name: str) -> int:
    return int(positions([label], classes, name)[0])


def require_rows_in_step(X: Any, table: str = "X", **columns: Any) -> None:
    """Each of these `columns` goes with the rows of X by position, which a shuffled pandas index would belie."""
    for name, column in columns.items():
        if not (hasattr(X, "loc") and hasattr(column, "loc")) or column.index.equals(X.index):
            continue
        if len(column) == len(X) and column.index.isin(X.index).all() and X.index.isin(column.index).all():
            raise ValueError(
                f"{name} has the rows of {table} in another order, by its index. Pass "
                f"{name}.loc[{table}.index] to match them by the index, or {name}.to_numpy() to take them by position"
            )

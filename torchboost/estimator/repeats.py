"""Notices rows that are copies of one another, which would sit on both sides of a split."""

import warnings
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from ..runtime.sampling import scrambled
from ..tables.cells import factorize
from ..tables.columns import Table
from .data import Data

_FEWEST_ROWS = 100
_MOST_ROWS = 200_000  # that are looked at
_ALARMING = 0.3  # share of the rows that repeat another
_MIXER = 1_000_003


def warn_of_repeats(data: Data) -> None:
    """Of rows of X_val that are in X too or, if we make the splits, of rows of X that repeat."""
    trained = (data.weights > 0).nonzero()[:_MOST_ROWS, 0]
    if len(trained) < _FEWEST_ROWS:
        return
    if data.validation is not None:
        if share := _share_of_copies(data, trained, data.validation.nonzero()[:_MOST_ROWS, 0]):
            warnings.warn(
                f"{share:.0%} of the rows of X_val are in X too, label and all. That makes the model overfit, and "
                "voids its error limits. Pass rows that it does not train on",
                stacklevel=4,
            )
    elif data.groups is None and (share := _share_of_copies(data, trained[:0], trained)):
        warnings.warn(
            f"{share:.0%} of the rows repeat another, label and all. Copies on both sides of a split make the model "
            "overfit, and void its error limits. Pass groups= (or --group) to keep them together, or drop them",
            stacklevel=4,
        )


def _share_of_copies(data: Data, originals: Tensor, suspects: Tensor) -> float:
    """Of the `suspects`, those that copy one of the `originals` or, if there are none, another suspect.

    Rows of few values repeat by chance. So it is 0 unless it is far above that of the same columns out of step.
    """
    rows = torch.cat([originals, suspects])
    least = max(1, _ALARMING * len(suspects))

    def copies(marks: Tensor) -> int:
        if len(originals):
            return int(torch.isin(marks[len(originals) :], marks[: len(originals)]).sum())
        return len(marks) - len(np.unique(marks.numpy()))

    marks = torch.zeros_like(rows)
    for count, column in enumerate(_columns(data.table, rows), 1):
        marks = (marks ^ marks >> 29) * _MIXER + column
        if count.bit_count() == 1 and copies(marks) < least:  # most tables are cleared by a few columns
            return 0
    with_labels = copies(marks * 257 + data.labels[rows])
    if with_labels < least or with_labels < 0.99 * copies(marks):  # true copies have the same label too
        return 0
    unrelated = torch.zeros_like(rows)
    for number, column in enumerate(_columns(data.table, rows)):
        unrelated = (unrelated ^ unrelated >> 29) * _MIXER + column[scrambled(rows, number).argsort()]
    return with_labels / len(suspects) if 5 * copies(unrelated) < with_labels else 0


def _columns(table: Table | Tensor, rows: Tensor) -> Iterator[Tensor]:
    """Each column's cells in these rows, as integers that are equal where the cells are."""
    for place in range(table.shape[1]):
        if isinstance(table, Tensor):
            yield table[rows.to(table.device), place].cpu().double().view(torch.int64)
        elif (cells := table.columns[place][rows.numpy()]).dtype == object:
            yield torch.from_numpy(factorize(cells)[1])
        else:
            yield torch.from_numpy(cells).double().view(torch.int64)

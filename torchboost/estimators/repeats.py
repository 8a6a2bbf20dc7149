"""Keeps rows that are copies of one another on one side of every split.

A copy on the other side makes a model overfit, and voids its error limits. Rows of few values also repeat by
chance, which does no harm, so those are left alone.
"""

import dataclasses
import zlib
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from ..data.cells import factorize
from ..data.columns import Table
from ..data.groups import Groups
from ..runtime.cautions import DataWarning, warn
from ..runtime.sampling import scrambled
from ..runtime.shards import Shards
from .training.data import Data

_FEWEST_ROWS = 100
_SAMPLE = 100_000  # distinct rows, from which the number of all is estimated
_ALARMING = 0.3  # share of the rows that repeat another
_MIXER = -0x61C8864680B583EB


def with_copies_together(data: Data, table: Table | Tensor) -> Data:
    """`data` with its copies as groups, if they are many, and without the rows of X_val that copy a row of X."""
    if data.validation is not None:
        data = _without_copies_of_training_rows(data, table)
    if data.groups is not None:
        return data
    counted = data.weights > 0 if data.validation is None else (data.weights > 0) | data.validation
    return dataclasses.replace(data, groups=groups_of_copies(table, data.labels, counted, data.shards))


def groups_of_copies(table: Table | Tensor, labels: Tensor, among: Tensor, shards: Shards) -> Groups | None:
    """A group for each distinct row, if many of the rows `among` repeat another, label and all."""
    marks = _marks_of_copies(table, labels, among, torch.zeros_like(among), shards)
    if marks is None:
        return None
    sizes = shards.share(len(among))
    counted = shards.join(among.long(), sizes).numpy() > 0
    numbers = np.zeros(len(counted), np.int64)
    numbers[counted] = np.unique(shards.join(marks, sizes).numpy()[counted], return_inverse=True)[1]
    return Groups(numbers, sizes, shards)


def _without_copies_of_training_rows(data: Data, table: Table | Tensor) -> Data:
    assert data.validation is not None
    trained = data.weights > 0
    marks = _marks_of_copies(table, data.labels, data.validation, trained, data.shards)
    if marks is None:
        return data
    fresh = data.validation.clone()
    fresh[data.validation] = ~_are_among(marks[data.validation], marks[trained], data.shards)
    given, left = (sum(data.shards.share(int(rows.sum()))) for rows in (data.validation, fresh))
    found = f"{given - left:,} of the {given:,} rows of X_val are in X too, label and all"
    if left < _FEWEST_ROWS:
        raise ValueError(f"{found}; pass rows that the model does not train on, or leave X_val out")
    warn(DataWarning(f"{found}, so only the others are used"))
    return dataclasses.replace(data, validation=fresh)


def _marks_of_copies(
    table: Table | Tensor, labels: Tensor, suspects: Tensor, originals: Tensor, shards: Shards
) -> Tensor | None:
    """Each row's hash, if many `suspects` copy one of the `originals` or, where there are none, another suspect."""
    count, others = (sum(shards.share(int(rows.sum()))) for rows in (suspects, originals))
    if max(count, others) < _FEWEST_ROWS:
        return None
    stride = 1 + count // _SAMPLE

    def copies(marks: Tensor) -> int:
        """The sample is drawn by hash, so that it has all the copies of a row, or none."""
        sampled = (marks >> 32) % stride == 0
        if others:
            is_copy = _are_among(marks[suspects & sampled], marks[originals & sampled], shards)
            return count - stride * sum(shards.share(int((~is_copy).sum())))
        return count - stride * len(np.unique(_joined(marks[suspects & sampled], shards)))

    least = max(1, _ALARMING * count)
    marks = torch.zeros(len(labels), dtype=torch.int64)
    for number, column in enumerate(_columns(table), 1):
        marks = _mixed(marks, column)
        if number.bit_count() == 1 and copies(marks) < least:  # a few columns clear most tables
            return None
    with_labels = copies(_mixed(marks, labels.long()))
    if with_labels < least or with_labels < 0.99 * copies(marks):  # true copies have the same label too
        return None

    # The same columns, out of step with one another, show how often rows repeat by chance.
    rows = (suspects | originals).nonzero()[:, 0]
    total = count + others
    shuffled = scrambled(torch.arange(total), 0).argsort(stable=True)
    own = shuffled.argsort()[shards.before(len(rows)) :][: len(rows)]
    unrelated = torch.zeros_like(marks)
    for number, column in enumerate(_columns(table)):
        moved = shuffled[(own + number * (total // table.shape[1] + 1)) % total]
        unrelated[rows] = _mixed(unrelated[rows], _joined(column[rows], shards)[moved])
    return marks if 5 * copies(unrelated) < with_labels else None


def _mixed(marks: Tensor, column: Tensor) -> Tensor:
    marks = (marks ^ column ^ column >> 32) * _MIXER
    return (marks ^ marks >> 29) * _MIXER + 1


def _are_among(values: Tensor, known: Tensor, shards: Shards) -> Tensor:
    """Whether each of this rank's `values` is among those that any rank has as `known`."""
    found = shards.max(torch.from_numpy(np.isin(_joined(values, shards), known)).long())
    return found[shards.before(len(values)) :][: len(values)] > 0


def _joined(values: Tensor, shards: Shards) -> Tensor:
    return shards.join(values, shards.share(len(values)))


def _columns(table: Table | Tensor) -> Iterator[Tensor]:
    """Each column's cells as integers that are equal where the cells are, on every rank."""
    for index in range(table.shape[1]):
        if isinstance(table, Tensor):
            yield table[:, index].cpu().double().contiguous().view(torch.int64)
        elif (cells := table.columns[index]).dtype == object:
            words, codes = factorize(cells)
            yield torch.tensor([zlib.crc32(ascii(word).encode()) for word in words], dtype=torch.int64)[codes]
        else:
            yield torch.from_numpy(cells.astype(np.float64)).view(torch.int64)

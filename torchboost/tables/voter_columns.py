"""A table with a column for each rule or model, as a pool."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from ..hypotheses.listed import Listed
from ..hypotheses.pool import Pool
from .columns import Table, as_number, as_word
from .encoding import factorize


@dataclass(frozen=True)
class VoterColumns:
    """Each column gives labels or, for two classes, the probability of the positive one. A blank abstains.

    Attributes:
        labels: The classes, as `as_word` writes them.
        positive: Its place among them.
        gives_labels: For each column.
    """

    names: list[str] | None
    labels: list[str]
    positive: int
    gives_labels: list[bool]

    @classmethod
    def fit(cls, table: Table | Tensor, classes: ndarray, positive: int) -> Self:
        table = Table.of(table)
        labels = [str(as_word(label)) for label in classes.tolist()]
        if labels == ["0", "1"] and positive == 1:  # such a label is also a probability
            return cls(table.names, labels, positive, [False] * len(table.columns))
        gives_labels = [len(labels) > 2 or _has_labels(column, labels) for column in table.columns]
        return cls(table.names, labels, positive, gives_labels)

    def pool(
        self,
        table: Table | Tensor,
        device: torch.device,
        *,
        rows: Tensor | None = None,
        voters: Sequence[int] | None = None,
    ) -> Listed:
        """Of the `voters`' columns, by default all, on some `rows`. Columns are found by name, if they have names."""
        table = Table.of(table)
        voters = range(len(self.gives_labels)) if voters is None else voters
        names = [self.names[voter] if self.names else f"x[{voter}]" for voter in voters]
        places = _places(table.names, names) if self.names and table.names else voters
        chosen = slice(None) if rows is None else rows.numpy()
        cells = [
            self._read(table.columns[place], name, self.gives_labels[voter])[chosen]
            for voter, place, name in zip(voters, places, names)
        ]
        values = torch.from_numpy(np.stack(cells)).to(device)
        if (values == values.round()).all():
            return Pool(values, names)
        if len(self.labels) > 2:
            is_label = values[..., None] == torch.arange(len(self.labels), device=device)
            values = torch.where(values.isnan()[..., None], torch.nan, is_label.float())
        return Pool.from_probabilities(values, names)

    def _read(self, column: ndarray, name: str, gives_labels: bool) -> ndarray:
        """The place of each row's label, or its probability of the second class. NaN abstains."""
        if not gives_labels and column.dtype != object:
            chances = column.astype(np.float32)
            if len(bad := np.flatnonzero((chances < 0) | (chances > 1))):
                raise ValueError(self._stray(name, as_word(column[bad[0]]), int(bad[0])))
            return chances if self.positive else 1 - chances
        words, places = factorize(column)
        values = np.array([self._value(word, gives_labels) for word in words], np.float32)[places]
        if len(bad := np.flatnonzero(values < 0)):
            raise ValueError(self._stray(name, words[places[bad[0]]], int(bad[0])))
        return values

    def _value(self, word: str | None, gives_labels: bool) -> float:
        """As for `_read`, or -1 for a cell that makes no sense."""
        if word is None:
            return np.nan
        if gives_labels and word in self.labels:
            return self.labels.index(word)
        try:
            number = as_number(word)
        except ValueError:
            return -1
        if gives_labels:  # such as 2.0 for 2
            return self.labels.index(whole) if (whole := as_word(number)) in self.labels else -1
        if not 0 <= number <= 1:
            return -1
        return number if self.positive else 1 - number

    def _stray(self, name: str, word: str | None, row: int) -> str:
        expected = f"one of the labels {self.labels}"
        if len(self.labels) == 2:
            expected += f" throughout, or the probability of {self.labels[self.positive]!r} throughout"
        return (
            f"the column {name!r} has {word!r} in row {row + 1}, counting from 1. A column of predictions holds "
            f"{expected}, and a blank to abstain; mend the cell, or drop the column"
        )


def _has_labels(column: ndarray, labels: list[str]) -> bool:
    if column.dtype == object:
        return True
    words, _ = factorize(column)
    return set(words) <= {*labels, None}


def _places(present: list[str], names: list[str]) -> list[int]:
    place_of = {name: place for place, name in enumerate(present)}
    if missing := [name for name in names if name not in place_of]:
        raise ValueError(f"X lacks the predictions of the voters {missing[:10]}")
    return [place_of[name] for name in names]

"""Columns of text as numbers: each category gets a code, in an order that a threshold can use."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy import ndarray
from torch import Tensor

from ..runtime.inputs import as_tensor
from ..runtime.shards import Shards
from .columns import Table, as_number, as_word

MAX_CATEGORIES = 10_000  # in a column; the rarest beyond these count as missing
_RARE = 10.0  # a category with less weight tells nothing about its labels


def factorize(column: ndarray) -> tuple[list[str | None], ndarray]:
    """The words of the distinct cells, which may repeat, and each row's place among them."""
    if column.dtype != object:
        values, places = np.unique(column, return_inverse=True)
        return [as_word(value) for value in values], places
    seen: dict[Any, int] = {}
    places = np.fromiter((seen.setdefault(value, len(seen)) for value in column), np.int64, len(column))
    return [as_word(value) for value in seen], places


@dataclass(frozen=True)
class Encoder:
    """The `categories` of each text column, in the order of their codes."""

    categories: dict[int, list[str]] = field(default_factory=dict)

    @classmethod
    def fit(
        cls, table: Table | Tensor, labels: Tensor, weights: Tensor, classes: int, shards: Shards
    ) -> Self:
        """Order each column's categories by their mix of labels, so that one threshold makes a good set.

        Rows of weight 0 play no part.
        """
        columns = table.columns if isinstance(table, Table) else []
        own_text = [position for position, column in enumerate(columns) if column.dtype == object]
        text = sorted(set().union(*shards.share(own_text)))
        if not text:
            return cls()
        unit = 2.0 ** np.ceil(np.log2(float(shards.max(weights.max())))) / 2**20
        mass = np.ceil(weights.double().cpu().numpy() / unit)  # whole numbers add alike on any shards
        truth = labels.cpu().numpy()
        categories = {}
        for position in text:
            words, places = factorize(columns[position])
            own = np.bincount(places * classes + truth, mass, len(words) * classes).reshape(-1, classes)
            categories[position] = _ordered(_pooled(shards.share((words, own * unit))))
        return cls(categories)

    def transform(self, table: Table | Tensor, *, warn: bool = True) -> Tensor:
        if isinstance(table, Tensor):
            if not self.categories:
                return table
            table = Table.of(table)
        narrow = all(
            column.dtype == np.float32 or i in self.categories for i, column in enumerate(table.columns)
        )
        matrix = np.empty(table.shape, np.float32 if narrow else np.float64, order="F")
        unseen = []
        for position, (column, strangers) in enumerate(self._encoded(table)):
            matrix[:, position] = column
            if strangers:
                unseen.append(f"{strangers} in column {table.name(position)}")
        if unseen and warn:
            warnings.warn(
                f"categories that were not seen in training count as missing: {', '.join(unseen)}",
                stacklevel=6,
            )
        return as_tensor(matrix, "X")

    def _encoded(self, table: Table) -> Iterator[tuple[ndarray, int]]:
        """Each column as numbers, and how many of its cells hold a category that training did not see."""
        for position, column in enumerate(table.columns):
            if position in self.categories:
                codes = {word: code for code, word in enumerate(self.categories[position])}
                words, places = factorize(column)
                strange = np.array([word is not None and word not in codes for word in words], bool)
                encoded = np.array([codes.get(word or "", np.nan) for word in words])
                yield encoded[places], int(strange[places].sum())
            elif column.dtype == object:
                try:
                    yield np.array([as_number(value) for value in column]), 0
                except ValueError as error:
                    raise ValueError(
                        f"column {table.name(position)} held numbers in training, but now has text: {error}"
                    ) from None
            else:
                yield column, 0


def _pooled(ranks: list[tuple[list[str | None], ndarray]]) -> dict[str, ndarray]:
    """Each word's weight in each class, from every rank's words and their weights."""
    counts: dict[str, ndarray] = {}
    for words, weights in ranks:
        for word, row in zip(words, weights):
            if word is not None and row.any():
                counts[word] = counts.get(word, 0) + row
    return counts


def _ordered(counts: dict[str, ndarray]) -> list[str]:
    """Sort along the direction in which the categories' label shares differ most.

    Rare categories sit at the average. Sorting them by their few labels would leak those into the feature.
    """
    words = sorted(sorted(counts), key=lambda word: -counts[word].sum())[:MAX_CATEGORIES]
    if not words:
        return []
    mass = np.array([counts[word] for word in words])
    sizes = mass.sum(1, keepdims=True)
    shift = np.where(sizes >= _RARE, (mass - sizes * mass.sum(0) / mass.sum()) / (sizes + _RARE), 0)
    direction = np.linalg.eigh(np.einsum("ci,cj->ij", shift * sizes, shift))[1][:, -1]
    direction *= np.sign(direction[np.abs(direction).round(9).argmax()])
    return [word for _, word in sorted(zip((shift * direction).sum(1).round(12), words))]

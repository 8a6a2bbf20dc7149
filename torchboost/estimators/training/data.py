"""A table with its labels and weights, from which rows can be held out."""

import dataclasses
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from ...boosting.forest.rows import BinnedRows
from ...data import targets
from ...data.columns import schema_of, units_of
from ...data.encoding import Encoder
from ...data.groups import Groups
from ...decisions.operating_point import Unit
from ...forest.binning import MAX_BINS, Binning
from ...hypotheses.binned_class import BinnedTable
from ...runtime.sampling import class_counts, deal, hold_out
from ...runtime.shards import Shards
from ...runtime.sums import exact_sum

CROSS_FITTING_FOLDS = 5


@dataclass(frozen=True)
class TrainingData:
    """This rank's rows. Labels are indices among the classes that are `seen`, and rows of weight 0 play no part.

    A `unit` is what a split keeps whole: a row, one of the user's `groups`, or a row with its copies.

    Attributes:
        table: A `Table` or a tensor, or a user's own X for a classifier of theirs.
        validation: A mask of the rows that the user gave to stop on. They have weight 0.
    """

    table: Any
    labels: Tensor
    weights: Tensor
    seen: ndarray
    shards: Shards
    groups: Groups | None = None
    unit: Unit = "rows"
    validation: Tensor | None = None

    @classmethod
    def read(
        cls,
        table: Any,
        rows: int,
        shards: Shards,
        *,
        y: Any,
        sample_weight: Any,
        y_val: Any,
        groups: Any,
        groups_val: Any,
        seen: ndarray | None = None,
    ) -> Self:
        """Read the arguments of `fit`. The `table` has the `rows` of X, and then those of X_val."""
        more_rows = len(table) - rows
        with shards.together():
            labels = targets.as_labels(y, rows)
            weights = targets.as_weights(sample_weight, rows)
            more_labels = None if y_val is None else targets.as_labels(y_val, more_rows, "X_val", "y_val")
        if seen is None:
            seen = targets.seen_classes(labels[weights > 0], shards)
        with shards.together():
            codes = targets.positions(np.where(weights > 0, labels, seen[0]), seen)
            if more_labels is not None:
                codes = np.append(codes, targets.positions(more_labels, seen, "y_val"))
                weights = np.append(weights, np.zeros(more_rows, np.float32))
        if more_labels is not None and not sum(shards.share(more_rows)):
            raise ValueError("X_val has no rows")
        return cls(
            table=table,
            labels=torch.from_numpy(codes).byte(),
            weights=torch.from_numpy(weights),
            seen=seen,
            shards=shards,
            groups=None if groups is None else Groups.of(groups, rows, shards, more_rows, groups_val),
            unit="rows" if groups is None else "groups",
            validation=None if more_labels is None else torch.arange(len(codes)) >= rows,
        )

    @property
    def classes(self) -> int:
        return len(self.seen)

    def without(self, rows: Tensor) -> "TrainingData":
        return dataclasses.replace(self, weights=self.weights * ~rows)

    def counts(self) -> list[int]:
        """Return the number of rows of each class, on all ranks."""
        return class_counts(self.labels, self.weights > 0, self.classes, self.shards)

    def units(self) -> list[int]:
        """Return the number of units that have each class, on all ranks."""
        if self.groups is None:
            return self.counts()
        return self.groups.counts(self.labels, self.weights > 0, self.classes)

    def masses(self) -> Tensor:
        """Return the weight of each class, on all ranks."""
        weights = self.weights.double()
        return torch.stack(
            [exact_sum(weights * (self.labels == label), self.shards) for label in range(self.classes)]
        )

    def hold_out(self, wanted: list[int], seed: int) -> Tensor:
        """Return a mask of the rows of `wanted[y]` units of each class y."""
        if self.groups is None:
            return hold_out(self.labels, self.weights > 0, wanted, seed, self.shards)
        return self.groups.hold_out(self.labels, self.weights > 0, wanted, seed)

    def deal(self, folds: int, seed: int) -> Tensor:
        """Return each row's fold, or -1 if it plays no part. Every fold gets its share of each class."""
        if self.groups is None:
            return deal(self.labels, self.weights > 0, self.classes, folds, seed, self.shards)
        return self.groups.deal(self.labels, self.weights > 0, self.classes, folds, seed)

    def units_with(self, rows: Tensor) -> Tensor:
        """Return a mask of every unit that has one of these rows."""
        if self.groups is None:
            return rows
        numbers = torch.from_numpy(self.groups.numbers)
        touched = numbers[self.shards.join(rows.long(), self.groups.sizes) > 0]
        return torch.isin(numbers.split(self.groups.sizes)[self.shards.rank], touched)

    def rows_of(self, table: BinnedTable, chosen: Tensor) -> BinnedRows:
        """Return the `chosen` rows as a player takes them, on the device of their bins."""
        bins = table.bins
        if not chosen.all():
            bins = bins[:, chosen.to(bins.device)].contiguous()
        return BinnedRows(bins, self.labels[chosen].to(bins.device), self.weights[chosen].to(bins.device))

    def binned(
        self,
        device: torch.device,
        bins: int = MAX_BINS,
        *,
        round_edges: bool = False,
        folds: Tensor | None = None,
    ) -> BinnedTable:
        """Bin every row, by categories and edges that are learnt from those with weight.

        With each row's fold in `folds`, columns of many categories are cross-fitted.
        """
        encoder = Encoder.fit(self.table, self.labels, self.weights, self.classes, self.shards)
        features = encoder.transform(self.table, warn=False)
        if folds is not None:
            for column in encoder.crowded_columns:
                features[:, column] = encoder.cross_fitted(
                    column, features[:, column], self.labels, self.weights, folds, self.classes, self.shards
                )
        schema = schema_of(self.table)
        units = self.shards.share(units_of(self.table))[0]
        weights = self.weights.to(features.device)
        binning = Binning.fit(
            features,
            bins,
            self.shards,
            weights,
            schema.names,
            units=units,
            schema=schema,
            round_edges=round_edges,
        )
        binning = dataclasses.replace(binning, categories=encoder.categories)
        return BinnedTable(binning, binning.apply(features, device), self.shards)

    def require_rows(self) -> None:
        with self.shards.together():
            if not self.weights.any():
                raise ValueError(f"rank {self.shards.rank} is left with no row to train on; use fewer ranks")


def require_matching(
    X: Any, y: Any, sample_weight: Any, X_val: Any, y_val: Any, groups: Any, groups_val: Any
) -> None:
    """Refuse arguments of `fit` that lack their partner, or whose index is in another order than their table's."""
    if (X_val is None) != (y_val is None):
        raise ValueError("X_val and y_val go together; pass both, or neither")
    if groups_val is not None and (X_val is None or groups is None):
        raise ValueError("groups_val needs both X_val and groups")
    targets.require_same_index_order(X, y=y, sample_weight=sample_weight, groups=groups)
    targets.require_same_index_order(X_val, "X_val", y_val=y_val, groups_val=groups_val)

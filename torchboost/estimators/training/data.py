"""A table with its labels and weights, from which rows can be held out."""

import dataclasses
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ...data.columns import schema_of, units_of
from ...data.encoding import Encoder
from ...data.groups import Groups
from ...forest.binning import MAX_BINS, Binning
from ...runtime.sampling import class_counts, deal, hold_out
from ...runtime.shards import Shards
from ...runtime.sums import exact_sum


class Binned(NamedTuple):
    """Uint8 bins `[D, N]`. The two are one tensor, unless some column's categories were cross-fitted."""

    binning: Binning
    bins: Tensor  # to train on
    plain_bins: Tensor  # as a prediction would have them


@dataclass(frozen=True)
class Data:
    """This rank's rows. Labels are 0..classes-1, and rows of weight 0 play no part.

    A *unit* is what a split keeps whole: a row or, if there are `groups`, a group.

    Attributes:
        table: A `Table` or a tensor, or a user's own X for a classifier of theirs.
        validation: A mask of the rows that the user gave to stop on. They have weight 0.
    """

    table: Any
    labels: Tensor
    weights: Tensor
    classes: int
    shards: Shards
    groups: Groups | None = None
    validation: Tensor | None = None

    def without(self, rows: Tensor) -> "Data":
        return dataclasses.replace(self, weights=self.weights * ~rows)

    def counts(self) -> list[int]:
        """The number of rows of each class, on all ranks."""
        return class_counts(self.labels, self.weights > 0, self.classes, self.shards)

    def units(self) -> list[int]:
        """The number of units that have each class, on all ranks."""
        if self.groups is None:
            return self.counts()
        return self.groups.counts(self.labels, self.weights > 0, self.classes)

    def masses(self) -> Tensor:
        """The weight of each class, on all ranks."""
        weights = self.weights.double()
        return torch.stack(
            [exact_sum(weights * (self.labels == label), self.shards) for label in range(self.classes)]
        )

    def hold_out(self, wanted: list[int], seed: int) -> Tensor:
        """A mask of the rows of `wanted[y]` units of each class y."""
        if self.groups is None:
            return hold_out(self.labels, self.weights > 0, wanted, seed, self.shards)
        return self.groups.hold_out(self.labels, self.weights > 0, wanted, seed)

    def deal(self, folds: int, seed: int) -> Tensor:
        """Each row's fold, or -1 if it plays no part. Every fold gets its share of each class."""
        if self.groups is None:
            return deal(self.labels, self.weights > 0, self.classes, folds, seed, self.shards)
        return self.groups.deal(self.labels, self.weights > 0, self.classes, folds, seed)

    def binned(
        self,
        device: torch.device,
        bins: int = MAX_BINS,
        *,
        round_edges: bool = False,
        folds: Tensor | None = None,
    ) -> Binned:
        """Bin every row, by categories and edges that are learnt from those with weight.

        With each row's place in some `folds`, columns of many categories are cross-fitted.
        """
        encoder = Encoder.fit(self.table, self.labels, self.weights, self.classes, self.shards)
        features = encoder.transform(self.table, warn=False)
        plain = {}
        if folds is not None:
            for column in encoder.crowded_columns:
                plain[column] = features[:, column].clone()
                features[:, column] = encoder.cross_fitted(
                    column, plain[column], self.labels, self.weights, folds, self.classes, self.shards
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
        training_bins = binning.apply(features, device)
        for column, codes in plain.items():
            features[:, column] = codes
        return Binned(binning, training_bins, binning.apply(features, device) if plain else training_bins)

    def require_rows(self) -> None:
        with self.shards.together():
            if not self.weights.any():
                raise ValueError(f"rank {self.shards.rank} is left with no row to train on; use fewer ranks")

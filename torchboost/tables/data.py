"""A table with its labels and weights, from which rows can be held out."""

import dataclasses
from dataclasses import dataclass

import torch
from torch import Tensor

from ..runtime.sampling import class_counts, hold_out
from ..runtime.shards import Shards
from ..runtime.sums import exact_sum
from ..trees.binning import MAX_BINS, Binning
from .columns import Table, units_of
from .encoding import Encoder


@dataclass(frozen=True)
class Data:
    """This rank's rows. Labels are 0..classes-1, and rows of weight 0 play no part."""

    table: Table | Tensor
    labels: Tensor
    weights: Tensor
    classes: int
    shards: Shards

    def without(self, rows: Tensor) -> "Data":
        return dataclasses.replace(self, weights=self.weights * ~rows)

    def counts(self) -> list[int]:
        """The number of rows of each class, on all ranks."""
        return class_counts(self.labels, self.weights > 0, self.classes, self.shards)

    def masses(self) -> Tensor:
        """The weight of each class, on all ranks."""
        weights = self.weights.double()
        return torch.stack(
            [exact_sum(weights * (self.labels == label), self.shards) for label in range(self.classes)]
        )

    def hold_out(self, wanted: list[int], seed: int) -> Tensor:
        """A mask of `wanted[y]` rows of each class y."""
        return hold_out(self.labels, self.weights > 0, wanted, seed, self.shards)

    def encoder(self) -> Encoder:
        return Encoder.fit(self.table, self.labels, self.weights, self.classes, self.shards)

    def binned(
        self, device: torch.device, bins: int = MAX_BINS, *, round_edges: bool = False
    ) -> tuple[Binning, Tensor]:
        """Bin every row, by categories and edges that are learnt from those with weight."""
        encoder = self.encoder()
        features = encoder.transform(self.table, warn=False)
        names = self.table.names if isinstance(self.table, Table) else None
        units = self.shards.share(units_of(self.table))[0]
        weights = self.weights.to(features.device)
        binning = Binning.fit(
            features, bins, self.shards, weights, names, units=units, round_edges=round_edges
        )
        binning = dataclasses.replace(binning, categories=encoder.categories)
        return binning, binning.apply(features, device)

    def require_rows(self) -> None:
        with self.shards.together():
            if not self.weights.any():
                raise ValueError(f"rank {self.shards.rank} is left with no row to train on; use fewer ranks")

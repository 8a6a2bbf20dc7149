"""Grows a batch of trees from integer statistics of the points."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from torchboost_kernels import fresh
from torchboost_kernels.forest.grow import (
    BinLayouts,
    GrownTrees,
    SplitConstraints,
    TreeSettings,
    channels,
    grow,
)
from torchboost_kernels.forest.predict import forest_sums

from ..runtime.memo import Answer, Memo, Turn
from ..runtime.memory import Footprint
from ..runtime.shards import Shards

MAX_DEPTH = 12
_FREE = SplitConstraints()


class Sums(NamedTuple):
    """The channels of the statistics, which lie along the last axis of the statistics and of their sums."""

    gradients: Tensor  # [..., outputs]
    curvatures: Tensor  # [..., outputs]
    sizes: Tensor  # [...]

    @classmethod
    def of(cls, sums: Tensor, outputs: int) -> "Sums":
        return cls(sums[..., :outputs], sums[..., outputs : 2 * outputs], sums[..., 2 * outputs])


@dataclass(frozen=True)
class Grower:
    """Grows trees on this rank's rows of a table. The `rules` are in the units of the statistics."""

    table: BinLayouts
    rules: TreeSettings
    shards: Shards

    def new_statistics(self, trees: int) -> Tensor:
        """Return zeros `[B, N, C]` for `grow`. `Sums.of` gives views to fill."""
        shape = trees, self.table.bins.shape[1], channels(self.rules.outputs)
        return fresh.zeros(shape, torch.int32, self.table.bins.device)

    def grow(
        self,
        statistics: Tensor,
        features: Tensor,
        memo: Memo,
        turn: Turn | None,
        limits: SplitConstraints = _FREE,
    ) -> GrownTrees:
        """Grow a tree for each of `statistics [B, N, C]`, which may test only its own ascending `features [B, F]`."""
        grown = None

        def search() -> Answer:
            nonlocal grown
            add_up = self.shards.sum if self.shards.count > 1 else None
            grown = grow(self.table, statistics, features, self.rules, limits, add_up)
            return grown.splits, grown.sums

        splits, sums = memo(turn, search)
        return grown or self._with_points(splits, sums)

    def _with_points(self, splits: Tensor, sums: Tensor) -> GrownTrees:
        """Send the points down trees that were remembered."""
        trees, leaves, _ = sums.shape
        numbers = torch.arange(leaves, dtype=torch.float64, device=splits.device).repeat(trees, 1)
        leaf_of = forest_sums(self.table.bins, splits[:, None], numbers[:, None, :, None])[..., 0].long()
        rows = leaf_of.new_zeros(trees, leaves).scatter_add_(
            1, leaf_of, leaf_of.new_ones(1).expand_as(leaf_of)
        )
        return GrownTrees(splits, sums, rows, leaf_of.short())


def footprint(table: torch.Size, features: int, width: int, depth: int, outputs: int) -> Footprint:
    """Return the bytes to grow trees that each test `features` columns of a `table [D, N]`, statistics included."""
    columns, rows = table
    histogram = 8 * features * width * channels(outputs)  # of one node
    return Footprint(
        shared=(columns + 7) * rows + torch.get_num_threads() * histogram,
        each=2 ** (depth - 1) * histogram + (4 * channels(outputs) + 6) * rows,
    )

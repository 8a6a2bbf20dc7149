"""Grows a batch of trees, a level at a time, from integer statistics of the points."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from torchboost_kernels.histogram import histogram
from torchboost_kernels.logistic import channels
from torchboost_kernels.tree import NO_SPLIT, best_splits, descend, with_siblings

from ..runtime.memo import Answer, Memo, Turn
from ..runtime.shards import Shards

MAX_DEPTH = 12


class Sums(NamedTuple):
    """The channels of the statistics, which lie along the last axis of any of their sums."""

    gradients: Tensor  # [..., outputs]
    curvatures: Tensor  # [..., outputs]
    sizes: Tensor  # [...]

    @classmethod
    def of(cls, sums: Tensor, outputs: int) -> "Sums":
        return cls(sums[..., :outputs], sums[..., outputs : 2 * outputs], sums[..., 2 * outputs])


class Grown(NamedTuple):
    """B trees, and where their training points fell."""

    splits: Tensor  # [B, 2**depth - 1, 3]
    leaf_sums: Sums  # [B, 2**depth, ...]
    places: Tensor  # int16 [B, N]: each point's leaf


@dataclass(frozen=True)
class Grower:
    """Trees on `bins [D, N]` whose splits maximise the sum of G**2 / (H + penalty) over `outputs` scores.

    G and H are the sums of the gradients and the curvatures in a leaf, which needs a size of `least`.
    `penalty` and `least` are in the units of the statistics, and `width` is the most bins of any feature.
    """

    bins: Tensor
    width: int
    depth: int
    outputs: int
    penalty: float
    least: int
    shards: Shards

    def new_statistics(self, trees: int) -> Tensor:
        """Zeros `[B, C, N]` for `grow`. `Sums.of(statistics.mT, outputs)` gives views to fill."""
        return self.bins.new_zeros((trees, channels(self.outputs), self.bins.shape[1]), dtype=torch.int32)

    def grow(self, statistics: Tensor, features: Tensor, memo: Memo, turn: Turn) -> Grown:
        """A tree for each of `statistics [B, C, N]`, which may test only its own `features [B, F]`."""
        places = self.bins.new_zeros((len(statistics), self.bins.shape[1]), dtype=torch.int16)
        searched = False

        def search() -> Answer:
            nonlocal searched
            searched = True
            trees = [self._grow_one(*member) for member in zip(statistics, features, places)]
            return tuple(torch.stack(parts) for parts in zip(*trees))

        splits, sums = memo(turn, search)
        if not searched:
            for own_splits, own_places in zip(splits, places):
                self._send_down(own_splits, own_places)
        return Grown(splits, Sums.of(sums, self.outputs), places)

    def _grow_one(self, statistics: Tensor, features: Tensor, places: Tensor) -> tuple[Tensor, Tensor]:
        """The splits and the leaves' sums. Each point's place in its level moves down as the tree grows."""
        device = self.bins.device
        splits = torch.zeros(2**self.depth - 1, 3, dtype=torch.int32, device=device)
        splits[:, 1] = NO_SPLIT
        histograms = self._histograms(statistics, features, None, 1)
        live = torch.zeros(1, dtype=torch.int64, device=device)  # the places of the nodes with a histogram
        sums = histograms[:, 0].sum(1)
        for level in range(self.depth):
            level_splits = _level(splits, level)
            left = sums.clone()
            if len(live):
                found = best_splits(histograms, features, self.outputs, self.penalty, self.least)
                level_splits[live], left[live] = found
            children = torch.stack([left, sums - left], 1)
            sums = children.flatten(0, 1)

            # Only each smaller child is summed; its sibling is the parent less that.
            sizes = children[live, :, 2 * self.outputs]
            parents = self._worth_splitting_again(sizes, level)
            smaller = (2 * live + sizes.argmin(1))[parents]
            groups = torch.full((2 << level,), -1, dtype=torch.int16, device=device)
            groups[smaller] = torch.arange(len(smaller), dtype=torch.int16, device=device)
            members = descend(self.bins, places, level_splits, groups)
            live = torch.cat([smaller, smaller ^ 1])
            if len(live):
                summed = self._histograms(statistics, features, members, len(smaller))
                histograms = with_siblings(summed, histograms, parents)
        return splits, sums

    def _worth_splitting_again(self, sizes: Tensor, level: int) -> Tensor:
        """Which live nodes need histograms for their children, whose `sizes` are `[nodes, 2]`."""
        if level + 1 == self.depth:
            return torch.arange(0, device=sizes.device)
        if not sizes.is_cpu:  # on a GPU, dropping finished nodes would wait for the host
            return torch.arange(len(sizes), device=sizes.device)
        was_split = sizes.amin(1) > 0
        return (was_split & (sizes.amax(1) >= 2 * self.least)).nonzero()[:, 0]

    def _send_down(self, splits: Tensor, places: Tensor) -> None:
        for level in range(self.depth):
            descend(self.bins, places, _level(splits, level), places.new_zeros(2 << level))

    def _histograms(self, statistics: Tensor, features: Tensor, groups: Tensor | None, count: int) -> Tensor:
        return self.shards.sum(histogram(self.bins, features, statistics, groups, (count, self.width), False))


def histogram_bytes(rows: int, features: int, width: int, depth: int, outputs: int) -> int:
    """The most that growing a tree takes. The widest level holds its histograms, their parents' and a copy."""
    nodes = min(2 ** (depth - 1), rows)
    return 20 * nodes * features * width * channels(outputs)


def _level(splits: Tensor, level: int) -> Tensor:
    return splits[2**level - 1 : 2 ** (level + 1) - 1]

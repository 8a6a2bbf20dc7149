"""Grows one tree, a level at a time, from integer statistics of the points."""

from dataclasses import dataclass

import torch
from torch import Tensor

from torchboost_kernels.histogram import histogram
from torchboost_kernels.logistic import channels
from torchboost_kernels.tree import NO_SPLIT, best_splits, descend, with_siblings

from ..runtime.checkpoint import Journal
from ..runtime.shards import Shards

MAX_DEPTH = 12


@dataclass(frozen=True)
class Grower:
    """Settings for trees on `bins [D, N]`. `penalty` and `least` are in the units of the statistics."""

    bins: Tensor
    width: int
    depth: int
    outputs: int
    penalty: float
    least: int
    shards: Shards

    def grow(self, statistics: Tensor, features: Tensor, journal: Journal) -> tuple[Tensor, Tensor, Tensor]:
        """The splits `[2**depth - 1, 3]`, each leaf's sums `[2**depth, C]`, and each point's leaf `[N]`."""
        places = self.bins.new_zeros(self.bins.shape[1], dtype=torch.int16)
        grown = False

        def search() -> tuple[Tensor, Tensor]:
            nonlocal grown
            grown = True
            return self._search(statistics, features, places)

        splits, sums = journal.recall(search, self.bins.device)
        for level in range(0 if grown else self.depth):
            descend(
                self.bins, places, splits[2**level - 1 : 2 ** (level + 1) - 1], places.new_zeros(2 << level)
            )
        return splits, sums, places

    def _search(self, statistics: Tensor, features: Tensor, places: Tensor) -> tuple[Tensor, Tensor]:
        size, device = 2 * self.outputs, self.bins.device
        splits = torch.zeros(2**self.depth - 1, 3, dtype=torch.int32, device=device)
        splits[:, 1] = NO_SPLIT
        histograms = self._histograms(statistics, features, None, 1)
        live = torch.zeros(1, dtype=torch.int64, device=device)  # the places of the nodes with a histogram
        sums = histograms[:, 0].sum(1)
        for level in range(self.depth):
            own, left = splits[2**level - 1 : 2 ** (level + 1) - 1], sums.clone()
            if len(live):
                own[live], left[live] = best_splits(
                    histograms, features, self.outputs, self.penalty, self.least
                )
            sums = torch.stack([left, sums - left], 1)
            sizes, sums = sums[live, :, size], sums.flatten(0, 1)

            # Only each smaller child is summed; its sibling is the parent less that.
            parents = torch.arange(len(live) if level + 1 < self.depth else 0, device=device)
            if self.bins.is_cpu and len(parents):  # on a GPU, dropping finished nodes would wait for the host
                parents = ((sizes.amin(1) > 0) & (sizes.amax(1) >= 2 * self.least)).nonzero()[:, 0]
            smaller = (2 * live + sizes.argmin(1))[parents]
            groups = torch.full((2 << level,), -1, dtype=torch.int16, device=device)
            groups[smaller] = torch.arange(len(smaller), dtype=torch.int16, device=device)
            members = descend(self.bins, places, own, groups)
            live = torch.cat([smaller, smaller ^ 1])
            if len(live):
                histograms = with_siblings(
                    self._histograms(statistics, features, members, len(smaller)), histograms, parents
                )
        return splits, sums

    def _histograms(self, statistics: Tensor, features: Tensor, groups: Tensor | None, count: int) -> Tensor:
        return self.shards.sum(histogram(self.bins, features, statistics, groups, (count, self.width), False))

    def scratch(self, features: int) -> int:
        """The most bytes that growing takes. The widest level holds its histograms, their parents' and a copy."""
        nodes = min(2 ** (self.depth - 1), self.bins.shape[1] * self.shards.count)
        return 20 * nodes * features * self.width * channels(self.outputs) + 6 * self.bins.shape[1]

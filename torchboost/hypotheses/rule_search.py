"""The exact scan of every rule, through the joint histograms of each list of features."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Self

import torch
from torch import Tensor

from torchboost_kernels.joint import joint_histograms
from torchboost_kernels.rules import best_rules, rule_sums

from ..runtime.shards import Shards
from ..runtime.sums import exact_sum, power_above
from .rule_book import Chapter, RuleBook
from .scans import Leaders

CHANNELS = 8  # that are summed in one pass, unless a single problem has more
CELLS = 2**21  # of the histograms that are held at a time, unless a single list has more


class WholeLosses(NamedTuple):
    """Losses as whole numbers, so that every sum is exact. They are rounded down, so no least loss is overstated."""

    rises: Tensor  # int64 [B, N, k - 1]: what each label costs beyond label 0
    base: Tensor  # int64 [B, 1]: what label 0 costs on all ranks' points
    unit: Tensor  # [B, 1]

    @classmethod
    def of(cls, losses: Tensor, shards: Shards) -> Self:
        """From float64 `[B, N, k]`. The unit keeps every sum below 2**61."""
        unit = (power_above(exact_sum(losses.abs().amax(2), shards)) * 2.0**-59).clamp(min=1e-300)[:, None]
        whole = (losses / unit[..., None]).floor_().long()
        return cls(whole[..., 1:] - whole[..., :1], shards.sum(whole[..., 0].sum(1, keepdim=True)), unit)

    def total(self, sums: Tensor) -> Tensor:
        """The losses `[B, n]` of hypotheses with these sums of the rises."""
        return (self.base + sums) * self.unit


@dataclass(frozen=True)
class RuleSearch:
    bins: Tensor
    book: RuleBook
    shards: Shards

    def leaders(self, rises: Tensor) -> Leaders:
        """For `rises [B, N, k - 1]`, the int64 sums and ids of the best constant and of each list's best rule.

        They are in the order of their ids, but a list that has nothing better gives the best constant again.
        """
        step = max(1, CHANNELS // rises.shape[2])
        parts = [self._leaders(some) for some in rises.split(step)]
        return Leaders(*(torch.cat(columns) for columns in zip(*parts)))

    def every_sum(self, rises: Tensor) -> Tensor:
        """The int64 sums `[B, H]` of all the hypotheses."""
        classes = rises.shape[2] + 1
        sums = [self._constants(rises)]
        for lists, histograms in self._histograms(rises):
            sums += [rule_sums(*pair, self.book.cuts, classes) for pair in zip(histograms, lists.features)]
        return torch.cat(sums, 1)

    def _leaders(self, rises: Tensor) -> Leaders:
        classes = rises.shape[2] + 1
        least, constant = self._constants(rises).min(1)
        sums = [least[None]]
        ids = [constant[None]]
        for lists, histograms in self._histograms(rises):
            least, rules = best_rules(histograms, lists.features, self.book.cuts, classes)
            sums.append(least)
            ids.append(torch.where(rules < 0, constant, self.book.ids(lists.firsts, rules, classes)))
        return Leaders(torch.cat(sums).T, torch.cat(ids).T)

    def _constants(self, rises: Tensor) -> Tensor:
        return torch.nn.functional.pad(self.shards.sum(rises.sum(1)), (1, 0))

    def _histograms(self, rises: Tensor) -> Iterator[tuple[Chapter, Tensor]]:
        """A few lists at a time, with their histograms on all ranks."""
        values = rises.transpose(0, 1).flatten(1).contiguous()
        width = self.book.cuts.width
        for features, firsts in self.book.chapters:
            step = max(1, CELLS // (width ** features.shape[1] * values.shape[1]))
            for lists in map(Chapter, features.split(step), firsts.split(step)):
                yield lists, self.shards.sum(joint_histograms(self.bins, values, lists.features, width))

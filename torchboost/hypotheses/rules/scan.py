"""The exact scan of every rule, through the joint histograms of each list of features."""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from torchboost_kernels.rules.search import best_rules, rule_sums

from ...runtime.shards import Shards
from ..joint import CHANNELS, histograms
from ..scans import Leaders
from .numbering import Chapter, RuleBook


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
        for lists, joint in self._histograms(rises):
            sums += [rule_sums(*pair, self.book.cuts, classes) for pair in zip(joint, lists.features)]
        return torch.cat(sums, 1)

    def _leaders(self, rises: Tensor) -> Leaders:
        classes = rises.shape[2] + 1
        least, constant = self._constants(rises).min(1)
        sums = [least[None]]
        ids = [constant[None]]
        for lists, joint in self._histograms(rises):
            least, rules = best_rules(joint, lists.features, self.book.cuts, classes)
            sums.append(least)
            ids.append(torch.where(rules < 0, constant, self.book.ids(lists.firsts, rules, classes)))
        return Leaders(torch.cat(sums).T, torch.cat(ids).T)

    def _constants(self, rises: Tensor) -> Tensor:
        return torch.nn.functional.pad(self.shards.sum(rises.sum(1)), (1, 0))

    def _histograms(self, rises: Tensor) -> Iterator[tuple[Chapter, Tensor]]:
        """A few lists at a time, with their histograms on all ranks."""
        for features, firsts in self.book.chapters:
            for some, sums in histograms(self.bins, rises, features, self.book.cuts.width, self.shards):
                yield Chapter(features[some], firsts[some]), sums

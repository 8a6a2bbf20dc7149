"""How rules are numbered, and how a number becomes a tree."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from torchboost_kernels.forest.predict import NO_SPLIT

from ...forest.trees import Forest
from ..joint import by_feature, lists_of


class Lists(NamedTuple):
    """The rules of one number of tests."""

    features: Tensor  # [P, tests]: every list of features that does not descend
    firsts: Tensor  # [P]: how many ways to choose the tests come before each list, over all sizes


class Numbering:
    """Numbers the k constants, then the rules of one test, and so on. So the lowest id has the fewest tests.

    Within a list of features, `torchboost_kernels.rules.search.reference` gives the order.
    """

    def __init__(self, splits: Tensor, features: int, width: int, tests: int) -> None:
        self.cuts = by_feature(splits, features, width)
        counts = self.cuts.starts.diff()
        self.by_size: list[Lists] = []
        self.choices = 0  # of the tests of a rule
        for size in range(1, tests + 1):
            lists = lists_of(self.cuts, size)
            sizes = (2 * counts[lists]).prod(1)
            firsts = self.choices + sizes.cumsum(0) - sizes
            self.by_size.append(Lists(lists, firsts))
            self.choices += int(sizes.sum())

    @property
    def lists(self) -> int:
        return sum(len(group.firsts) for group in self.by_size)

    def count(self, classes: int) -> int:
        return classes + self.choices * classes * (classes - 1)

    def ids(self, firsts: Tensor, rules: Tensor, classes: int) -> Tensor:
        """Return the ids of the kernel's `rules [P, B]`, on the lists with these `firsts [P]`."""
        return classes + firsts[:, None] * (classes * (classes - 1)) + rules

    def forest(self, ids: Tensor, classes: int) -> Forest:
        """Return each rule as a tree with one path of tests, whose leaf alone has the rule's first label."""
        rank = (ids - classes).clamp(min=0)
        inner = rank // (classes - 1) % classes
        other = rank % (classes - 1)
        outer = torch.where(ids < classes, ids, other + (other >= inner))
        inner = torch.where(ids < classes, ids, inner)
        tests = self._tests(torch.where(ids < classes, -1, rank // (classes * (classes - 1))))

        leaves = 2 ** len(self.by_size)
        splits = self.cuts.splits.new_zeros(len(ids), leaves - 1, 3)
        splits[..., 1] = NO_SPLIT
        rule = torch.arange(len(ids), device=ids.device)
        node = torch.zeros_like(ids)
        for test in tests.unbind(1):
            splits[rule, node] = torch.where(
                test[:, None] < 0, splits[rule, node], self.cuts.splits[test // 2]
            )
            node = 2 * node + 1 + test.clamp(min=0) % 2
        is_inner = torch.arange(leaves - 1, 2 * leaves - 1, device=ids.device) == node[:, None]
        labels = torch.where(is_inner, inner[:, None], outer[:, None]).byte()
        unknown = ids.new_full((len(ids), 2 * leaves - 1), math.nan, dtype=torch.float64)
        return Forest(splits, labels[..., None], unknown)

    def _tests(self, choices: Tensor) -> Tensor:
        """Return `[n, tests]`: twice the row of each test's cut plus its side, padded with -1. Choice -1 has none."""
        tests = choices.new_full((len(choices), len(self.by_size)), -1)
        for group in self.by_size:  # a later one overwrites what an earlier made of its choices
            index = torch.searchsorted(group.firsts, choices, right=True) - 1
            rest = choices - group.firsts[index]
            for position in reversed(range(group.features.shape[1])):
                feature = group.features[index, position]
                start = 2 * self.cuts.starts[feature]
                count = 2 * self.cuts.starts[feature + 1] - start
                tests[:, position] = torch.where(index < 0, tests[:, position], start + rest % count)
                rest = rest // count
        return tests

"""The voters of a finished vote of stumps, rules or trees, as a forest whose leaves hold labels."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor

from torchboost_kernels.forest.predict import forest_sums

from ..forest.binning import Binning
from ..forest.trees import Forest, Test
from ..runtime.files import Saved


@dataclass(frozen=True)
class ForestVoters:
    """The trees of `forest`, whose leaves hold labels, under their ascending `ids`."""

    binning: Binning
    ids: Tensor
    forest: Forest

    def trees(self, ids: Tensor) -> Forest:
        return self.forest[torch.searchsorted(self.ids, ids.to(self.ids.device).contiguous())]

    def tally(self, X: Any, ids: Tensor, counts: Tensor, classes: int) -> Tensor:
        return self.tally_bins(self.binning.apply(X), ids, counts, classes)

    def tally_bins(self, bins: Tensor, ids: Tensor, counts: Tensor, classes: int) -> Tensor:
        if not ids.numel():
            return counts.new_zeros((len(ids), bins.shape[1], classes), device=bins.device)
        trees = self.trees(ids).to(bins.device)  # a forest for each member of the batch
        chosen = trees.leaves == torch.arange(classes, device=bins.device)
        return forest_sums(bins, trees.splits, chosen * counts.to(bins.device)[..., None, None])

    def feature_weights(self, ids: Tensor, weights: Tensor) -> Tensor:
        """Return each feature's splits `[D]`, weighted by the votes of their trees."""
        trees = self.trees(ids)
        gives_one_label = trees.leaves.amin(1) == trees.leaves.amax(1)
        votes = (trees.is_split & ~gives_one_label) * weights[:, None]
        return trees.features.flatten().bincount(votes.flatten(), minlength=len(self.binning.edges)).double()

    def describe(self, index: int, labels: list[str]) -> str:
        return self.trees(torch.tensor([index])).in_words(0, self.binning, labels)

    def saved(self) -> Saved:
        binning = self.binning.saved()
        tensors = {"tree_ids": self.ids, **self.forest.saved(), **binning.tensors}
        return Saved({"voters": "forest", **binning.fields}, tensors)

    @classmethod
    def restored(cls, fields: dict[str, Any], tensors: dict[str, Tensor]) -> Self:
        binning = Binning.restored(fields, tensors)
        return cls(binning, tensors["tree_ids"], Forest.restored(tensors, len(binning.edges)))


class Rule(NamedTuple):
    """A rule that gives the label `inside` where all its tests hold, and else `outside`. A constant has no tests."""

    tests: list[Test]
    inside: int
    outside: int


class RuleVoters(ForestVoters):
    """Trees with one path of tests, which are put in words as an "and"."""

    def rule(self, index: int) -> Rule:
        tree = self.trees(torch.tensor([index]))
        leaves = tree.leaves[0, :, 0].tolist()
        inside = min(leaves, key=leaves.count)
        outside = next((label for label in leaves if label != inside), inside)
        return Rule([] if inside == outside else tree.path(0, leaves.index(inside)), inside, outside)

    def describe(self, index: int, labels: list[str]) -> str:
        rule = self.rule(index)
        if not rule.tests:
            return f"always {labels[rule.inside]}"
        tests = [self.binning.condition(split, right=right) for split, right in rule.tests]
        if len(tests) > 1:
            tests = [f"({test})" if test.endswith(" or missing") else test for test in tests]
        return f"{labels[rule.inside]} if {' and '.join(tests)}, else {labels[rule.outside]}"

    def saved(self) -> Saved:
        fields, tensors = super().saved()
        return Saved(fields | {"voters": "rules"}, tensors)

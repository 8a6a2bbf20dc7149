"""The classifier's player: logistic weights, which no mislabelled point can hog, and a greedy tree a round."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from torchboost_kernels import nested
from torchboost_kernels.gpu.graphs import Repeater
from torchboost_kernels.grow import Rules, Table
from torchboost_kernels.logistic import ONE, gradients, newton_steps

from ..runtime.devices import fetched
from ..runtime.memo import Memo, Turn, afresh
from ..runtime.sampling import scrambled
from ..runtime.shards import Shards
from ..runtime.sums import ordered_sum
from ..trees.forest import Forest, Nursery
from ..trees.grower import Grower, Sums, footprint
from .early_stop import EarlyStop
from .rows import Rows

_REVIEW_EVERY = 10
_HEAVIEST_WEIGHT = 1024  # with heavier rows, the statistics would not fit int32


@dataclass(frozen=True)
class Recipe:
    """Its repr goes into the fingerprints of checkpoints, so its name and its fields must stay."""

    depth: int
    step: float
    penalty: float
    least_leaf: float
    features: int  # how many each tree may use
    seed: int


class FittedForest(NamedTuple):
    forest: Forest
    gains: Tensor  # [D]: of all the splits on each feature


class _NewTrees(NamedTuple):
    """Some of the trees since the last review, on the device."""

    splits: Tensor
    leaves: Tensor
    sums: Tensor


def with_all_classes(scores: Tensor) -> Tensor:
    """Scores `[n, k]`. Two labels are kept as one column, the log odds of the second."""
    return torch.cat([torch.zeros_like(scores), scores], 1) if scores.shape[1] == 1 else scores


def memory_needed(table: torch.Size, width: int, classes: int, recipe: Recipe) -> int:
    """The bytes that a fit takes beyond its bins `[D, N]` and its trees. docs/scale.md has this as a formula."""
    outputs = 1 if classes == 2 else classes
    scores = (24 * outputs + 16) * table[1]  # with a review's steps on the held-out fifth
    return scores + sum(footprint(table, recipe.features, width, recipe.depth, outputs))


class ForestPlayer:
    """Newton steps on the log loss from the scores `start [K]`, stopped early on `validation` if there is one."""

    def __init__(
        self,
        train: Rows,
        validation: Rows | None,
        *,
        width: int,
        start: Tensor,
        recipe: Recipe,
        shards: Shards,
        memo: Memo,
    ) -> None:
        self.round = 0
        self._train = train
        self._recipe = recipe
        self._memo = memo
        heaviest = float(shards.max(train.weights.max()))
        shrink = 2.0 ** -max(0, math.ceil(math.log2(heaviest / _HEAVIEST_WEIGHT)))
        self._weights = train.weights * shrink
        self._one_row = shrink * ONE  # a weight of 1, in the units of the statistics
        self._rules = Rules(
            depth=recipe.depth,
            outputs=len(start),
            penalty=max(1.0, recipe.penalty * self._one_row),
            least=min(max(1, math.ceil(recipe.least_leaf * self._one_row)), 2**61),
        )
        self._grower = Grower(Table.of(train.bins, width), self._rules, shards)
        self._repeat = Repeater(train.bins.device, repeatable=memo is afresh and shards.count == 1)
        self._scores = train.weights.new_zeros(len(start), len(train.labels))
        self._statistics = self._grower.new_statistics(1)
        chosen = min(recipe.features, len(train.bins))
        self._features = torch.arange(chosen, device=train.bins.device).repeat(_REVIEW_EVERY, 1)
        # The gradient kernel adds the last tree to the scores on its way. The start is a tree with one leaf in use.
        self._last_leaves = start.float().repeat(2**recipe.depth, 1)
        self._last_places = train.labels.new_zeros(len(train.labels), dtype=torch.int16)
        self._early_stop = None if validation is None else EarlyStop(validation, start, shards)
        self._new: list[_NewTrees] = []
        self._trees = Nursery()  # on the CPU, as are
        self._leaf_sums: list[Tensor] = []  # these blocks [trees, leaves, C]

    def next_review(self) -> int:
        return (self.round // _REVIEW_EVERY + 1) * _REVIEW_EVERY

    def advance(self, rounds: int) -> None:
        if self._recipe.features < len(self._train.bins):
            self._features[:rounds].copy_(self._sampled_features(rounds), non_blocking=True)
        self._new.append(self._repeat(rounds, lambda: self._play(rounds)))
        self.round += rounds

    def review(self) -> bool:
        new = nested.joined(torch.cat, self._new)
        self._new = []
        if self._early_stop:
            self._early_stop.add(new.splits, new.leaves)
        splits, leaves, sums = fetched(new)
        sizes = Sums.of(sums, self._rules.outputs).sizes
        self._trees.add(Forest.from_leaves(splits, leaves, sizes.double() / self._one_row))
        self._leaf_sums.append(sums)
        return self._early_stop is not None and self._early_stop.is_due()

    def result(self) -> FittedForest:
        kept = self._early_stop.best_round if self._early_stop else self.round
        forest = self._trees[torch.arange(kept)]
        sums = Sums.of(torch.cat(self._leaf_sums)[:kept], self._rules.outputs)
        gains = _split_gains(sums, self._rules.penalty)
        by_feature = forest.features.flatten().bincount(gains.flatten(), minlength=len(self._train.bins))
        return FittedForest(forest, by_feature.double())

    def _play(self, rounds: int) -> _NewTrees:
        """It changes nothing but tensors in place, so a GPU can replay it as a graph."""
        leaves = self._last_leaves
        places = self._last_places
        new = []
        for step in range(rounds):
            gradients(self._scores, leaves, places, self._train.labels, self._weights, self._statistics[0])
            turn = Turn("tree", (0,), self.round + step + 1)
            grown = self._grower.grow(self._statistics, self._features[step, None], self._memo, turn)
            values = newton_steps(grown.sums, self._rules.outputs, self._rules.penalty, self._recipe.step)
            new.append(_NewTrees(grown.splits, values, grown.sums))
            leaves = values[0]
            places = grown.places[0]
        self._last_leaves.copy_(leaves)
        self._last_places.copy_(places)
        return nested.joined(torch.cat, new)

    def _sampled_features(self, rounds: int) -> Tensor:
        """Those `[rounds, F]` of the next trees."""
        count = len(self._train.bins)
        draws = torch.arange(count * self.round, count * (self.round + rounds)).view(rounds, count)
        order = scrambled(draws, self._recipe.seed).argsort(dim=1, stable=True)
        return order[:, : self._recipe.features].sort().values


def _split_gains(leaf_sums: Sums, penalty: float) -> Tensor:
    """What each node's split `[T, 2**d - 1]` adds to the sum of G**2 / (H + penalty)."""

    def merit(sums: Sums) -> Tensor:
        return ordered_sum(sums.gradients.double().square() / (sums.curvatures.double() + penalty))

    levels: list[Tensor] = []
    children = leaf_sums
    while children.sizes.shape[1] > 1:
        parents = Sums(*(part[:, 0::2] + part[:, 1::2] for part in children))
        merits = merit(children)
        levels.insert(0, (merits[:, 0::2] + merits[:, 1::2] - merit(parents)).clamp(min=0))
        children = parents
    return torch.cat(levels, 1)

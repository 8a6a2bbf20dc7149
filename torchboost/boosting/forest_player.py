"""The classifier's player: logistic weights, which no mislabelled point can hog, and a greedy tree a round."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from torchboost_kernels.logistic import ONE, channels, gradients
from torchboost_kernels.tree import forest_sums

from ..runtime.memo import Memo, Turn
from ..runtime.sampling import scrambled
from ..runtime.shards import Shards
from ..runtime.sums import exact_sum, ordered_sum
from ..trees.forest import Forest, Nursery
from ..trees.grower import Grower, Sums, histogram_bytes

PATIENCE = 30  # rounds without a better held-out loss, after which training stops
_LARGEST_STEP = 4.0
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


@dataclass(frozen=True)
class Rows:
    """Binned points `[D, N]`, with their uint8 labels and float32 sample weights."""

    bins: Tensor
    labels: Tensor
    weights: Tensor


class FittedForest(NamedTuple):
    forest: Forest
    gains: Tensor  # [D]: of all the splits on each feature


class _NewTree(NamedTuple):
    """A tree since the last review, as a batch of one."""

    splits: Tensor
    leaves: Tensor
    leaf_sums: Sums


def with_all_classes(scores: Tensor) -> Tensor:
    """Scores `[n, k]`. Two labels are kept as one column, the log odds of the second."""
    return torch.cat([torch.zeros_like(scores), scores], 1) if scores.shape[1] == 1 else scores


def memory_needed(rows: int, width: int, classes: int, recipe: Recipe) -> int:
    """The bytes that a fit takes beyond its bins and its trees. docs/scale.md has this as a formula."""
    outputs = 1 if classes == 2 else classes
    each_row = 4 * channels(outputs) + 12 * outputs + 32
    return each_row * rows + histogram_bytes(rows, recipe.features, width, recipe.depth, outputs)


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
        self._grower = Grower(
            bins=train.bins,
            width=width,
            depth=recipe.depth,
            outputs=len(start),
            penalty=max(1.0, recipe.penalty * self._one_row),
            least=min(max(1, math.ceil(recipe.least_leaf * self._one_row)), 2**61),
            shards=shards,
        )
        self._scores = train.weights.new_zeros(len(start), len(train.labels))
        self._statistics = self._grower.new_statistics(1)
        # The gradient kernel adds the last tree to the scores on its way. The start is a tree of one leaf.
        self._last_leaves = start.float()[None]
        self._last_places = train.labels.new_zeros(len(train.labels), dtype=torch.int16)
        self._early_stop = None if validation is None else _EarlyStop(validation, start, shards)
        self._new: list[_NewTree] = []
        self._trees = Nursery()  # on the CPU, as are
        self._split_gains: list[Tensor] = []  # these blocks [trees, nodes]

    def next_review(self) -> int:
        return (self.round // _REVIEW_EVERY + 1) * _REVIEW_EVERY

    def advance(self, rounds: int) -> None:
        for _ in range(rounds):
            labels = self._train.labels
            gradients(
                self._scores, self._last_leaves, self._last_places, labels, self._weights, self._statistics[0]
            )
            turn = Turn("tree", (0,), self.round + 1)
            grown = self._grower.grow(self._statistics, self._sampled_features()[None], self._memo, turn)
            newton = grown.leaf_sums.gradients / (grown.leaf_sums.curvatures.double() + self._grower.penalty)
            leaves = (newton.clamp(-_LARGEST_STEP, _LARGEST_STEP) * self._recipe.step).float()

            self._last_leaves = leaves[0]
            self._last_places = grown.places[0]
            self._new.append(_NewTree(grown.splits, leaves, grown.leaf_sums))
            if self._early_stop:
                self._early_stop.add(grown.splits, leaves)
            self.round += 1

    def review(self) -> bool:
        splits = torch.cat([tree.splits for tree in self._new]).cpu()
        leaves = torch.cat([tree.leaves for tree in self._new]).cpu()
        sums = Sums(*(torch.cat(parts).cpu() for parts in zip(*(tree.leaf_sums for tree in self._new))))
        self._trees.add(Forest.from_leaves(splits, leaves, sums.sizes.double() / self._one_row))
        self._split_gains.append(_split_gains(sums, self._grower.penalty))
        self._new = []
        return self._early_stop is not None and self._early_stop.is_due()

    def result(self) -> FittedForest:
        kept = self._early_stop.best_round if self._early_stop else self.round
        forest = self._trees[torch.arange(kept)]
        gains = torch.cat(self._split_gains)[:kept]
        by_feature = forest.features.flatten().bincount(gains.flatten(), minlength=len(self._train.bins))
        return FittedForest(forest, by_feature.double())

    def _sampled_features(self) -> Tensor:
        """They are drawn on the device, so that no round waits for the host."""
        count = len(self._train.bins)
        features = torch.arange(count, device=self._train.bins.device)
        if self._recipe.features >= count:
            return features
        keys = scrambled(features + count * self.round, self._recipe.seed)
        return keys.argsort(stable=True)[: self._recipe.features].sort().values


class _EarlyStop:
    """Follows the log loss on held-out rows."""

    def __init__(self, rows: Rows, start: Tensor, shards: Shards) -> None:
        self.best_round = 0
        self._best_loss = math.inf
        self._rows = rows
        self._shards = shards
        self._scores = start.repeat(len(rows.labels), 1)
        self._unread = [self._loss()]
        self._next_round = 0  # that of the first unread loss

    def add(self, splits: Tensor, leaves: Tensor) -> None:
        self._scores += forest_sums(self._rows.bins, splits[None], leaves.double()[None])[0]
        self._unread.append(self._loss())

    def is_due(self) -> bool:
        """Read the new losses in order, so that the result does not depend on when reviews fall."""
        for loss in torch.stack(self._unread).tolist():
            if self._out_of_patience():
                break
            if loss < self._best_loss:
                self._best_loss = loss
                self.best_round = self._next_round
            self._next_round += 1
        self._unread = []
        return self._out_of_patience()

    def _out_of_patience(self) -> bool:
        return self._next_round > self.best_round + PATIENCE

    def _loss(self) -> Tensor:
        scores = with_all_classes(self._scores)
        scores = scores - scores.amax(1, keepdim=True)
        losses = ordered_sum(scores.exp()).log() - scores.gather(1, self._rows.labels.long()[:, None])[:, 0]
        return exact_sum(losses * self._rows.weights, self._shards)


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

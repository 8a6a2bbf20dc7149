"""The logistic weighting rule, for noisy data: a point's weight is capped, and leaves hold dice."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from torchboost_kernels.logistic import ONE, channels, gradients
from torchboost_kernels.tree import forest_sums

from ..runtime.checkpoint import Journal
from ..runtime.sampling import scrambled
from ..runtime.shards import Shards
from ..runtime.sums import exact_sum, ordered_sum
from ..trees.grower import Grower

PATIENCE = 30
_LARGEST_STEP = 4.0
_REVIEW_EVERY = 10


@dataclass(frozen=True)
class Recipe:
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


def with_all_classes(scores: Tensor) -> Tensor:
    """Scores `[n, k]`. Two labels are kept as one column, the log odds of the second."""
    return torch.cat([torch.zeros_like(scores), scores], 1) if scores.shape[1] == 1 else scores


class LogisticRule:
    """Newton steps on the log loss from the scores `start [K]`, stopped early on `validation` if there is one."""

    def __init__(
        self,
        train: Rows,
        validation: Rows | None,
        width: int,
        start: Tensor,
        recipe: Recipe,
        shards: Shards,
        journal: Journal,
    ) -> None:
        self._train, self._validation, self._recipe, self._shards, self._journal = (
            train,
            validation,
            recipe,
            shards,
            journal,
        )
        heaviest = float(shards.max(train.weights.max()))
        shrink = 2.0 ** -max(0, math.ceil(math.log2(heaviest / 1024)))  # keeps the statistics inside int32
        self._weights, self._penalty = train.weights * shrink, max(1.0, recipe.penalty * shrink * ONE)
        least = min(max(1, math.ceil(recipe.least_leaf * shrink * ONE)), 2**61)
        self.grower = Grower(train.bins, width, recipe.depth, len(start), self._penalty, least, shards)
        self._scores = train.weights.new_zeros(len(start), len(train.labels))
        self._statistics = train.labels.new_zeros(
            (channels(len(start)), len(train.labels)), dtype=torch.int32
        )
        self._unapplied = start.float()[None], train.labels.new_zeros(len(train.labels), dtype=torch.int16)
        self._trees: list[tuple[Tensor, Tensor, Tensor]] = []
        self._losses: list[Tensor] = []
        self._best_loss, self._best, self._checked = math.inf, 0, 0
        if validation is not None:
            self._held_scores = start.repeat(len(validation.labels), 1)
            self._losses.append(self._held_loss(validation))

    def weights(self) -> Tensor:
        gradients(self._scores, *self._unapplied, self._train.labels, self._weights, self._statistics)
        return self._statistics

    def respond(self, statistics: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The oracle: a tree on a sample of the features, drawn on the device."""
        count = len(self._train.bins)
        features = torch.arange(count, device=statistics.device)
        if self._recipe.features < count:
            keys = scrambled(features + count * len(self._trees), self._recipe.seed)
            features = keys.argsort(stable=True)[: self._recipe.features].sort().values
        return self.grower.grow(statistics, features, self._journal)

    def update(self, tree: tuple[Tensor, Tensor, Tensor]) -> None:
        splits, sums, places = tree
        outputs = self.grower.outputs
        newton = sums[:, :outputs] / (sums[:, outputs : 2 * outputs].double() + self._penalty)
        leaves = (newton.clamp(-_LARGEST_STEP, _LARGEST_STEP) * self._recipe.step).float()
        self._unapplied = leaves, places
        self._trees.append((splits, leaves, sums))
        if self._validation is not None:
            self._held_scores += forest_sums(
                self._validation.bins, splits[None, None], leaves.double()[None, None]
            )[0]
            self._losses.append(self._held_loss(self._validation))

    def due(self) -> bool:
        return len(self._trees) % _REVIEW_EVERY == 0

    def review(self) -> bool:
        """Go through the new losses in order, so that the result does not depend on when reviews fall."""
        for loss in torch.stack(self._losses).tolist() if self._losses else ():
            if self._checked > self._best + PATIENCE:
                break
            if loss < self._best_loss:
                self._best_loss, self._best = loss, self._checked
            self._checked += 1
        self._losses = []
        return self._checked > self._best + PATIENCE

    def forest(self) -> tuple[Tensor, Tensor, Tensor]:
        """The splits `[T, nodes, 3]` and leaves `[T, nodes + 1, K]` to keep, and each feature's gain, on the CPU."""
        self.review()
        kept = len(self._trees) if self._validation is None else self._best
        splits, leaves, sums = (torch.stack(column)[:kept].cpu() for column in zip(*self._trees))
        outputs, gains = self.grower.outputs, torch.zeros(len(self._train.bins), dtype=torch.float64)

        def merit(sums: Tensor) -> Tensor:
            return ordered_sum(
                sums[..., :outputs].double().square()
                / (sums[..., outputs : 2 * outputs].double() + self._penalty)
            )

        while (width := sums.shape[1] // 2) > 0:
            left, right = sums[:, 0::2], sums[:, 1::2]
            sums = left + right
            gain = (merit(left) + merit(right) - merit(sums)).clamp(min=0)
            gains += (
                splits[:, width - 1 : 2 * width - 1, 0]
                .flatten()
                .bincount(gain.flatten(), minlength=len(gains))
            )
        return splits, leaves, gains

    def _held_loss(self, rows: Rows) -> Tensor:
        scores = with_all_classes(self._held_scores)
        scores = scores - scores.amax(1, keepdim=True)
        losses = ordered_sum(scores.exp()).log() - scores.gather(1, rows.labels.long()[:, None])[:, 0]
        return exact_sum(losses * rows.weights, self._shards)

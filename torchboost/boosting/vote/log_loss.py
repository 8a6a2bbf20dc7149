"""The mean log loss of scores, with its gradient, its curvature and its dual.

Scores and chances are float64 `[k, N]`. Every sum over points is exact, so no result depends on threads or shards.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import torch
from torch import Tensor

from torchboost_kernels import vote

from ...hypotheses import dice
from ...runtime.sampling import scrambled
from ...runtime.shards import Shards
from ...runtime.sums import exact_sum, ordered_sum

_FIXED_POINT = 2.0**60  # residuals add up to at most 1, so their sums fit int64
_ROUNDING = 1e-14  # more than the arithmetic of an edge or of an entropy can err by
_LEAST_SAMPLE = 4096
_SAMPLE_PER_VOTER = 32
_DAMPING = 0.3  # of one sampled term
_BAND = 192  # rows of the Hessian in one product
_ENTRIES = 2**20  # of the curvature's factor that are held at a time


def softmax(scores: Tensor) -> tuple[Tensor, Tensor]:
    """The chances, and the logarithm `[N]` of each point's sum of exp(scores)."""
    top = scores.amax(0)
    powers = (scores - top).exp_()
    total = ordered_sum(powers, 0)
    return powers / total, total.log() + top


class Evaluation(NamedTuple):
    chances: Tensor
    losses: Tensor  # [N]: minus the logarithm of the true label's chance
    mean_loss: float


@dataclass(frozen=True)
class Points:
    """This rank's training points, whichever of them a fit uses."""

    labels: Tensor  # int64 [1, N]
    one_hot: Tensor
    lots: Tensor  # [k, N]: a fixed draw from (0, 1) for each point and label
    shards: Shards

    @classmethod
    def of(cls, labels: Tensor, classes: int, shards: Shards) -> Self:
        every_label = torch.arange(classes, device=labels.device)[:, None]
        before = shards.before(len(labels))
        positions = before + torch.arange(len(labels), device=labels.device)
        lots = (scrambled(positions * classes + every_label, 0).double() + 0.5) / 2**31
        return cls(labels.long()[None], (labels == every_label).double(), lots, shards)


class LogLoss:
    """The loss on `points` with these non-negative `weights [N]`. A label that has no weight gets no chance."""

    def __init__(self, points: Points, weights: Tensor) -> None:
        self.points = points
        self.shares = weights / exact_sum(weights, points.shards)
        self.prior = exact_sum(points.one_hot * self.shares, points.shards)
        self.floor = torch.where(self.prior > 0, 0, -torch.inf).to(
            self.prior
        )  # is added to each label's score

    def evaluate(self, scores: Tensor) -> Evaluation:
        scores = scores + self.floor[:, None]
        chances, log_total = softmax(scores)
        losses = log_total - scores.gather(0, self.points.labels)[0]
        return Evaluation(chances, losses, float(exact_sum(losses * self.shares, self.points.shards)))

    def residuals(self, chances: Tensor) -> Tensor:
        """The gradient with respect to the scores. These are the adversary's weights."""
        return (chances - self.points.one_hot) * self.shares

    def edges(self, voters: Tensor, chances: Tensor) -> Tensor:
        """How fast the loss falls with the weight of each of `voters`, which are labels `[m, N]` or dice."""
        if voters.ndim == 3:
            return -dice.totals(voters[..., 1:], self.residuals(chances).T[None])[0]
        sums = vote.label_sums(voters, (self.residuals(chances) * _FIXED_POINT).long())
        return self.points.shards.sum(sums).double() / -_FIXED_POINT

    def balanced(self, chances: Tensor) -> Tensor:
        """The chances, with just enough of one distribution mixed in to make their mean the prior.

        The dual needs that exactly. With the best intercepts it holds already, and nothing changes.
        """
        mean = exact_sum(chances * self.shares, self.points.shards)
        kept = torch.where(mean > 0, self.prior / mean, 1).min().clamp(max=1)
        return kept * chances + (self.prior - kept * mean).clamp(min=0)[:, None]

    def lower_bound(self, balanced: Tensor, largest_edge: float, penalty: float) -> float:
        """The dual's value, which no vote's objective is below if no edge under `balanced` exceeds `largest_edge`.

        Moving the chances toward the true labels shrinks every edge in proportion. Once none exceeds the
        penalty, their mean entropy is the bound.
        """
        scale = penalty / max(penalty, largest_edge + _ROUNDING)
        feasible = scale * balanced + (1 - scale) * self.points.one_hot
        entropies = -ordered_sum(feasible * feasible.clamp(min=1e-300).log(), 0)
        return float(exact_sum(entropies * self.shares, self.points.shards)) - _ROUNDING

    def curvature(self, voters: Tensor, chances: Tensor) -> Tensor:
        """An estimate `[m, m]` of the Hessian with respect to the weights of `voters [m, N]`, on the CPU.

        The Hessian is a sum of outer products, one for each point and label. When those are many, a sample
        of them is taken, each in proportion to its size, and the diagonal gains a little, so that a direction
        which the sample missed does not seem flat. The estimate only steers the steps, never the gap.
        """
        shards = self.points.shards
        classes = len(chances)
        if classes == 2:  # a point's two terms are parallel, so one stands for both
            masses = (chances[0] * chances[1] * self.shares)[None]
            sizes = masses
        else:
            masses = chances * self.shares
            sizes = masses * (1 - chances).square()
        total = float(exact_sum(sizes.flatten(), shards)) + 1e-200
        typical = total / max(_LEAST_SAMPLE, _SAMPLE_PER_VOTER * len(voters))
        odds = (sizes / typical).clamp(max=1)
        labels, points = (self.points.lots[: len(odds)] < odds).nonzero(as_tuple=True)
        if classes == 2:
            directions = chances.new_tensor([[1.0], [-1.0]])
        else:
            every_label = torch.arange(classes, device=labels.device)[:, None]
            directions = (labels == every_label).double() - chances[:, points]

        # The terms are rounded to whole numbers whose products add up to under 2**53, so their sums are exact.
        scale = (2.0**48 / total) ** 0.5
        terms = (directions * (masses[labels, points] / odds[labels, points]).sqrt() * scale).round()
        hessian = shards.sum(_gram(voters, points, terms)).cpu() / scale**2
        hessian.diagonal().add_(_DAMPING * typical)
        return hessian


def _gram(voters: Tensor, points: Tensor, terms: Tensor) -> Tensor:
    """F times its transpose, where F[j, t] is the entry of `terms [k, T]` at voter j's label on point `points[t]`."""
    count = len(voters)
    gram = terms.new_zeros(count, count)
    step = max(1, _ENTRIES // count)
    for some_terms, some_points in zip(terms.split(step, 1), points.split(step)):
        given = voters.index_select(1, some_points)
        if given.ndim == 2:
            factor = some_terms.gather(0, given.long())
        else:  # a die takes the expected entry
            factor = ordered_sum(given.double() * some_terms.T).round_()
        for start in range(0, count, _BAND):  # the upper triangle alone
            gram[start : start + _BAND, start:].addmm_(factor[start : start + _BAND], factor[start:].T)
    return gram.triu() + gram.triu(1).T

"""The voters chosen so far, and the Newton steps that fit their weights."""

import torch
from torch import Tensor

from torchboost_kernels.quadratic import nonnegative_minimum

from ...hypotheses import dice
from .log_loss import Evaluation, LogLoss

_GRID = 2.0**40  # weights are multiples of one over this, so that tallies are exact
_MOST_STEPS = 30  # in one refit
_STEPS_PER_HESSIAN = 8  # in between, each step corrects it
_MOST_HALVINGS = 30
_SUFFICIENT = 1e-4  # the share of the promised decrease that a step must deliver
_TIE = 1e-6  # gains this close, relatively, differ only by the linear solver's rounding


class Committee:
    """Minimises the mean log loss + penalty * the voters' total weight, over the weights of its members.

    Its first members are constants, whose weights are the intercepts: they are free of sign and penalty.
    The commonest label has none, since only the differences of scores matter. Weights are kept on the CPU.
    Wherever it takes `labels [c, N]`, it takes dice `[c, N, k]` too.
    """

    def __init__(self, loss: LogLoss) -> None:
        self.loss = loss
        prior = loss.prior.cpu()
        commonest = int(prior.argmax())
        self._constants = torch.tensor(
            [label for label in prior.nonzero()[:, 0].tolist() if label != commonest]
        )
        self._free = len(self._constants)
        self._rarity = 1 / prior[self._constants]
        self.ids = torch.empty(0, dtype=torch.int64)
        self._labels = self._constants.to(loss.prior.device, torch.uint8)[:, None].repeat(1, len(loss.shares))
        self._weights = on_grid((prior[self._constants] / prior[commonest]).log())
        self.evaluation = self._evaluate(self._weights)

    @property
    def weights(self) -> Tensor:
        return self._weights[self._free :]

    @property
    def intercept(self) -> Tensor:
        return self.loss.floor.cpu().index_add(0, self._constants, self._weights[: self._free])

    def objective(self, penalty: float) -> float:
        return self.evaluation.mean_loss + penalty * float(self.weights.sum())

    def worthy(self, labels: Tensor, penalty: float) -> Tensor:
        """The rows of `labels [c, N]` whose edge exceeds the penalty. Of twins it takes the first, if neither votes."""
        edges = self._edges(dice.joined(self._labels, labels)).tolist()
        seen = set(edges[: len(self._labels)])  # the sums are exact, so twins have the very same edge
        rows = []
        for row, edge in enumerate(edges[len(self._labels) :]):
            if edge > penalty and edge not in seen:
                rows.append(row)
                seen.add(edge)
        return torch.tensor(rows, dtype=torch.int64)

    def most_gainful(self, labels: Tensor, penalty: float) -> Tensor:
        """The row `[1]` of `labels [c, N]` for which a Newton step on all the weights promises most."""
        members = len(self._labels)
        hessian = self.loss.curvature(dice.joined(self._labels, labels), self.evaluation.chances)
        across = hessian[:members, members:]
        explained = (across * torch.linalg.solve(hessian[:members, :members], across)).sum(0)
        gains = (self._edges(labels) - penalty).square() / (hessian.diagonal()[members:] - explained)
        return (gains >= gains.max() * (1 - _TIE)).nonzero()[0]

    def admit(self, ids: Tensor, labels: Tensor) -> None:
        self.ids = torch.cat([self.ids, ids])
        self._labels = dice.joined(self._labels, labels)
        self._weights = torch.cat([self._weights, self._weights.new_zeros(len(ids))])

    def dismiss_idle(self) -> None:
        """Drop the voters of weight 0."""
        voting = self.weights > 0
        if not voting.all():
            kept = torch.cat([voting.new_ones(self._free), voting])
            self.ids = self.ids[voting]
            self._labels = self._labels[kept.to(self._labels.device)]
            self._weights = self._weights[kept]

    def refit(self, penalty: float, tolerance: float) -> None:
        """Take proximal Newton steps until no edge is further than `tolerance` from where the optimum has it."""
        slopes = self._slopes(penalty)
        for step in range(_MOST_STEPS):
            if self._violation(slopes) <= tolerance:
                return
            if step % _STEPS_PER_HESSIAN == 0:
                hessian = self.loss.curvature(self._labels, self.evaluation.chances)
            start = self._weights
            target = nonnegative_minimum(hessian, slopes, start, self._free, tolerance / 4)
            if not self._step_toward(target, slopes, penalty):
                return
            slopes_before = slopes
            slopes = self._slopes(penalty)
            _correct(hessian, self._weights - start, slopes - slopes_before)

    def _evaluate(self, weights: Tensor) -> Evaluation:
        return self.loss.evaluate(
            dice.tally(self._labels, weights.to(self._labels.device), len(self.loss.prior))
        )

    def _edges(self, labels: Tensor) -> Tensor:
        return self.loss.edges(labels, self.evaluation.chances).cpu()

    def _slopes(self, penalty: float) -> Tensor:
        slopes = -self._edges(self._labels)
        slopes[self._free :] += penalty
        return slopes

    def _violation(self, slopes: Tensor) -> float:
        of_intercepts = (
            slopes[: self._free].abs() * self._rarity
        )  # as much as balancing would shift the edges
        of_voters = torch.where(self.weights > 0, slopes[self._free :].abs(), -slopes[self._free :])
        return float(torch.cat([of_intercepts, of_voters]).max())

    def _step_toward(self, target: Tensor, slopes: Tensor, penalty: float) -> bool:
        """Halve the step until the objective falls enough, and say whether it did."""
        direction = target - self._weights
        promised = _dot(slopes, direction)
        before = self.objective(penalty)
        for halvings in range(_MOST_HALVINGS):
            length = 0.5**halvings
            weights = on_grid(self._weights + length * direction)
            if torch.equal(weights, self._weights):
                break
            evaluation = self._evaluate(weights)
            after = evaluation.mean_loss + penalty * float(weights[self._free :].sum())
            if after <= before + _SUFFICIENT * length * promised + 1e-15:
                self._weights = weights
                self.evaluation = evaluation
                return True
        return False


def _correct(hessian: Tensor, step: Tensor, change: Tensor) -> None:
    """The BFGS update, after which `hessian @ step` is the `change` that the step made to the gradient."""
    expected = torch.from_numpy((hessian.numpy() * step.numpy()).sum(1))
    predicted = _dot(step, expected)
    measured = _dot(step, change)
    if measured > 1e-3 * predicted > 0:
        hessian += (change / measured).outer(change)
        hessian -= (expected / predicted).outer(expected)


def _dot(first: Tensor, second: Tensor) -> float:
    """NumPy's sum, unlike a BLAS product, does not depend on the number of threads."""
    return float((first.numpy() * second.numpy()).sum())


def on_grid(weights: Tensor) -> Tensor:
    return (weights * _GRID).round() / _GRID

"""AdaHedge over the points, for a batch of problems, on the kernels' fixed-point weights."""

import math

import torch
from torch import Tensor

from torchboost_kernels import fixed_point, hedge
from torchboost_kernels.hedge import reference as layout

from ...games.costs import priced
from ...runtime.shards import Shards
from .certificate import mean_of_worst


class PointWeights:
    """The weights q(x), proportional to exp(eta * cumulative loss), and capped at 1 / (slack * N).

    `torchboost_kernels.hedge.reference` explains totals, sides and units. The distribution that is played
    is the rounded one, so what an oracle proves about the integers holds exactly.
    """

    def __init__(self, labels: Tensor, costs: Tensor, signed: bool, slack: float, shards: Shards) -> None:
        self._labels, self._costs, self._slack, self._shards = labels, costs, slack, shards
        self._sizes = shards.share(len(labels))
        self.points, self.signed, self.round = sum(self._sizes), signed, 0
        shape = len(costs), len(labels)
        self._totals = labels.new_zeros(shape, dtype=torch.int16 if signed else torch.float64)
        self._weights = labels.new_empty(shape, dtype=torch.int32)
        self._average = labels.new_zeros(shape, dtype=torch.float32)
        unit = costs.sum(1) if signed else costs.new_ones(len(costs), 2)
        self._state = layout.initial_state(
            unit, math.log(min(self.points, 1 / slack) if slack else self.points)
        )

    @property
    def unit(self) -> Tensor:
        return self._state[:, layout.UNIT : layout.UNIT + 2]

    def weigh(self) -> tuple[Tensor, Tensor]:
        """The round's weights `[B, N]`, valid until the next call, and their mass `[B, 2]` on each side."""
        self._mass = self._shards.sum(hedge.weigh(self._totals, self._labels, self._state, self._weights))
        return self._weights, self._mass

    def charge(self, predictions: Tensor) -> Tensor:
        """Suffer labels `[B, N]` or dice `[B, N, k]`; return the worst cumulative loss `[B]` that counts."""
        self.round += 1
        if self.round == 2**15 and self.signed:  # until now, narrower counts spared memory traffic
            self._totals = self._totals.int()
        if predictions.ndim == 2:
            state = self._weights, self._mass, self._average, self.round
            confusion, top = hedge.charge(self._totals, self._labels, predictions, self._costs, *state)
            confusion, losses, top = (
                self._shards.sum(confusion),
                self._costs.flatten(1),
                self._shards.max(top),
            )
        else:  # each point is a cell of its own
            truth = self._labels.long().expand(len(predictions), -1)[..., None]
            losses = priced(self._costs.mT, predictions).gather(2, truth)[..., 0]
            self._totals += losses
            layout.accumulate(self._average, self._weights, self._mass, self.round)
            confusion, top = self._weights.long(), layout.tops(self._totals, self._labels)
        worst = hedge.adapt(self._state, confusion, losses, top)
        return self._cap() if self._slack else worst

    def average(self) -> tuple[Tensor, Tensor]:
        """As `weigh`, for the average of the rounds' weights, in which round t counts t times."""
        weights, mass = fixed_point.quantize(
            self._average, self._labels, self._shards.max(fixed_point.peak(self._average))
        )
        return weights, self._shards.sum(mass)

    def total(self, mass: Tensor) -> Tensor:
        """What weights of this mass are divided by, after their unit, to give a distribution."""
        shares = mass / self.unit
        return shares[:, 0] + shares[:, 1]

    def heaviest(self, weights: Tensor) -> Tensor:
        """The largest of the weights' magnitudes over their units."""
        return self._shards.max(
            torch.maximum(weights.amax(1) / self.unit[:, 0], -weights.amin(1) / self.unit[:, 1])
        )

    def keep(self, positions: Tensor) -> None:
        self._totals, self._average = self._totals[positions], self._average[positions]
        self._costs, self._state = self._costs[positions], self._state[positions]
        self._weights = self._weights[: len(positions)]

    def _cap(self) -> Tensor:
        """Project onto the capped simplex in relative entropy; return the mean of the worst losses.

        The projection is min(1, exp(eta * (loss - level))) / m for m = slack * N. Each guess at the number
        of capped points gives a level, and the true one is the least.
        """
        losses = self._totals * torch.where(self._labels > 0, self.unit[:, 1:], self.unit[:, :1])
        losses = self._shards.join(losses, self._sizes).sort(1).values
        count, rate, top = self._slack * self.points, self._state[:, layout.RATE, None], losses[:, -1:]
        capped = torch.arange(math.ceil(count), dtype=torch.float64, device=losses.device)
        tails = (rate * (losses - top)).logcumsumexp(1)[:, -len(capped) :].flip(1)
        self._state[:, layout.LEVEL] = (top + (tails - (count - capped).log()) / rate).amin(1)
        return mean_of_worst(losses.flip(1), count)

"""AdaHedge over the points, for a batch of problems, on the kernels' fixed-point weights."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from torchboost_kernels import fixed_point, hedge
from torchboost_kernels.hedge import reference as layout

from ...games.costs import priced
from ...runtime.shards import Shards
from .certificate import mean_of_worst


class Weights(NamedTuple):
    """Integer weights `[B, N]` on this rank's points, and the sum `[B, 2]` of all magnitudes on each side."""

    values: Tensor
    mass: Tensor

    @property
    def mass_of_label_1(self) -> Tensor:
        return self.mass[:, 1]


class PointWeights:
    """The weights q(x), proportional to exp(eta * cumulative loss), and capped at 1 / (slack * N).

    `torchboost_kernels.hedge.reference` explains totals, sides and units. The distribution that is played
    is the rounded one, so what an oracle proves about the integers holds exactly.
    """

    def __init__(
        self, labels: Tensor, costs: Tensor, signed: bool, slack: Sequence[float], shards: Shards
    ) -> None:
        self.signed = signed
        self.round = 0
        self._labels = labels
        self._costs = costs
        self._shards = shards
        self._sizes = shards.share(len(labels))
        self.points = sum(self._sizes)
        self._given_up = costs.new_tensor(slack) * self.points  # [B]: how many points the slack lets go
        self._most_given_up = max(slack) * self.points

        shape = len(costs), len(labels)
        self._totals = labels.new_zeros(shape, dtype=torch.int16 if signed else torch.float64)
        self._weights = labels.new_empty(shape, dtype=torch.int32)
        self._average = labels.new_zeros(shape, dtype=torch.float32)
        unit = costs.sum(1) if signed else costs.new_ones(len(costs), 2)
        diameters = [math.log(min(self.points, 1 / share) if share else self.points) for share in slack]
        self._state = layout.initial_state(unit, costs.new_tensor(diameters))

    @property
    def unit(self) -> Tensor:
        return self._state[:, layout.UNIT : layout.UNIT + 2]

    def weigh(self) -> Weights:
        """The round's weights, which are valid until the next call."""
        self._mass = self._shards.sum(hedge.weigh(self._totals, self._labels, self._state, self._weights))
        return Weights(self._weights, self._mass)

    def update(self, predictions: Tensor) -> Tensor:
        """Suffer labels `[B, N]` or dice `[B, N, k]`, and return the worst cumulative loss `[B]` that counts."""
        self.round += 1
        if self.round == 2**15 and self.signed:  # until now, narrower counts spared memory traffic
            self._totals = self._totals.int()
        worst = self._suffer_labels(predictions) if predictions.ndim == 2 else self._suffer_dice(predictions)
        return self._cap(worst) if self._most_given_up else worst

    def average(self) -> Weights:
        """The average of the rounds' weights, in which round t counts t times."""
        peak = self._shards.max(fixed_point.peak(self._average))
        values, mass = fixed_point.quantize(self._average, self._labels, peak)
        return Weights(values, self._shards.sum(mass))

    def total(self, weights: Weights) -> Tensor:
        """What the weights are divided by, after their unit, to give a distribution."""
        shares = weights.mass / self.unit
        return shares[:, 0] + shares[:, 1]

    def heaviest(self, weights: Weights) -> Tensor:
        """The largest of the weights' magnitudes over their units."""
        positive = weights.values.amax(1) / self.unit[:, 0]
        negative = -weights.values.amin(1) / self.unit[:, 1]
        return self._shards.max(torch.maximum(positive, negative))

    def keep(self, rows: Tensor) -> None:
        """Go on with only some of the problems."""
        self._totals = self._totals[rows]
        self._average = self._average[rows]
        self._costs = self._costs[rows]
        self._state = self._state[rows]
        self._given_up = self._given_up[rows]
        self._weights = self._weights[: len(rows)]

    def _suffer_labels(self, predictions: Tensor) -> Tensor:
        confusion, top = hedge.charge(
            self._totals,
            self._labels,
            predictions,
            self._costs,
            self._weights,
            self._mass,
            self._average,
            self.round,
        )
        return hedge.adapt(
            self._state, self._shards.sum(confusion), self._costs.flatten(1), self._shards.max(top)
        )

    def _suffer_dice(self, dice: Tensor) -> Tensor:
        """Each point is a cell of the confusion matrix by itself."""
        truth = self._labels.long().expand(len(dice), -1)[..., None]
        losses = priced(self._costs.mT, dice).gather(2, truth)[..., 0]
        self._totals += losses
        layout.accumulate(self._average, self._weights, self._mass, self.round)
        return hedge.adapt(self._state, self._weights.long(), losses, layout.tops(self._totals, self._labels))

    def _cap(self, worst: Tensor) -> Tensor:
        """Project onto the capped simplex in relative entropy, and return the mean of the worst losses.

        The projection is min(1, exp(eta * (loss - level))) / m for m = slack * N. Each guess at the number
        of capped points gives a level, and the true one is the least.
        """
        losses = self._totals * torch.where(self._labels > 0, self.unit[:, 1:], self.unit[:, :1])
        ascending = self._shards.join(losses, self._sizes).sort(1).values
        top = ascending[:, -1:]
        rate = self._state[:, layout.RATE, None]
        guesses = torch.arange(math.ceil(self._most_given_up), dtype=torch.float64, device=losses.device)
        log_rest = (rate * (ascending - top)).logcumsumexp(1)[:, -len(guesses) :].flip(1)
        room = self._given_up[:, None] - guesses
        levels = torch.where(room > 0, top + (log_rest - room.log()) / rate, torch.inf)

        has_slack = self._given_up > 0
        self._state[:, layout.LEVEL] = torch.where(has_slack, levels.amin(1), self._state[:, layout.LEVEL])
        descending = ascending[:, -len(guesses) - 1 :].flip(1)
        return torch.where(has_slack, mean_of_worst(descending, self._given_up), worst)

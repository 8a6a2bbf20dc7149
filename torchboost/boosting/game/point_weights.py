"""AdaHedge over the points, for a batch of problems, on the kernels' fixed-point weights."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from torchboost_kernels.arithmetic import fixed_point
from torchboost_kernels.hedge import points as hedge
from torchboost_kernels.hedge.cap import cap, count_totals
from torchboost_kernels.hedge.points import Points
from torchboost_kernels.hedge.points import reference as layout

from ...games.costs import priced
from ...runtime.shards import Shards

_NARROW_ROUNDS = 2**15 - 1  # so many mistakes can be counted in int16, which spares memory traffic
_LEAST_ROOM = 256


class Weights(NamedTuple):
    """Integer weights `[B, N]` on this rank's points, and the sum `[B, 2]` of all magnitudes on each side."""

    values: Tensor
    mass: Tensor


class PointWeights:
    """The weights q(x), proportional to exp(eta * cumulative loss), and capped at 1 / (slack * N).

    `torchboost_kernels.hedge.points.reference` explains totals, sides and units. The distribution that is played
    is the rounded one, so what an oracle proves about the integers holds exactly.
    """

    def __init__(
        self, labels: Tensor, costs: Tensor, signed: bool, slack: Sequence[float], shards: Shards
    ) -> None:
        self.signed = signed
        self.has_slack = any(slack)
        self._shards = shards
        self._sizes = shards.share(len(labels))
        self.count = sum(self._sizes)  # of the points on all ranks
        self._given_up = costs.new_tensor(slack) * self.count  # [B]: how many points the slack lets go
        self._room = 0  # every count of mistakes is below this
        diameters = [math.log(min(self.count, 1 / share) if share else self.count) for share in slack]
        self.points = Points.uniform(labels, costs, signed, diameters)

    @property
    def unit(self) -> Tensor:
        return self.points.state[:, layout.UNIT : layout.UNIT + 2]

    def make_room(self, round: int) -> bool:
        """Get ready to count the mistakes up to this round, and say whether that changes a round's launches."""
        before = self.points.totals.dtype, self._room
        if self.signed and round > _NARROW_ROUNDS:
            self.points = self.points._replace(totals=self.points.totals.int())
        if self.signed and self.has_slack:
            self._room = max(_LEAST_ROOM, 1 << round.bit_length())
        return (self.points.totals.dtype, self._room) != before

    def weigh(self) -> Weights:
        """The round's weights. Their values last until the next call, and their mass until `update`."""
        hedge.weigh(self.points)
        if self._shards.count > 1:
            self.points.mass.copy_(self._shards.sum(self.points.mass))
        return Weights(self.points.weights, self.points.mass)

    def update(self, predictions: Tensor) -> Tensor:
        """Suffer labels `[B, N]` or dice `[B, N, k]`, and return the worst cumulative loss `[B]` that counts."""
        worst = self._suffer_labels(predictions) if predictions.ndim == 2 else self._suffer_dice(predictions)
        if self.has_slack:
            cap(*self._all_losses(), self._given_up, self.points.state, worst)
        return worst

    def average(self) -> Weights:
        """The average of the rounds' weights, in which round t counts t times."""
        peak = self._shards.max(fixed_point.peak(self.points.average))
        values, mass = fixed_point.quantize(self.points.average, self.points.labels, peak)
        return Weights(values, self._shards.sum(mass))

    def heaviest(self, weights: Weights) -> Tensor:
        """The largest of the weights' magnitudes over their units."""
        positive = weights.values.amax(1) / self.unit[:, 0]
        negative = -weights.values.amin(1) / self.unit[:, 1]
        return self._shards.max(torch.maximum(positive, negative))

    def keep(self, rows: Tensor) -> None:
        """Go on with only some of the problems."""
        labels, *by_problem = self.points
        self.points = Points(labels, *(tensor[rows] for tensor in by_problem))
        self._given_up = self._given_up[rows]

    def _suffer_labels(self, predictions: Tensor) -> Tensor:
        hedge.charge(self.points, predictions)
        if self._shards.count > 1:
            self.points.confusion.copy_(self._shards.sum(self.points.confusion))
            self.points.top.copy_(self._shards.max(self.points.top))
        return hedge.adapt(self.points)

    def _suffer_dice(self, dice: Tensor) -> Tensor:
        """Each point is a cell of the confusion matrix by itself."""
        points = self.points
        truth = points.labels.long().expand(len(dice), -1)[..., None]
        losses = priced(points.costs.mT, dice).gather(2, truth)[..., 0]
        points.totals.add_(losses)
        layout.accumulate(points)
        top = layout.tops(points.totals, points.labels)
        return hedge.adapt(points._replace(costs=losses, confusion=points.weights.long(), top=top))

    def _all_losses(self) -> tuple[Tensor, Tensor | None]:
        """The cumulative losses of all ranks' points or, if that is shorter, each value and how many have it."""
        totals = self.points.totals
        if not self.signed:
            return self._shards.join(totals, self._sizes), None
        if 2 * self._room > self.count:
            losses = totals * torch.where(self.points.labels > 0, self.unit[:, 1:], self.unit[:, :1])
            return self._shards.join(losses, self._sizes), None
        counts = self._shards.sum(count_totals(totals, self.points.labels, self._room))
        losses = torch.arange(self._room, device=totals.device) * self.unit[..., None]
        return losses.flatten(1), counts.flatten(1)

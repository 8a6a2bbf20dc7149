"""A round of AdaHedge over the points of a game.

Hedge's state is `totals [B, N]` and a float64 `state [B, 11]` whose columns are named below.

A point's side is 0 if its label is 0, and 1 otherwise. Its cumulative loss is its total times the unit of
its side, and its share of the distribution q is its weight's magnitude divided by that unit.

- With int16 or int32 totals there are two labels. Totals count mistakes, the units are the two costs, and
  weights are negative on side 1: a hypothesis's loss is then a constant plus the sum of the weights of
  the points that it labels 1.
- With float64 totals the units are 1 and the weights are plain.

Every sum over points is an integer sum, so no result depends on threads, shards or the batch.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from ... import fresh
from ...arithmetic.fixed_point.reference import by_side
from ...arithmetic.reference import LOG2_E, exp, exp2, log

RATE = 0  # eta
GAP = 1  # the sum of the mixability gaps
LEVEL = 2  # weights stop growing at this cumulative loss: the largest one, unless there is a cap
TOP = 3  # two columns: the largest total on each side
UNIT = 5  # two columns
LOG_UNIT = 7  # two columns, in base 2
DIAMETER = 9  # ln N, the most relative entropy between the weights and the uniform ones
ROUND = 10  # how many have been played
COLUMNS = 11

MAX_RATE = 1e30  # stands for infinity: all weight goes to the points of largest loss
PEAK = 18.999  # log2 of the largest weight, just under MAX_WEIGHT


class Points(NamedTuple):
    """Hedge's state over the points. The kernels change it in place, so that a graph can replay their launches."""

    labels: Tensor  # uint8 [N]
    costs: Tensor  # [B, k, k]
    totals: Tensor  # [B, N]
    weights: Tensor  # int32 [B, N]
    average: Tensor  # float32 [B, N]: the sum of the rounds' weights, those of round t scaled to a total of t
    state: Tensor
    # These three gather one round's sums, and `adapt` clears them.
    mass: Tensor  # int64 [B, 2]: the weights' magnitudes on each side
    confusion: Tensor  # int64 [B, k * k]: the same in each cell of the costs
    top: Tensor  # [B, 2]: the largest total on each side

    @classmethod
    def uniform(cls, labels: Tensor, costs: Tensor, signed: bool, diameters: list[float]) -> "Points":
        problems = len(costs)
        shape = problems, len(labels)
        # The logarithm is taken on the CPU, since a GPU's may differ in the last place.
        unit = costs.cpu().sum(1) if signed else torch.ones(problems, 2, dtype=torch.float64)
        state = unit.new_zeros(problems, COLUMNS)
        state[:, RATE] = MAX_RATE
        state[:, DIAMETER] = unit.new_tensor(diameters)
        state[:, UNIT : UNIT + 2] = unit
        state[:, LOG_UNIT : LOG_UNIT + 2] = unit.log2().float()
        return cls(
            labels=labels,
            costs=costs.contiguous(),
            totals=fresh.zeros(shape, torch.int16 if signed else torch.float64, labels.device),
            weights=fresh.zeros(shape, torch.int32, labels.device),
            average=fresh.zeros(shape, torch.float32, labels.device),
            state=state.to(labels.device),
            mass=labels.new_zeros((problems, 2), dtype=torch.int64),
            confusion=labels.new_zeros(costs.flatten(1).shape, dtype=torch.int64),
            top=costs.new_full((problems, 2), -torch.inf),
        )


class Rounds(NamedTuple):
    """The record of R rounds, which the next review reads."""

    choices: Any  # [R, B], or a tuple of tensors with those leading dimensions: the hypotheses played
    worst: Tensor  # [R, B]: the worst cumulative loss after each round
    mass: Tensor  # [B, 2]: of the last round's weights
    least: Tensor | None  # [B]: the least sum under those weights, if the search found it


def weigh(points: Points) -> None:
    """Write the round's `weights` and their `mass`."""
    state = points.state
    rate = state[:, RATE, None] * LOG2_E
    level = state[:, LEVEL, None]
    top, unit, log_unit = (state[:, column : column + 2] for column in (TOP, UNIT, LOG_UNIT))
    highest = ((top * unit - level) * rate).clamp(max=0) + log_unit
    offset = log_unit + (PEAK - highest.amax(1, keepdim=True))
    side = points.labels > 0
    unit, offset = (torch.where(side, pair[:, 1:], pair[:, :1]) for pair in (unit, offset))
    size = (exp2((((points.totals * unit - level) * rate).clamp(max=0) + offset).float()) + 0.5).int()
    points.weights.copy_(size if points.totals.is_floating_point() else torch.where(side, -size, size))
    points.mass.add_(by_side(size, side))


def charge(points: Points, predictions: Tensor) -> None:
    """Add the losses of uint8 `predictions [B, N]` to `totals`, and write `average`, `confusion` and `top`."""
    cells = predictions.long() * points.costs.shape[-1] + points.labels
    if points.totals.is_floating_point():
        points.totals.add_(points.costs.flatten(1).gather(1, cells))
    else:
        points.totals.add_(predictions != points.labels)
    accumulate(points)
    points.confusion.scatter_add_(1, cells, points.weights.abs().long())
    points.top.copy_(tops(points.totals, points.labels))


def adapt(points: Points) -> Tensor:
    """Add the round's mixability gap to `state`, set the next rate, and return the largest loss `[B]`.

    It takes `costs` and `confusion` as flat lists of cells, with the odd ones on side 1.
    """
    state = points.state
    losses = points.costs.flatten(1)
    rate = state[:, RATE]
    unit = state[:, UNIT : UNIT + 2]
    diameter = state[:, DIAMETER]
    shares = points.confusion / unit[:, torch.arange(losses.shape[1], device=state.device) % 2]
    worst = torch.where(points.confusion > 0, losses, 0).amax(1)
    tilts = exp(rate[:, None] * (losses - worst[:, None]).clamp(max=0))
    # Only the CPU adds a running sum in order.
    sums = torch.stack([shares, shares * losses, shares * tilts]).cpu().cumsum(2)[..., -1]
    total, paid, tilted = sums.to(state.device)
    mix = worst + log(tilted / total) / rate
    # A point whose weight rounded to zero is missing from the mix loss, but shows if it takes the lead.
    level = (points.top * unit).amax(1)
    rise = level - (state[:, TOP : TOP + 2] * unit).amax(1) - diameter / rate
    state[:, GAP] += (torch.maximum(mix, rise) - paid / total).clamp(min=0).float()
    state[:, RATE] = (diameter / state[:, GAP]).clamp(max=MAX_RATE)
    state[:, LEVEL] = level
    state[:, TOP : TOP + 2] = points.top
    state[:, ROUND] += 1
    points.mass.zero_()
    points.confusion.zero_()
    points.top.fill_(-torch.inf)
    return level


def accumulate(points: Points) -> None:
    """Add the round's distribution to `average`, weighted by the round's number."""
    emphasis = points.state[:, ROUND] + 1
    points.average.add_(points.weights.float() * (emphasis / points.mass.sum(1)).float()[:, None])


def tops(totals: Tensor, labels: Tensor) -> Tensor:
    """Return the largest total `[B, 2]` on each side."""
    sides = labels == 0, labels > 0
    return torch.stack([torch.where(side, totals.double(), -torch.inf).amax(1) for side in sides], 1)

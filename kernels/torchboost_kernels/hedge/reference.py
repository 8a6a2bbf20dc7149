"""Hedge's state is `totals [B, N]` and a float64 `state [B, 10]` whose columns are named below.

A point's side is 0 if its label is 0, and 1 otherwise. Its cumulative loss is its total times the unit of
its side, and its share of the distribution q is its weight's magnitude divided by that unit.

- With int16 or int32 totals there are two labels. Totals count mistakes, the units are the two costs, and
  weights are negative on side 1: a hypothesis's loss is then a constant plus the sum of the weights of
  the points that it labels 1.
- With float64 totals the units are 1 and the weights are plain.

Every sum over points is an integer sum, so no result depends on threads, shards or the batch.
"""

import torch
from torch import Tensor

from ..exp2 import LOG2_E
from ..exp2.reference import exp2
from ..fixed_point.reference import by_side

RATE = 0  # eta
GAP = 1  # the sum of the mixability gaps
LEVEL = 2  # weights stop growing at this cumulative loss: the largest one, unless there is a cap
TOP = 3  # two columns: the largest total on each side
UNIT = 5  # two columns
LOG_UNIT = 7  # two columns, in base 2
DIAMETER = 9  # ln N, the most relative entropy between the weights and the uniform ones
COLUMNS = 10

MAX_RATE = 1e30  # stands for infinity: all weight goes to the leaders
PEAK = 18.999  # log2 of the largest weight, just under MAX_WEIGHT


def initial_state(unit: Tensor, diameter: Tensor | float) -> Tensor:
    state = unit.new_zeros(len(unit), COLUMNS)
    state[:, RATE] = MAX_RATE
    state[:, DIAMETER] = diameter
    state[:, UNIT : UNIT + 2] = unit
    state[:, LOG_UNIT : LOG_UNIT + 2] = unit.log2().float()
    return state


def weigh(totals: Tensor, labels: Tensor, state: Tensor, weights: Tensor) -> Tensor:
    """Write int32 `weights [B, N]`, and return the int64 `[B, 2]` sum of magnitudes on each side."""
    rate = state[:, RATE, None] * LOG2_E
    level = state[:, LEVEL, None]
    top, unit, log_unit = (state[:, column : column + 2] for column in (TOP, UNIT, LOG_UNIT))
    highest = ((top * unit - level) * rate).clamp(max=0) + log_unit
    offset = log_unit + (PEAK - highest.amax(1, keepdim=True))
    side = labels > 0
    unit, offset = (torch.where(side, pair[:, 1:], pair[:, :1]) for pair in (unit, offset))
    size = (exp2((((totals * unit - level) * rate).clamp(max=0) + offset).float()) + 0.5).int()
    weights.copy_(torch.where(side, -size, size) if not totals.is_floating_point() else size)
    return by_side(size, side)


def charge(
    totals: Tensor,
    labels: Tensor,
    predictions: Tensor,
    costs: Tensor,
    weights: Tensor,
    mass: Tensor,
    average: Tensor,
    emphasis: int,
) -> tuple[Tensor, Tensor]:
    """Add the losses of uint8 `predictions [B, N]` to `totals`, and the weights to float32 `average`.

    The weights enter the average scaled to a total of `emphasis`. Returns the int64 `[B, k * k]` sum of
    magnitudes in each cell of `costs [B, k, k]`, and the float64 `[B, 2]` largest total on each side.
    """
    cells = predictions.long() * costs.shape[-1] + labels
    totals += predictions != labels if not totals.is_floating_point() else costs.flatten(1).gather(1, cells)
    accumulate(average, weights, mass, emphasis)
    confusion = mass.new_zeros(costs.flatten(1).shape).scatter_add_(1, cells, weights.abs().long())
    return confusion, tops(totals, labels)


def adapt(state: Tensor, confusion: Tensor, losses: Tensor, top: Tensor) -> Tensor:
    """Add the round's mixability gap to `state`, set the next rate, and return the largest loss `[B]`.

    `confusion` and `losses` are `[B, cells]`, with the odd cells on side 1.
    """
    rate = state[:, RATE]
    unit = state[:, UNIT : UNIT + 2]
    diameter = state[:, DIAMETER]
    shares = confusion / unit[:, torch.arange(losses.shape[1], device=state.device) % 2]
    total = shares.sum(1)
    expected = (shares * losses).sum(1) / total
    worst = torch.where(confusion > 0, losses, 0).amax(1)
    tilted = shares * (rate[:, None] * (losses - worst[:, None]).clamp(max=0)).exp()
    mix = worst + (tilted.sum(1) / total).log() / rate
    # A point whose weight rounded to zero is missing from the mix loss, but shows if it takes the lead.
    level = (top * unit).amax(1)
    rise = level - (state[:, TOP : TOP + 2] * unit).amax(1) - diameter / rate
    state[:, GAP] += (torch.maximum(mix, rise) - expected).clamp(min=0).float()  # rounds off libm's last bits
    state[:, RATE] = (diameter / state[:, GAP]).clamp(max=MAX_RATE)
    state[:, LEVEL] = level
    state[:, TOP : TOP + 2] = top
    return level


def accumulate(average: Tensor, weights: Tensor, mass: Tensor, emphasis: int) -> None:
    total = mass.sum(1, keepdim=True).double()
    average += weights.float() * (torch.full_like(total, emphasis) / total).float()


def tops(totals: Tensor, labels: Tensor) -> Tensor:
    sides = labels == 0, labels > 0
    return torch.stack([torch.where(side, totals.double(), -torch.inf).amax(1) for side in sides], 1)

"""The proximal gradient step of a vote's fit.

F fits have n = K + m weights each: an intercept for each of K outputs, and then a weight for each of m voters.

Tables are laid out as in `vote.gradient.reference`. Float sums run from the first term to the last, on every path.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from ..gradient import PACK

GRID = 2.0**40  # a table's jumps are multiples of one over this, so that their sums are exact
MAX_BLOCK = 256  # voters
MAX_SWEEPS = 32  # of coordinate descent over a block, in one step
SWEEP_PRECISION = 0.05  # the sweeps end once no slope changes by more than this share of the tolerance
MIN_STIFFNESS = 0.5
RELAXATION = 0.9  # of the stiffness, in a step
SAFETY_FACTOR = 1.5  # the stiffness is at least this many times what the last move met with
LAG = 0.5  # the momentum is age / (age + LAG)


class Jumps(NamedTuple):
    """The effect of a unit of each weight on the tables: it adds `sizes[j]` to `cells[j]` and all higher codes."""

    starts: Tensor  # int64 [n + 1]: the jumps of weight v are those from starts[v] to starts[v + 1]
    cells: Tensor  # int64: indices into the flattened [K, C, width]
    sizes: Tensor  # float64


class Metric(NamedTuple):
    """A model of the loss's curvature, in which voters of different blocks interact only through the intercepts."""

    blocks: Tensor  # int64 [blocks + 1]: where each block of consecutive voters starts
    gram: Tensor  # [m, B]: the weighted covariance of each voter with the members of its block
    means: Tensor  # [m, K]: the weighted mean of what each voter adds to each output
    totals: Tensor  # [K]: the curvature of each intercept


class Descent(NamedTuple):
    """The state of an accelerated proximal gradient method (FISTA), for each fit."""

    weights: Tensor  # [F, n]
    ahead: Tensor  # [F, n]: the weights plus the momentum, which is where gradients are taken
    last_ahead: Tensor
    last_gradient: Tensor
    stiffness: Tensor  # [F]: the metric is multiplied by this
    age: Tensor  # [F]: the number of steps since the momentum was last dropped
    done: Tensor  # bool [F]


def score_tables(weights: Tensor, jumps: Jumps, shape: tuple[int, int, int]) -> Tensor:
    """Return the tables of the votes with these `weights [F, n]`, for `shape` = (K, C, width). Spare fits get zeros."""
    padded = torch.nn.functional.pad(weights, (0, 0, 0, -len(weights) % PACK))
    rises = (padded[:, _owners(jumps.starts)] * jumps.sizes * GRID).round() / GRID
    cells = weights.new_zeros(len(padded), *shape)
    cells.flatten(1).index_add_(1, jumps.cells, rises)
    return cells.cumsum(3).unflatten(0, (-1, PACK)).movedim(1, 4).contiguous()


def voter_gradients(sums: Tensor, jumps: Jumps, masses: Tensor) -> Tensor:
    """Return the gradient `[F, n]` of the mean log loss, from a pass's `sums` and the fits' total row weights `[F]`."""
    by_fit = sums.movedim(4, 1).flatten(0, 1)[: len(masses)]
    from_code_on = by_fit.flip(3).cumsum(3).flip(3).flatten(1)
    gradient = masses.new_zeros(len(masses), len(jumps.starts) - 1)
    gradient.index_add_(1, _owners(jumps.starts), from_code_on[:, jumps.cells].double() * jumps.sizes)
    return gradient / masses[:, None]


def proximal_step(
    descent: Descent, gradient: Tensor, metric: Metric, penalties: Tensor, tolerance: Tensor
) -> None:
    """Advance each fit that is not done, given the `gradient [F, n]` at `descent.ahead`.

    `penalties [F, m]` are inf for the voters that a fit may not use. A fit is done once no slope is further than
    its `tolerance [F]` from where the optimum has it.
    """
    outputs = len(metric.totals)
    weights, ahead = descent.weights, descent.ahead

    # Compare the curvature that the last move met with to what the metric predicts.
    move = ahead - descent.last_ahead
    met = _sum(move * (gradient - descent.last_gradient))
    shifts = move[:, :outputs] + _sum(move[:, None, outputs:] * metric.means.T)
    bends = _times_gram(move[:, outputs:], metric)
    predicted = _sum(torch.cat([shifts * shifts * metric.totals, move[:, outputs:] * bends], 1))
    stiffness = (descent.stiffness * RELAXATION).clamp(min=MIN_STIFFNESS)
    stiffness = torch.where(
        predicted > 0, torch.maximum(stiffness, SAFETY_FACTOR * met / predicted), stiffness
    )

    # Each block minimises its own quadratic model. The intercepts then make up for the change in the mean scores.
    slopes = gradient[:, outputs:] + penalties
    centred = slopes - _sum(gradient[:, None, :outputs] * metric.means)
    enough = SWEEP_PRECISION * tolerance / stiffness
    voters = _block_minima(ahead[:, outputs:], centred / stiffness[:, None], metric, enough)
    drifts = _sum((voters - ahead[:, outputs:])[:, None] * metric.means.T)
    intercepts = ahead[:, :outputs] - gradient[:, :outputs] / (metric.totals * stiffness[:, None]) - drifts
    new = torch.cat([intercepts, voters], 1)

    # A weight of 0 may have a positive slope. The momentum is dropped when the step has gone uphill.
    slopes = torch.cat([gradient[:, :outputs], torch.where(voters > 0, slopes, slopes.clamp(max=0))], 1)
    age = torch.where(_sum(slopes * (new - weights)) > 0, 0, descent.age)
    momentum = age / (age + LAG)
    after = Descent(
        weights=new,
        ahead=new + momentum[:, None] * (new - weights),
        last_ahead=ahead.clone(),
        last_gradient=gradient,
        stiffness=stiffness,
        age=age + 1,
        done=slopes.abs().amax(1) <= tolerance,
    )
    moving = ~descent.done
    for state, value in zip(descent, after):
        state[moving] = value[moving]


def _block_minima(ahead: Tensor, slopes: Tensor, metric: Metric, enough: Tensor) -> Tensor:
    """Minimise slopes . d + d . gram . d / 2 with ahead + d >= 0, by coordinate descent in each block."""
    members, inside = _members(metric)
    start = ahead.clamp(min=0)
    weights = start[:, members]
    slopes = (slopes + _times_gram(start - ahead, metric))[:, members]
    sweeping = torch.ones_like(weights[..., 0], dtype=torch.bool)  # [F, blocks]
    for _ in range(MAX_SWEEPS):
        largest = torch.zeros_like(weights[..., 0])
        for position in range(members.shape[1]):
            row = metric.gram[members[:, position]]
            best = (weights[..., position] - slopes[..., position] / row[:, position]).clamp(min=0)
            best = torch.where(sweeping & inside[:, position], best, weights[..., position])
            change = best - weights[..., position]
            weights[..., position] = best
            slopes += change[..., None] * row
            largest = torch.maximum(largest, change.abs() * row[:, position])
        sweeping &= largest > enough[:, None]
        if not sweeping.any():
            break
    return weights[:, inside]


def _times_gram(values: Tensor, metric: Metric) -> Tensor:
    members, inside = _members(metric)
    terms = (values[:, members] * inside)[..., None] * metric.gram[members]
    return _sum(terms.mT)[:, inside]


def _members(metric: Metric) -> tuple[Tensor, Tensor]:
    """Return each block's voters `[blocks, B]`, padded with voter 0, and a mask of those that are not padding."""
    members = metric.blocks[:-1, None] + torch.arange(metric.gram.shape[1], device=metric.blocks.device)
    inside = members < metric.blocks[1:, None]
    return members * inside, inside


def _owners(starts: Tensor) -> Tensor:
    return torch.repeat_interleave(starts.diff())


def _sum(terms: Tensor) -> Tensor:
    return torch.nn.functional.pad(terms, (1, 0)).cumsum(-1)[..., -1]

"""Large games by a primal-dual method that only multiplies by the matrix, on its own device.

It is PDHG with reflected Halpern steps, restarted whenever the gap has shrunk enough. Once it has found which
strategies are in use, a linear system gives their weights exactly.
"""

import math

import numpy as np
import torch
from torch import Tensor

_STEPS_BETWEEN_CHECKS = 50
_CHECKS = 2000
_NEAR = 1e-4  # a gap at which the strategies in use may be the right ones
_AIM = 1e-6  # a gap from which the strategies in use are soon found, however small the tolerance
# It restarts once the gap is this share of the anchor's, or the anchor has stood for this share of all the steps.
_RESTART_GAP = 0.2
_RESTART_AGE = 0.36


def strategies(game: Tensor, tolerance: float, max_steps: float = math.inf) -> tuple[Tensor, Tensor]:
    """Return strategies for a game in [0, 1], with a gap within `tolerance` unless the steps run out.

    It gives up as soon as `max_steps` would be too few even for a gap that fell with the square of the steps.
    """
    m, n = game.shape
    step_size = 0.95 / _centred_norm(game)
    row = anchor_row = game.new_full((m,), 1 / m)
    column = anchor_column = game.new_full((n,), 1 / n)
    gap_at_anchor = least_gap = torch.inf
    steps_since_anchor = 0
    for check in range(1, _CHECKS + 1):
        for _ in range(_STEPS_BETWEEN_CHECKS):
            next_row = _project(row - step_size * (game @ column))
            reflected_row = 2 * next_row - row
            next_column = _project(column + step_size * (reflected_row @ game))
            reflected_column = 2 * next_column - column
            steps_since_anchor += 1
            pull = 1 / (steps_since_anchor + 1)  # Halpern's pull toward the anchor, which fades
            row = torch.lerp(reflected_row, anchor_row, pull)
            column = torch.lerp(reflected_column, anchor_column, pull)

        gap = _gap(game, next_row, next_column)
        exact = _on_the_support(game, next_row, next_column) if gap < _NEAR else None
        if exact and _gap(game, *exact) <= min(gap, 0.99 * tolerance):
            return exact
        if gap <= 0.99 * tolerance:  # the caller measures it again, with other rounding
            break
        steps = check * _STEPS_BETWEEN_CHECKS
        least_gap = min(least_gap, gap)
        hoped_gap = least_gap * (steps / max_steps) ** 2
        if steps >= max_steps or hoped_gap > max(tolerance, _AIM):
            break
        if gap <= _RESTART_GAP * gap_at_anchor or steps_since_anchor >= _RESTART_AGE * steps:
            row = anchor_row = next_row
            column = anchor_column = next_column
            gap_at_anchor = gap
            steps_since_anchor = 0
    return next_row, next_column


def _gap(game: Tensor, row: Tensor, column: Tensor) -> float:
    return float((row @ game).max() - (game @ column).min())


def _on_the_support(game: Tensor, row: Tensor, column: Tensor) -> tuple[Tensor, Tensor] | None:
    """Return the strategies that make each other's payoffs equal, if both players use as many."""
    rows = row.nonzero()[:, 0]
    columns = column.nonzero()[:, 0]
    if len(rows) != len(columns):
        return None
    factors, pivots, _ = torch.linalg.lu_factor_ex(1 + game[rows][:, columns])
    ones = game.new_ones(len(rows), 1)
    of_rows = torch.linalg.lu_solve(factors, pivots, ones, adjoint=True)[:, 0].clamp(min=0)
    of_columns = torch.linalg.lu_solve(factors, pivots, ones)[:, 0].clamp(min=0)
    return (
        torch.zeros_like(row).index_put((rows,), of_rows / of_rows.sum()),
        torch.zeros_like(column).index_put((columns,), of_columns / of_columns.sum()),
    )


def _centred_norm(game: Tensor) -> float:
    """Return the matrix's norm on the directions that keep a strategy's sum, by power iteration."""
    generator = np.random.default_rng(0)  # so that every device starts alike; `vmap` would refuse torch's
    direction = game.new_tensor(generator.normal(size=game.shape[1]))
    for _ in range(60):
        direction = direction - direction.mean()
        image = game @ (direction / direction.norm().clamp(min=1e-300))
        image = image - image.mean()
        direction = image @ game
    return max(float(image.norm()), 1e-3)


def _project(point: Tensor) -> Tensor:
    """Return the nearest distribution, in which every entry is lowered by one shift, but not below 0."""
    sizes = torch.arange(1, len(point) + 1, device=point.device)
    sums_of_largest = point.sort(descending=True).values.cumsum(0)
    shift = ((sums_of_largest - 1) / sizes).max()
    return (point - shift).clamp(min=0)

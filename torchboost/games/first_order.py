"""Large games by a primal-dual method that only multiplies by the matrix, on its own device.

It is PDHG with reflected Halpern steps, restarted whenever the gap has shrunk enough.
"""

import torch
from torch import Tensor

_STEPS_BETWEEN_CHECKS = 50
_CHECKS = 2000


def strategies(game: Tensor, tolerance: float) -> tuple[Tensor, Tensor]:
    """Strategies for a game in [0, 1], within `tolerance` unless the steps run out."""
    step = 0.95 / _spread(game)
    row, column = (torch.full_like(side, 1 / len(side)) for side in (game[:, 0], game[0]))
    anchor = (row, column)
    gap_at_anchor = torch.inf
    since = 0
    taken = 0
    for _ in range(_CHECKS):
        for _ in range(_STEPS_BETWEEN_CHECKS):
            next_row = _project(row - step * (game @ column))
            next_column = _project(column + step * ((2 * next_row - row) @ game))
            since = since + 1
            taken = taken + 1
            row = torch.lerp(2 * next_row - row, anchor[0], 1 / (since + 1))
            column = torch.lerp(2 * next_column - column, anchor[1], 1 / (since + 1))
        gap = float((next_row @ game).max() - (game @ next_column).min())
        if gap <= 0.99 * tolerance:
            break
        if gap <= 0.2 * gap_at_anchor or since >= 0.36 * taken:
            row, column = anchor = next_row, next_column
            gap_at_anchor = gap
            since = 0
    return next_row, next_column


def _spread(game: Tensor) -> float:
    """The matrix's norm on the directions that keep a strategy's sum, by power iteration."""
    direction = torch.randn(game.shape[1], generator=torch.Generator().manual_seed(0), dtype=game.dtype).to(
        game.device
    )
    for _ in range(60):
        direction = direction - direction.mean()
        image = game @ (direction / direction.norm().clamp(min=1e-300))
        image = image - image.mean()
        direction = image @ game
    return max(float(image.norm()), 1e-3)


def _project(point: Tensor) -> Tensor:
    """The nearest distribution."""
    sizes = torch.arange(1, len(point) + 1, device=point.device)
    return (point - ((point.sort(descending=True).values.cumsum(0) - 1) / sizes).max()).clamp(min=0)

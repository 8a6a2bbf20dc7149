"""A game's value as a function of its entries, exact for as long as the same strategies stay in use.

Let p and q be optimal for A, with the value v. On the strategies in use, q and v solve a linear system that has A
bordered by ones. With G for the part of its inverse that faces A, the value of A + D is

    v + p'Dq - p'D G (I + DG)^-1 Dq.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from ..runtime.sums import ordered_sum
from .solve import GameSolution, solve_game

_SURELY_IN_USE = 1e-11  # a strategy with less weight may have it from rounding
_MIN_IN_USE = 1e-15
_SINGULAR = 1e12
# An exact solution's gap, over the game's range, is only rounding, which grows with the game.
_GAP_FOR_AN_ENTRY = 1e-15
_WIDEST_GAP = 1e-10


class Expansion(NamedTuple):
    """A solved game and its curvature.

    `inverse [..., k, k]` is G times `scale`, for the k = min(m, n) `columns` and `rows` of most weight.
    """

    value: Tensor
    row: Tensor
    column: Tensor
    rows: Tensor
    columns: Tensor
    inverse: Tensor
    scale: Tensor

    def at(self, games: Tensor) -> Tensor:
        """Return the values `[...]` of the `games` that were expanded, with derivatives of every order."""
        change = games - games.detach()
        by_row = (change * self.column[..., None, :]).sum(-1)
        by_column = (change * self.row[..., :, None]).sum(-2)
        size = self.rows.shape[-1]
        cells = self.rows[..., :, None] * games.shape[-1] + self.columns[..., None, :]
        inner = _gathered(change.flatten(-2), cells.flatten(-2)).view_as(self.inverse)
        scale = self.scale[..., None, None]
        identity = torch.eye(size, dtype=games.dtype, device=games.device)
        response = self.inverse @ inverse_of(identity + inner / scale @ self.inverse)
        bend = (
            _gathered(by_column, self.columns)[..., None, :]
            @ response
            @ (_gathered(by_row, self.rows)[..., None] / scale)
        )
        return self.value + (by_row * self.row).sum(-1) - bend[..., 0, 0]


def _gathered(values: Tensor, indices: Tensor) -> Tensor:
    """Return `values.gather(-1, indices)`, in a form that is not compiled again for each size of `vmap`."""
    if not torch.compiler.is_compiling():
        return values.gather(-1, indices)
    first = indices[..., :1]
    members = torch.arange(first.numel(), device=indices.device).view(first.shape)
    return values.flatten()[members * values.shape[-1] + indices]


def inverse_of(matrices: Tensor) -> Tensor:
    """Invert matrices. Unlike a solve, this has correct derivatives in nested forward modes."""
    return torch.linalg.inv_ex(matrices).inverse


def value_of(games: Tensor, solution: GameSolution, as_lower_bound: bool) -> Tensor:
    """Return the games' values.

    A `as_lower_bound` value is what the column strategy gains against any row, so rounding only lowers it.
    """
    return ordered_sum(games * solution.column[..., None, :]).amin(-1) if as_lower_bound else solution.value


def expand(games: Tensor, as_lower_bound: bool) -> Expansion:
    """Solve float64 `games [..., m, n]` exactly, and expand their values around the solutions."""
    *batch, m, n = games.shape
    try:  # strategies that are only near the optimum may use other rows and columns, and give another curvature
        solution = solve_game(games, tol=min(_GAP_FOR_AN_ENTRY * m * n, _WIDEST_GAP))
    except ArithmeticError as error:
        raise ArithmeticError(
            "a game could not be solved exactly, which second derivatives, torch.func and torch.compile need; "
            "plain autograd still gives its gradient"
        ) from error

    size = min(m, n)
    row_weights, rows = solution.row.topk(size)
    column_weights, columns = solution.column.topk(size)
    inner = games.take_along_dim(rows[..., None], -2).take_along_dim(columns[..., None, :], -1)
    scale = (games.amax((-2, -1)) - games.amin((-2, -1))).clamp(1e-300, 1e300)
    centred = (inner - solution.value[..., None, None]) / scale[..., None, None]

    # Away from a kink both players use as many strategies. Tiny weights count only where they keep it so.
    flat = math.prod(batch), size
    row = row_weights.view(flat)
    column = column_weights.view(flat)
    is_square = (row > _MIN_IN_USE).sum(1, keepdim=True) == (column > _MIN_IN_USE).sum(1, keepdim=True)
    least = torch.where(is_square, _MIN_IN_USE, _SURELY_IN_USE)
    inverse = _bordered_inverse(centred.reshape(*flat, size), row > least, column > least)

    value = value_of(games, solution, as_lower_bound)
    return Expansion(value, solution.row, solution.column, rows, columns, inverse.reshape(inner.shape), scale)


def _bordered_inverse(games: Tensor, rows_in_use: Tensor, columns_in_use: Tensor) -> Tensor:
    """Return G for the strategies in use.

    At a kink the system is singular and there is no second derivative, so the pseudo-inverse stands in.
    """
    count, size, _ = games.shape
    in_use = rows_in_use[:, :, None] & columns_in_use[:, None]
    bordered = games.new_zeros(count, size + 1, size + 1)
    bordered[:, :size, :size] = games * in_use + torch.diag_embed(~rows_in_use & ~columns_in_use)
    bordered[:, :size, size] = -rows_in_use.double()
    bordered[:, size, :size] = columns_in_use
    inverse = inverse_of(bordered)
    singular = ~(inverse.abs().amax((1, 2)) < _SINGULAR)
    if singular.any():
        inverse[singular] = torch.linalg.pinv(bordered[singular], rtol=1 / _SINGULAR)
    return inverse[:, :size, :size] * in_use.mT

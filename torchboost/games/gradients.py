"""Games as differentiable layers."""

import functools
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..runtime.inputs import ArrayLike, as_float64, member, require_number
from .solve import solve_game


def game_value(A: ArrayLike) -> Tensor:
    """The value `[...]` of the games `A [..., m, n]`, in their dtype, with a gradient.

    The gradient is the outer product of the optimal strategies. Where those are not unique, it is one
    of the value's subgradients.

    >>> A = torch.tensor([[0, 1], [0.25, 0]], requires_grad=True)
    >>> torch.autograd.grad(game_value(A), A)[0]
    tensor([[0.1600, 0.0400],
            [0.6400, 0.1600]])
    """
    return _Value.apply(_as_games(A))


class _Value(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, games: Tensor) -> Tensor:
        solution = solve_game(games)
        context.save_for_backward(solution.row, solution.column)
        return solution.value.to(games.dtype, copy=True)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, gradient: Tensor) -> Tensor:
        row, column = context.saved_tensors
        return (gradient[..., None, None] * row[..., :, None] * column[..., None, :]).to(gradient.dtype)


def smooth_equilibrium(A: ArrayLike, temperature: float) -> tuple[Tensor, Tensor]:
    """The strategies `row [..., m]` and `column [..., n]` when each player also values entropy.

    They solve row = softmax(-A column / temperature) and column = softmax(A' row / temperature), which
    makes them unique and differentiable. `temperature` is in the units of `A`. cvxpylayers finds
    them on the CPU, and Newton's method polishes them. An ArithmeticError names a game that it fails on.

    >>> row, column = smooth_equilibrium([[0, 1], [1, 0]], temperature=0.1)
    >>> row.round(decimals=4)
    tensor([0.5000, 0.5000], dtype=torch.float64)
    """
    games = _as_games(A)
    temperature = require_number(temperature, "temperature", 0)
    solve_game(games, tol=1.0)  # for its checks of the input
    *batch, m, n = games.shape
    if not games.numel():
        return games.sum(-1), games.sum(-2)
    logits = games.reshape(-1, m, n).to("cpu", torch.float64) / temperature
    logits = logits - logits.detach().mean((1, 2), keepdim=True)
    point = _smooth_strategies(logits.detach())
    # At the solution, a Newton step's derivative is the solution's. The layer's own is wrong by orders of
    # magnitude at low temperatures.
    step = _newton_step(logits, point)
    row, column = (point + step).clamp(min=0).split([m, n], 1)
    failed = ~(step.abs().amax(1) <= 1e-8)  # so that NaN fails too
    if failed.any():
        game = np.unravel_index(int(failed.nonzero()[0]), batch)
        raise ArithmeticError(f"the smooth equilibrium{member(game)} was not found; raise the temperature")
    return row.reshape(*batch, m).to(games), column.reshape(*batch, n).to(games)


def _smooth_strategies(logits: Tensor) -> Tensor:
    """Both strategies end to end, `[B, m + n]`."""
    # Each has a program of its own: the softmax of the other would magnify the solver's error.
    point = torch.cat([_smooth_row(logits), _smooth_row(-logits.mT)], 1)
    for _ in range(5):  # the cone solver stops at about 1e-7
        point = point + _newton_step(logits, point)
    return point


def _smooth_row(logits: Tensor) -> Tensor:
    settings = {"solve_method": "Clarabel", "tol_gap_abs": 1e-12, "tol_gap_rel": 1e-12, "tol_feas": 1e-12}
    return _layer(*logits.shape[1:])(logits, solver_args=settings)[0]


def _newton_step(logits: Tensor, point: Tensor) -> Tensor:
    """A step toward the solution of the softmax equations, from both strategies end to end."""
    count, m, n = logits.shape
    coupling = logits.new_zeros(count, m + n, m + n)
    coupling[:, :m, m:] = -logits
    coupling[:, m:, :m] = logits.mT
    row_payoffs, column_payoffs = (coupling @ point[..., None]).split([m, n], 1)
    reply = torch.cat([row_payoffs.softmax(1), column_payoffs.softmax(1)], 1)  # [B, m + n, 1]
    residual = reply[..., 0] - point

    is_row = torch.arange(m + n) < m
    same_player = is_row == is_row[:, None]
    softmax_slope = torch.diag_embed(reply[..., 0]) - reply * reply.mT * same_player
    jacobian = torch.eye(m + n) - softmax_slope @ coupling
    return torch.linalg.solve_ex(jacobian.detach(), residual).result


@functools.lru_cache(maxsize=32)
def _layer(m: int, n: int) -> Any:
    import cvxpy as cp
    from cvxpylayers.torch import CvxpyLayer

    logits = cp.Parameter((m, n))
    row = cp.Variable(m)
    smooth_worst_case = cp.log_sum_exp(row @ logits)
    entropy = cp.sum(cp.entr(row))
    problem = cp.Problem(cp.Minimize(smooth_worst_case - entropy), [cp.sum(row) == 1])
    return CvxpyLayer(problem, parameters=[logits], variables=[row])


def _as_games(A: ArrayLike) -> Tensor:
    if isinstance(A, Tensor) and A.is_floating_point():
        return A
    games = as_float64(A, "A")
    return games.float() if getattr(A, "dtype", None) == np.float32 else games

"""Smooth equilibria as cone programs, by cvxpylayers: slow, and for the games that our own solver misses."""

import functools
from typing import Any

from torch import Tensor

_SETTINGS = {"solve_method": "Clarabel", "tol_gap_abs": 1e-12, "tol_gap_rel": 1e-12, "tol_feas": 1e-12}


def strategies(logits: Tensor) -> tuple[Tensor, Tensor]:
    """For games `[B, m, n]` on the CPU at the temperature 1, to about 1e-7.

    Each player has a program of its own, since the softmax of the other would magnify the solver's error.
    """
    return _row(logits), _row(-logits.mT)


def _row(logits: Tensor) -> Tensor:
    return _layer(*logits.shape[1:])(logits, solver_args=dict(_SETTINGS))[0]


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

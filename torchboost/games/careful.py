"""Slow, sure solvers for one game in [0, 1] that the fast ones missed. Both return unnormalised weights."""

import numpy as np
import torch
from torch import Tensor


def in_integers(game: Tensor) -> tuple[Tensor, Tensor]:
    """The simplex method with no rounding at all: fraction-free pivots on Python's integers."""
    m, n = game.shape
    tableau = np.ones((m + 1, n + 1), dtype=object)  # laid out as in the simplex kernel
    tableau[:m, :n] = ((game * 2**60).long() + 2**60).tolist()
    tableau[:m, n] = -1
    tableau[m, n] = 0
    nonbasic = list(range(m))
    basic = list(range(m, m + n))
    divisor = 1
    pivots = 0
    while improving := [i for i in range(m) if tableau[i, n] < 0]:
        pivots += 1  # Dantzig's rule is the quicker, and Bland's cannot cycle
        entering = min(improving, key=lambda i: tableau[i, n] if pivots <= 2 * (m + n) else nonbasic[i])
        step = tableau[entering].copy()
        values = tableau[m]
        leaving, *others = sorted((j for j in range(n) if step[j] > 0), key=basic.__getitem__)
        for j in others:
            if values[j] * step[leaving] < values[leaving] * step[j]:
                leaving = j
        factors = tableau[:, leaving].copy()
        pivot = step[leaving]
        tableau = (tableau * pivot - np.outer(factors, step)) // divisor
        tableau[:, leaving] = factors
        tableau[entering] = -step
        tableau[entering, leaving] = divisor
        divisor = pivot
        nonbasic[entering], basic[leaving] = basic[leaving], nonbasic[entering]
    weights = np.zeros((2, m + n))
    weights[0, basic] = tableau[m, :n] / divisor
    weights[1, nonbasic] = tableau[:m, n] / divisor
    return game.new_tensor(weights[0, :m]), game.new_tensor(weights[1, m:])


def by_highs(game: Tensor) -> tuple[Tensor, Tensor]:
    from scipy.optimize import linprog

    m, n = game.shape
    tight = {"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10}
    solution = linprog(-np.ones(m), (game + 1).T.cpu().numpy(), np.ones(n), options=tight)
    if not solution.success:  # the caller sees the gap, and reports it
        return torch.ones_like(game[:, 0]), torch.ones_like(game[0])
    return game.new_tensor(solution.x), game.new_tensor(-solution.ineqlin.marginals)

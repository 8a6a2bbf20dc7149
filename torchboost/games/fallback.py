"""Slow, reliable solvers for one game in [0, 1] that the fast ones missed. Both return unnormalised weights."""

import numpy as np
import torch
from torch import Tensor


def in_integers(game: Tensor) -> tuple[Tensor, Tensor]:
    """Solve a game by the simplex method with no rounding: fraction-free pivots on Python's integers.

    As in the simplex kernel, the tableau has a row for each nonbasic variable and a column for each basic one.
    Its last row holds their values, and its last column the reduced costs. Every entry is over one `divisor`.
    """
    m, n = game.shape
    tableau = np.ones((m + 1, n + 1), dtype=object)
    tableau[:m, :n] = ((game * 2**60).long() + 2**60).tolist()  # in [1, 2], so that the value is positive
    tableau[:m, n] = -1
    tableau[m, n] = 0
    nonbasic = list(range(m))
    basic = list(range(m, m + n))
    divisor = 1
    pivots = 0
    while improving := [i for i in range(m) if tableau[i, n] < 0]:
        if pivots < 2 * (m + n):  # Dantzig's rule is the quicker
            entering = min(improving, key=tableau[:, n].__getitem__)
        else:  # and Bland's cannot cycle
            entering = min(improving, key=nonbasic.__getitem__)

        # The ratio test. Ties go to the lowest variable, as Bland's rule needs.
        row = tableau[entering]
        leaving, *others = sorted((j for j in range(n) if row[j] > 0), key=basic.__getitem__)
        for j in others:
            if tableau[m, j] * row[leaving] < tableau[m, leaving] * row[j]:
                leaving = j

        column = tableau[:, leaving]
        tableau = (tableau * row[leaving] - np.outer(column, row)) // divisor  # which leaves no remainder
        tableau[:, leaving] = column
        tableau[entering] = -row
        tableau[entering, leaving] = divisor
        divisor = row[leaving]
        nonbasic[entering], basic[leaving] = basic[leaving], nonbasic[entering]
        pivots += 1

    # The first m variables are the row player's weights. The duals of the others are the column player's.
    values = np.zeros(m + n)
    values[basic] = tableau[m, :n] / divisor
    duals = np.zeros(m + n)
    duals[nonbasic] = tableau[:m, n] / divisor
    return game.new_tensor(values[:m]), game.new_tensor(duals[m:])


def by_highs(game: Tensor) -> tuple[Tensor, Tensor]:
    """Solve a game that is too large for integers as a linear program, with HiGHS."""
    from scipy.optimize import linprog

    m, n = game.shape
    tight = {"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10}
    shifted = (game + 1).cpu().numpy()
    solution = linprog(-np.ones(m), A_ub=shifted.T, b_ub=np.ones(n), options=tight)
    if not solution.success:  # the caller sees the gap, and reports it
        return torch.ones_like(game[:, 0]), torch.ones_like(game[0])
    return game.new_tensor(solution.x), game.new_tensor(-solution.ineqlin.marginals)

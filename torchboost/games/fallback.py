"""Slow, sure solvers for one game in [0, 1] that the fast ones missed. Both return unnormalised weights."""

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor


def in_integers(game: Tensor) -> tuple[Tensor, Tensor]:
    """The simplex method with no rounding at all: fraction-free pivots on Python's integers.

    As in the simplex kernel, the tableau has a row for each nonbasic variable and a column for each basic one.
    Its last row holds their values, and its last column the prices. Every entry is over one common `divisor`.
    """
    m, n = game.shape
    tableau = np.ones((m + 1, n + 1), dtype=object)
    tableau[:m, :n] = (
        (game * 2**60).long() + 2**60
    ).tolist()  # shifted into [1, 2], so that its value is positive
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
        leaving = _first_to_reach_zero(tableau[m], tableau[entering], basic)
        pivot = tableau[entering, leaving]
        tableau = _pivoted(tableau, entering, leaving, divisor)
        divisor = pivot
        nonbasic[entering], basic[leaving] = basic[leaving], nonbasic[entering]
        pivots += 1

    # The first m variables are the row player's weights. The prices of the others are the column player's.
    values = np.zeros(m + n)
    values[basic] = tableau[m, :n] / divisor
    prices = np.zeros(m + n)
    prices[nonbasic] = tableau[:m, n] / divisor
    return game.new_tensor(values[:m]), game.new_tensor(prices[m:])


def _first_to_reach_zero(values: ndarray, rates: ndarray, basic: list[int]) -> int:
    """The ratio test: the column of least value over rate. Ties go to the lowest variable, as Bland's rule needs."""
    falling = [j for j in range(len(basic)) if rates[j] > 0]
    first, *others = sorted(falling, key=basic.__getitem__)
    for j in others:
        if values[j] * rates[first] < values[first] * rates[j]:
            first = j
    return first


def _pivoted(tableau: ndarray, entering: int, leaving: int, divisor: int) -> ndarray:
    """The tableau with the two variables exchanged, over the pivot as its new divisor."""
    row = tableau[entering]
    column = tableau[:, leaving]
    result = (tableau * row[leaving] - np.outer(column, row)) // divisor  # which leaves no remainder
    result[:, leaving] = column
    result[entering] = -row
    result[entering, leaving] = divisor
    return result


def by_highs(game: Tensor) -> tuple[Tensor, Tensor]:
    """The same linear program in floating point, for a game too large for integers."""
    from scipy.optimize import linprog

    m, n = game.shape
    tight = {"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10}
    shifted = (game + 1).cpu().numpy()
    solution = linprog(-np.ones(m), A_ub=shifted.T, b_ub=np.ones(n), options=tight)
    if not solution.success:  # the caller sees the gap, and reports it
        return torch.ones_like(game[:, 0]), torch.ones_like(game[0])
    return game.new_tensor(solution.x), game.new_tensor(-solution.ineqlin.marginals)

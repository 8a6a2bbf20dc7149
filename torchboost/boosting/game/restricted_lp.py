"""The boosting game on a few hypotheses and points, kept in HiGHS so that each solve starts from the last."""

from typing import NamedTuple

import highspy
import numpy as np
from numpy import ndarray

_INFINITY = highspy.kHighsInf
_PRIMAL_SIMPLEX = 4
_DUAL_SIMPLEX = 1
_MOST_FAILURES = 3
_OPTIONS = {
    "output_flag": False,
    "presolve": "off",
    "simplex_scale_strategy": 0,
    "simplex_dual_edge_weight_strategy": 1,
    "primal_feasibility_tolerance": 1e-9,
    "dual_feasibility_tolerance": 1e-9,
}


class Solution(NamedTuple):
    value: float
    mixture: ndarray  # of the hypotheses
    duals: ndarray  # of the points


class RestrictedGame:
    """Minimise t + cap * (sum of excesses), where each point's loss under the mixture is at most t + its excess.

    Row 0 makes the mixture add up to 1, and column 0 is t. Without a cap there are no excesses.
    """

    def __init__(self, cap: float | None) -> None:
        self._cap = cap
        self._highs = highspy.Highs()
        for name, value in _OPTIONS.items():
            self._highs.setOptionValue(name, value)
        self._highs.addCol(1, 0, _INFINITY, 0, [], [])
        self._highs.addRow(1, 1, 0, [], [])
        self._columns = np.empty(0, np.int32)  # where the hypotheses are among the columns
        self._strategy = _DUAL_SIMPLEX
        self._failures = 0

    @property
    def is_failing(self) -> bool:
        """Whether HiGHS has ended without an optimum so often that more solves would be wasted."""
        return self._failures >= _MOST_FAILURES

    def add_hypotheses(self, losses: ndarray) -> None:
        """Add columns `losses [new, points]`. The last basis stays feasible, which suits the primal method."""
        count, points = losses.shape
        first = self._highs.getNumCol()
        entries = _sparse(np.hstack([np.ones((count, 1)), losses]), np.arange(points + 1))
        self._highs.addCols(count, np.zeros(count), np.zeros(count), np.full(count, _INFINITY), *entries)
        self._columns = np.append(self._columns, np.arange(first, first + count, dtype=np.int32))
        self._strategy = _PRIMAL_SIMPLEX

    def add_points(self, losses: ndarray) -> None:
        """Add rows `losses [new, hypotheses]`. The last duals stay feasible, which suits the dual method."""
        count = len(losses)
        first = self._highs.getNumRow()
        entries = _sparse(np.hstack([-np.ones((count, 1)), losses]), np.append(0, self._columns))
        self._highs.addRows(count, np.full(count, -_INFINITY), np.zeros(count), *entries)
        if self._cap is not None:  # each point's excess has one entry, in the point's own row
            starts = np.arange(count, dtype=np.int32)
            bounds = np.zeros(count), np.full(count, _INFINITY)
            self._highs.addCols(
                count, np.full(count, self._cap), *bounds, count, starts, first + starts, -np.ones(count)
            )
        self._strategy = _DUAL_SIMPLEX

    def solve(self) -> Solution:
        self._run(self._strategy)
        if not self._is_optimal():
            self._highs.clearSolver()  # a basis that has gone bad
            self._run(_DUAL_SIMPLEX)
        if not self._is_optimal():
            self._failures += 1
        solution = self._highs.getSolution()
        if solution.value_valid and solution.dual_valid:
            mixture = np.array(solution.col_value)[self._columns].clip(min=0)
            if mixture.any():
                return Solution(self._highs.getObjectiveValue(), mixture, -np.array(solution.row_dual)[1:])
        raise ArithmeticError(
            "HiGHS could not solve the game; the costs may span too many orders of magnitude for method='lp'"
        )

    def _is_optimal(self) -> bool:
        return self._highs.getModelStatus() == highspy.HighsModelStatus.kOptimal

    def _run(self, strategy: int) -> None:
        self._highs.setOptionValue("simplex_strategy", strategy)
        size = self._highs.getNumRow() + self._highs.getNumCol()
        self._highs.setOptionValue("simplex_iteration_limit", 100 * size)  # extreme costs can make it cycle
        self._highs.run()


def _sparse(matrix: ndarray, indices: ndarray) -> tuple[int, ndarray, ndarray, ndarray]:
    """Return a matrix as HiGHS takes it: its number of entries, each line's start, and the indices and values."""
    line, column = matrix.nonzero()
    starts = np.searchsorted(line, np.arange(len(matrix))).astype(np.int32)
    return len(line), starts, indices[column].astype(np.int32), matrix[line, column]

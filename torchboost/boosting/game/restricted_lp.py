"""The boosting game on a few hypotheses and points, kept in HiGHS so that each solve starts from the last."""

import highspy
import numpy as np
from numpy import ndarray

_INFINITY = highspy.kHighsInf
_PRIMAL, _DUAL = 4, 1  # HiGHS's simplex strategies


class RestrictedGame:
    """Minimise t + cap * (sum of excesses), where each point's loss under the mixture is at most t + its excess.

    Row 0 makes the mixture add up to 1, and column 0 is t. Without a cap there are no excesses.
    """

    def __init__(self, cap: float | None) -> None:
        self._cap, self._highs = cap, highspy.Highs()
        settings = {
            "output_flag": False,
            "presolve": "off",
            "simplex_scale_strategy": 0,
            "simplex_dual_edge_weight_strategy": 1,
        }
        for name, value in (
            settings | {"primal_feasibility_tolerance": 1e-9, "dual_feasibility_tolerance": 1e-9}
        ).items():
            self._highs.setOptionValue(name, value)
        self._highs.addCol(1, 0, _INFINITY, 0, [], [])
        self._highs.addRow(1, 1, 0, [], [])
        self._columns = np.empty(0, np.int32)  # where the hypotheses are among the columns
        self._strategy = _DUAL

    def add_hypotheses(self, losses: ndarray) -> None:
        """`losses [new hypotheses, points so far]`. The last basis stays feasible, which suits the primal method."""
        count, first = len(losses), self._highs.getNumCol()
        entries = _sparse(np.hstack([np.ones((count, 1)), losses]), np.arange(losses.shape[1] + 1))
        self._highs.addCols(count, np.zeros(count), np.zeros(count), np.full(count, _INFINITY), *entries)
        self._columns = np.append(self._columns, np.arange(first, first + count, dtype=np.int32))
        self._strategy = _PRIMAL

    def add_points(self, losses: ndarray) -> None:
        """`losses [new points, hypotheses so far]`. The last prices stay feasible, which suits the dual method."""
        count, first = len(losses), self._highs.getNumRow()
        entries = _sparse(np.hstack([-np.ones((count, 1)), losses]), np.append(0, self._columns))
        self._highs.addRows(count, np.full(count, -_INFINITY), np.zeros(count), *entries)
        if self._cap is not None:
            own = np.arange(count, dtype=np.int32)
            bounds = np.zeros(count), np.full(count, _INFINITY)
            self._highs.addCols(
                count, np.full(count, self._cap), *bounds, count, own, own + first, -np.ones(count)
            )
        self._strategy = _DUAL

    def solve(self) -> tuple[float, ndarray, ndarray]:
        """The value, the mixture of the hypotheses, and the weights of the points."""
        self._highs.setOptionValue("simplex_strategy", self._strategy)
        self._highs.run()
        if self._highs.getModelStatus() != highspy.HighsModelStatus.kOptimal:
            self._highs.clearSolver()  # a basis that has gone bad
            self._highs.setOptionValue("simplex_strategy", _DUAL)
            self._highs.run()
        solution = self._highs.getSolution()
        if not (
            solution.value_valid
            and solution.dual_valid
            and np.array(solution.col_value)[self._columns].max() > 0
        ):
            raise ArithmeticError(
                "HiGHS could not solve the game; the costs may span too many orders of magnitude for method='lp'"
            )
        mixture, weights = np.array(solution.col_value)[self._columns], -np.array(solution.row_dual)[1:]
        return self._highs.getObjectiveValue(), mixture.clip(min=0), weights.clip(min=0)


def _sparse(matrix: ndarray, places: ndarray) -> tuple[int, ndarray, ndarray, ndarray]:
    line, place = matrix.nonzero()
    starts = np.searchsorted(line, np.arange(len(matrix))).astype(np.int32)
    return len(line), starts, places[place].astype(np.int32), matrix[line, place]

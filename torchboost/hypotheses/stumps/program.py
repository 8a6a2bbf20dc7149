"""The exact game on stumps and two labels, as one sparse linear program.

A vote's share for the label 1 is a base plus a height for each feature's bin, so a row of the table touches
only D + 1 variables, however many stumps there are. Other constraints tie the heights to the stumps' weights.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import highspy
import numpy as np
from numpy import ndarray
from scipy import sparse


class Unsolved(Exception):
    """HiGHS was cancelled, or could not reach the optimum."""


class _Columns(NamedTuple):
    """The program's variables, or their coefficients in some rows."""

    constants: Any  # the weights of the two constants,
    rising: Any  # of each cut's stump that says 1 on the right,
    falling: Any  # and of its stump that says 1 on the left
    heights: Any  # of every bin that holds a row
    base: Any
    level: Any  # that no row's score is above,
    excesses: Any  # except by these, if there is slack


def solve(
    bins: ndarray,
    cuts: ndarray,
    rows_in_bin: ndarray,
    labels: ndarray,
    *,
    costs: list[list[float]],
    slack: float,
    cancelled: Callable[[], bool],
) -> tuple[ndarray, ndarray]:
    """Return the weights of the constants, the rising stumps and the falling ones, and the points' dual values.

    It minimises the level, plus the excesses over the number of rows given up, in units of the threshold.
    """
    occupied = rows_in_bin > 0
    cell_of = occupied.cumsum().reshape(occupied.shape) - 1
    features, points = bins.shape
    given_up = slack * points
    excesses = points if given_up > 1 else 0

    # A negative row scores fp * share, and a positive row fn * (1 - share).
    (_, miss), (alarm, _) = costs
    positive = labels > 0
    slopes = np.where(positive, -miss, alarm)
    cells = np.take_along_axis(cell_of, bins, 1).T.ravel()
    scores = _Columns(
        constants=None,
        rising=None,
        falling=None,
        heights=sparse.csr_array(
            (slopes.repeat(features), cells, features * np.arange(points + 1)), (points, occupied.sum())
        ),
        base=slopes[:, None],
        level=-np.ones((points, 1)),
        excesses=-sparse.eye_array(points).tocsc()[:, :excesses],
    )
    differences, steps = _steps(cuts, occupied, cell_of)
    ones = np.ones((1, len(cuts)))
    heights = _Columns(None, -steps, steps, differences, None, None, None)
    base = _Columns([[0, -1]], None, -ones, None, [[1]], None, None)
    whole_vote = _Columns([[1, 1]], ones, ones, None, None, None, None)
    blocks = [scores, heights, base, whole_vote]
    matrix = sparse.block_array(
        [[None if part is None else sparse.coo_array(part) for part in block] for block in blocks],
        format="csc",
    )

    weights = 2 + 2 * len(cuts)
    free = occupied.sum() + 2  # the heights, the base and the level
    equalities = np.append(np.zeros(occupied.sum() + 1), 1)
    program = highspy.HighsLp()
    program.num_row_, program.num_col_ = matrix.shape
    program.col_cost_ = np.concatenate(
        [np.zeros(weights + free - 1), [1], np.ones(excesses) / max(given_up, 1)]
    )
    program.col_lower_ = np.concatenate([np.zeros(weights), np.full(free, -np.inf), np.zeros(excesses)])
    program.col_upper_ = np.full(matrix.shape[1], np.inf)
    program.row_lower_ = np.append(np.full(points, -np.inf), equalities)
    program.row_upper_ = np.append(np.where(positive, -miss, 0), equalities)
    program.a_matrix_.start_ = matrix.indptr
    program.a_matrix_.index_ = matrix.indices
    program.a_matrix_.value_ = matrix.data
    variables, duals = _solve(program, cancelled)
    return variables[:weights], duals[:points]


def _steps(cuts: ndarray, occupied: ndarray, cell_of: ndarray) -> tuple[Any, Any]:
    """Return matrices for which `differences @ heights = steps @ (rising - falling)`, with a row for each cell.

    A bin of numbers rises from the one before it by the cuts between the two. The first such bin rises from
    0, and so does the bin of missing values, by the cuts that send it right.
    """
    feature, bin = occupied.nonzero()
    count = len(bin)
    follows = (feature[1:] == feature[:-1]) & (bin[:-1] > 0)
    differences = sparse.eye_array(count) - sparse.diags_array(
        follows * 1.0, offsets=-1, shape=(count, count)
    )

    cut_feature, threshold, missing_right = cuts.T
    after = cell_of[cut_feature, threshold] + 1
    # A constant table has a cut with nothing after it.
    is_real = (feature[after.clip(max=count - 1)] == cut_feature) & (after < count)
    moves_missing = (missing_right > 0) & occupied[cut_feature, 0]
    rows = np.append(after[is_real], cell_of[cut_feature, 0][moves_missing])
    columns = np.append(np.flatnonzero(is_real), np.flatnonzero(moves_missing))
    return differences, sparse.coo_array((np.ones(len(rows)), (rows, columns)), (count, len(cuts)))


def _solve(program: highspy.HighsLp, cancelled: Callable[[], bool]) -> tuple[ndarray, ndarray]:
    """Return the variables and the rows' duals, by interior point and a crossover to a vertex."""

    def poll(event: Any) -> None:
        event.data_in.user_interrupt = cancelled()

    highs = highspy.Highs()
    highs.setOptionValue("output_flag", False)
    highs.setOptionValue("solver", "ipm")
    # Costs that span many orders of magnitude can keep either method going for ever.
    highs.setOptionValue("ipm_iteration_limit", 200)
    highs.setOptionValue("simplex_iteration_limit", 10 * (program.num_row_ + program.num_col_))
    highs.setOptionValue("primal_feasibility_tolerance", 1e-9)
    highs.setOptionValue("dual_feasibility_tolerance", 1e-9)
    highs.cbIpmInterrupt.subscribe(poll)
    highs.cbSimplexInterrupt.subscribe(poll)
    highs.passModel(program)
    highs.run()
    if highs.getModelStatus() != highspy.HighsModelStatus.kOptimal:
        raise Unsolved
    solution = highs.getSolution()
    return np.array(solution.col_value), -np.array(solution.row_dual)

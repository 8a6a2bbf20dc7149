"""The exact boosting game against its whole linear program in HiGHS."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from numpy import ndarray
from scipy import optimize, sparse

import torchboost as tb

from . import data, peers
from .measure import Bench, Work, require
from .peers import installed
from .results import Result


def pool_program(bench: Bench) -> Iterator[Result]:
    if not installed("highspy"):
        yield Result.skipped("exact p*", "highspy is not installed")
        return
    X, y = data.cancer()
    count = bench.sizes["rules"] // 10
    labels = np.concatenate(list(data.rules(10 * count, X)))
    small = partial(tb.boost, data.pool_of([labels[:count]], bench.device), y, method="lp")
    large = partial(tb.boost, data.pool_of([labels], bench.device), y, method="lp")
    mistakes = labels[:count] != y
    value = float(small().upper)

    def solve_whole(solver: str) -> None:
        require(abs(_whole_program(mistakes, solver) - value) <= 1e-6, "the value is the whole program's")

    others = {f"whole LP, {solver}": partial(solve_whole, solver) for solver in ("simplex", "ipm")}
    result = bench.long_race(f"exact p*, {count:,} rules x {len(y)} points", {"torchboost": small, **others})
    yield result.against(*others, target=15)

    result = bench.race(
        "exact p*, ten times the rules", {f"{10 * count:,} rules": large, f"{count:,} rules": small}
    )
    ratio = result.slower_than(f"{count:,} rules")
    result.figures["times as long"] = ratio
    yield result.aim("under 3x", ratio < 3)


def _whole_program(mistakes: ndarray, solver: str) -> float:
    """Minimise t over mixtures, with the mistakes as a sparse matrix."""
    hypotheses, points = mistakes.shape
    at_most_t = [sparse.csc_array(mistakes.T.astype(float)), -np.ones((points, 1))]
    sums_to_one = [np.ones((1, hypotheses)), None]
    matrix = sparse.block_array([at_most_t, sums_to_one], format="csc")
    columns = hypotheses + 1
    header = columns, points + 1, matrix.nnz, 1, 1, 0  # the sizes; then: by column, minimise, no offset
    objective = np.append(np.zeros(hypotheses), 1)
    column_bounds = np.zeros(columns), np.full(columns, np.inf)
    row_bounds = np.append(np.full(points, -np.inf), 1), np.append(np.zeros(points), 1)
    entries = matrix.indptr[:-1], matrix.indices, matrix.data
    continuous = np.zeros(columns, np.int32)

    highs = peers.highs()
    highs.setOptionValue("solver", solver)
    highs.passModel(*header, objective, *column_bounds, *row_bounds, *entries, continuous)
    highs.run()
    return highs.getObjectiveValue()


def stump_program(bench: Bench) -> Iterator[Result]:
    """The exact game on a noisy table, against one sparse program that is handed to HiGHS."""
    if not installed("highspy"):
        yield Result.skipped("the exact game on stumps", "highspy is not installed")
        return
    X, y = data.table(bench.sizes["lp_rows"], 18)
    ranks = X.argsort(0).argsort(0)
    bins = ranks * 16 // len(X)
    ours = partial(tb.boost, data.stumps_of(bins, bench.device), y, method="lp")
    value = float(ours().upper)

    def solve_whole() -> None:
        require(abs(_step_function_program(bins, y) - value) <= 1e-6, "the value is the sparse program's")

    contenders: dict[str, Work] = {"torchboost": ours, "one sparse LP, ipm": solve_whole}
    name = f"the exact game on stumps, {len(X):,} noisy rows x 18 columns of 16 bins"
    yield bench.long_race(name, contenders).against("one sparse LP, ipm", target=0.5)


def _step_function_program(bins: ndarray, y: ndarray) -> float:
    """The game's value, from the largest margin of any sum of step functions whose stumps weigh 1 in all.

    The variables are the functions' values in each bin, the stumps' positive and negative weights, and the margin.
    """
    points, features = bins.shape
    width = bins.max() + 1
    cells = features * width
    signs = (2.0 * y - 1).repeat(features)
    places = (bins + width * np.arange(features)).ravel()
    signed = sparse.csr_array((signs, places, features * np.arange(points + 1)), (points, cells))
    # A cut's stump has half of its step as weight, and the constant has the mean of each feature's two ends.
    steps = sparse.kron(sparse.eye_array(features), np.diff(np.eye(width), axis=0) / 2)
    ends = np.tile(np.eye(width)[[0, -1]].mean(0), features)
    weights = sparse.vstack([steps, sparse.coo_array(ends[None])])
    stumps = weights.shape[0]
    identity = sparse.eye_array(stumps)
    ones = sparse.coo_array(np.ones((1, stumps)))
    margins = [-signed, None, None, sparse.coo_array(np.ones((points, 1)))]
    total_weight = [None, ones, ones, None]
    weights_by_sign = [weights, -identity, identity, None]
    matrix = sparse.block_array([margins, total_weight, weights_by_sign], format="csr")
    free = (None, None)
    found = optimize.linprog(
        np.append(np.zeros(matrix.shape[1] - 1), -1),
        A_ub=matrix[: points + 1],
        b_ub=np.append(np.zeros(points), 1),
        A_eq=matrix[points + 1 :],
        b_eq=np.zeros(stumps),
        bounds=[free] * cells + [(0, None)] * (2 * stumps) + [free],
        method="highs-ipm",
    )
    return (1 + found.fun) / 2

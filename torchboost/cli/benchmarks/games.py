"""Small games against a loop over HiGHS, and the exact boosting game against its whole linear program."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from numpy import ndarray

import torchboost as tb

from . import data
from .machine import threads
from .measure import Bench, Result, Work, installed, require


def small(bench: Bench) -> Iterator[Result]:
    """On one thread, since that is all that a loop over HiGHS uses."""
    generator = torch.Generator().manual_seed(0)
    highspy = installed("highspy")
    for labels, share, target in (3, 1, 150), (10, 1, 40), (32, 50, 10):
        count = max(50, bench.sizes["games"] // share)
        games = torch.rand(count, labels, labels, generator=generator, dtype=torch.float64)
        placed = games.to(bench.device)
        few = games[:200].numpy()
        solution = tb.solve_game(placed)
        require(solution.gap.max() < 1e-8, "the gaps are closed")
        require(
            not highspy or np.allclose(solution.value[:200].cpu(), _highs_values(few), rtol=0, atol=1e-7),
            "the values are HiGHS's",
        )
        layer = _layer(games[:32])
        contenders: dict[str, Any] = {
            "torchboost": (lambda placed=placed: tb.solve_game(placed), count),
            "highspy loop": highspy and (lambda few=few: _highs_values(few), len(few)),
            "cvxpylayers": layer and (layer, 32),
        }
        with threads(1):
            result = bench.race(f"one of {count:,} games of {labels} x {labels}", contenders)
        result.figures["games a second"] = 1 / result.seconds
        result.against("highspy loop", target=None if bench.on_gpu else target)
        if labels == 10 and (peak := result.timings["torchboost"].peak_bytes) is not None:  # type: ignore[union-attr]
            result.figures["MB beyond input and output"] = max(0, peak - count * 8 * 22) / 1e6
        yield (
            result.aim("20M a second", result.seconds <= 1 / 20e6)
            if bench.on_gpu and labels == 10
            else result
        )
    size = bench.sizes["ladder_labels"]
    costs = (torch.rand(size, size, generator=generator, dtype=torch.float64) * (1 - torch.eye(size))).to(
        bench.device
    )
    require(
        torch.isclose(tb.thresholds(costs).levels[-1], tb.solve_game(costs).value),
        "the ladder ends at the value",
    )
    yield bench.race(f"the whole ladder, {size} labels", {"torchboost": lambda: tb.thresholds(costs)})


def _highs_values(games: ndarray) -> ndarray:
    """One solver object for all the games, with no presolve: the fastest way found."""
    highspy = installed("highspy")
    _, m, n = games.shape
    highs = highspy.Highs()
    values = []
    for option in {"output_flag": False, "presolve": "off"}.items():
        highs.setOptionValue(*option)
    bounds = -np.ones(m), np.zeros(m), np.full(m, np.inf), np.full(n, -np.inf), np.ones(n)
    starts = np.arange(m, dtype=np.int32) * n
    rows = np.tile(np.arange(n, dtype=np.int32), m)
    for game in games:
        highs.passModel(m, n, m * n, 1, 1, 0, *bounds, starts, rows, game.ravel() + 1, np.zeros(m, np.int32))
        highs.run()
        values.append(-1 / highs.getObjectiveValue() - 1)
    return np.array(values)


def _layer(games: torch.Tensor) -> Work | None:
    if not installed("cvxpylayers"):
        return None
    import cvxpy as cp
    from cvxpylayers.torch import CvxpyLayer

    game = cp.Parameter(games.shape[1:])
    row = cp.Variable(games.shape[1])
    value = cp.Variable()
    layer = CvxpyLayer(
        cp.Problem(cp.Minimize(value), [row @ game <= value, cp.sum(row) == 1, row >= 0]), [game], [value]
    )
    return lambda: layer(games, solver_args={"solve_method": "Clarabel", "n_jobs_forward": 1})


def exact(bench: Bench) -> Iterator[Result]:
    if not installed("highspy"):
        yield Result("exact p*", figures={"skipped": "highspy is not installed"})
        return
    X, y = data.cancer()
    count = bench.sizes["rules"] // 10
    labels = np.concatenate(list(data.rules(10 * count, X)))
    small, large = (tb.Pool(torch.from_numpy(labels[:size]).to(bench.device)) for size in (count, 10 * count))
    mistakes = labels[:count] != y
    found = tb.boost(small, y, method="lp")
    values: list[float] = []
    contenders: dict[str, Any] = {"torchboost": lambda: tb.boost(small, y, method="lp")}
    contenders |= {
        f"whole LP, {solver}": lambda solver=solver: values.append(_whole_program(mistakes, solver))
        for solver in ("simplex", "ipm")
    }
    result = bench.race(
        f"exact p*, {count:,} rules x {len(y)} points", contenders, repeats=min(3, bench.repeats), warm=False
    )
    require(np.allclose(values, float(found.upper), rtol=0, atol=1e-6), "the value is the whole program's")
    yield result.against("whole LP, simplex", "whole LP, ipm", target=15)
    pair = {
        f"{pool.shape[0]:,} rules": lambda pool=pool: tb.boost(pool, y, method="lp")
        for pool in (large, small)
    }
    result = bench.race("exact p*, ten times the rules", pair)
    ratio = result.figures["times as long"] = result.slower_than(f"{count:,} rules")
    yield result.aim("under 3x", ratio < 3)


def _whole_program(mistakes: ndarray, solver: str) -> float:
    """Minimise t over mixtures, with the mistakes as a sparse matrix."""
    from scipy import sparse

    highspy = installed("highspy")
    hypotheses, points = mistakes.shape
    matrix = sparse.block_array(
        [
            [sparse.csc_array(mistakes.T.astype(float)), -np.ones((points, 1))],
            [np.ones((1, hypotheses)), None],
        ],
        format="csc",
    )
    highs = highspy.Highs()
    columns = hypotheses + 1
    for option in {"output_flag": False, "presolve": "off", "solver": solver}.items():
        highs.setOptionValue(*option)
    bounds = (
        np.append(np.zeros(hypotheses), 1),
        np.zeros(columns),
        np.full(columns, np.inf),
        np.append(np.full(points, -np.inf), 1),
        np.append(np.zeros(points), 1),
    )
    highs.passModel(
        columns,
        points + 1,
        matrix.nnz,
        1,
        1,
        0,
        *bounds,
        matrix.indptr[:-1],
        matrix.indices,
        matrix.data,
        np.zeros(columns, np.int32),
    )
    highs.run()
    return highs.getObjectiveValue()


def stump_program(bench: Bench) -> Iterator[Result]:
    """The exact game on a noisy table, against one sparse program that is handed to HiGHS."""
    if not installed("highspy"):
        yield Result("the exact game on stumps", figures={"skipped": "highspy is not installed"})
        return
    X, y = data.table(bench.sizes["lp_rows"], 18)
    bins = (X.argsort(0).argsort(0) * 16) // len(X)
    stumps = tb.Stumps(torch.from_numpy(bins).to(bench.device))
    ours: list[float] = []
    theirs: list[float] = []
    contenders: dict[str, Any] = {
        "torchboost": lambda: ours.append(float(tb.boost(stumps, y, method="lp").upper)),
        "one sparse LP, ipm": lambda: theirs.append(_step_function_program(bins, y)),
    }
    name = f"the exact game on stumps, {len(X):,} noisy rows x 18 columns of 16 bins"
    result = bench.race(name, contenders, repeats=min(3, bench.repeats), warm=False)
    require(np.allclose(ours, theirs, rtol=0, atol=1e-6), "the value is the sparse program's")
    yield result.against("one sparse LP, ipm", target=0.5)


def _step_function_program(bins: ndarray, y: ndarray) -> float:
    """The game's value, from the largest margin of any sum of step functions whose stumps weigh 1 in all."""
    from scipy import optimize, sparse

    points, features = bins.shape
    width = bins.max() + 1
    cells = features * width
    signed = sparse.csr_array(
        (
            (2.0 * y - 1).repeat(features),
            (bins + width * np.arange(features)).ravel(),
            features * np.arange(points + 1),
        ),
        (points, cells),
    )
    # A cut's stump has half of its step as weight, and the constant has the mean of each feature's two ends.
    steps = sparse.kron(sparse.eye_array(features), np.diff(np.eye(width), axis=0) / 2)
    ends = np.tile(np.eye(width)[[0, -1]].mean(0), features)
    weights = sparse.vstack([steps, sparse.coo_array(ends[None])])
    identity = sparse.eye_array(weights.shape[0])
    ones = sparse.coo_array(np.ones((1, weights.shape[0])))
    matrix = sparse.block_array(
        [
            [-signed, None, None, sparse.coo_array(np.ones((points, 1)))],
            [None, ones, ones, None],
            [weights, -identity, identity, None],
        ],
        format="csr",
    )
    free = (None, None)
    found = optimize.linprog(
        np.append(np.zeros(matrix.shape[1] - 1), -1),
        A_ub=matrix[: points + 1],
        b_ub=np.append(np.zeros(points), 1),
        A_eq=matrix[points + 1 :],
        b_eq=np.zeros(weights.shape[0]),
        bounds=[free] * cells + [(0, None)] * (2 * weights.shape[0]) + [free],
        method="highs-ipm",
    )
    return (1 + found.fun) / 2

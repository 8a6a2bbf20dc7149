"""`fit_vote` on pools: against liblinear, and how its time grows with the number of voters."""

import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import torch
from numpy import ndarray
from scipy import sparse
from sklearn.linear_model import LogisticRegression

import torchboost as tb

from ..harness import data
from ..harness.measure import Bench, Contenders, require
from ..harness.results import Result, Timing

_LIBLINEAR = "scikit-learn's liblinear"


def run(bench: Bench) -> Iterator[Result]:
    yield _small_pool(bench)
    yield from _large_pool(bench)
    yield from more_voters(bench)


def more_voters(bench: Bench) -> Iterator[Result]:
    """Time votes on two pools of one size, in which two fifths and a fortieth of the hypotheses beat chance."""
    points = 2 * bench.sizes["vote_points"]
    hypotheses = points // 2
    generator = np.random.default_rng(0)
    y = generator.integers(2, size=points)
    votes: dict[str, tb.Vote] = {}

    def fit(name: str, pool: tb.Pool) -> None:
        votes[name] = tb.fit_vote(pool, y)

    contenders = {}
    for name, useful in ("torchboost", hypotheses * 4 // 10), ("with fewer voters", hypotheses // 40):
        accuracies = np.where(np.arange(hypotheses) < useful, 0.5 + 0.6 / useful**0.5, 0.5)
        chunks = (
            y ^ (generator.random((len(some), points)) > some[:, None])
            for some in np.array_split(accuracies, 20)
        )
        contenders[name] = partial(fit, name, data.pool_of(chunks, bench.device))
    contenders["with fewer voters"]()  # loads the kernels
    result = bench.long_race(
        f"a vote of a pool of {hypotheses:,} x {points:,}, choosing its penalty", contenders
    )
    many, few = (len(votes[name].weights) for name in contenders)
    growth = result.slower_than("with fewer voters")
    result.figures |= {"voters": many, "fewer voters": few, "times as long": growth}
    yield result.judge("6 times as long at most, for 4 times the voters", growth <= 6 and many >= 4 * few)


def _small_pool(bench: Bench) -> Result:
    """Time a vote that is so small that the calls from Python take most of it."""
    X, y = data.table(2000, 20)
    pool = _rules_and_negations(150, X, bench.device)
    vote = tb.fit_vote(pool, y)
    contenders: Contenders = {
        "torchboost": partial(tb.fit_vote, pool, y, penalty=float(vote.penalty)),
        _LIBLINEAR: _liblinear(X, y, 150, vote)[0],
    }
    return bench.race(f"a vote of 300 rules x {len(y):,} points", contenders).against(_LIBLINEAR, target=0.8)


def _large_pool(bench: Bench) -> Iterator[Result]:
    rules = bench.sizes["rules"]
    X, y = data.table(bench.sizes["vote_points"], 20)
    pool = _rules_and_negations(rules // 2, X, bench.device)
    name = f"a vote of {rules:,} rules x {len(y):,} points"
    tb.fit_vote(data.pool_of(data.rules(100, X[:200]), bench.device), y[:200])  # loads the kernels

    votes: list[tb.Vote] = []
    ours = {"torchboost": lambda: votes.append(tb.fit_vote(pool, y))}
    searching = bench.race(f"{name}, choosing its penalty", ours, bench.longest_repeats, warm=False)
    vote = votes[0]
    megabytes = _add_size(searching, pool, vote)
    yield searching.judge("under 1 GB", megabytes < 1000)

    result = bench.long_race(name, {"torchboost": partial(tb.fit_vote, pool, y, penalty=float(vote.penalty))})
    _add_size(result, pool, vote)
    result.timings[_LIBLINEAR] = Timing.once(_liblinear(X, y, rules // 2, vote)[1])
    yield result.against(_LIBLINEAR, target=10)


def _rules_and_negations(rules: int, X: ndarray, device: torch.device) -> tb.Pool:
    """Return the pool whose vote is L1 logistic regression on the rules alone."""
    return data.pool_of((half for chunk in data.rules(rules, X) for half in (chunk, ~chunk)), device)


def _add_size(result: Result, pool: tb.Pool, vote: tb.Vote) -> float:
    """Record the voters and the memory, and return the latter in MB."""
    megabytes = (pool.nbytes + (result.ours.peak_bytes or 0)) / 1e6
    result.figures["voters"] = len(vote.weights)
    result.figures["MB with the pool"] = megabytes
    return megabytes


def _liblinear(X: ndarray, y: ndarray, rules: int, vote: tb.Vote) -> tuple[Callable[[], None], float]:
    """Return a fit and its seconds, at the loosest tolerance that comes within 0.1% of the vote's objective."""
    sparser = (chunk ^ (chunk.mean(1, keepdims=True) > 0.5) for chunk in data.rules(rules, X))
    matrix = sparse.vstack([sparse.csr_matrix(chunk) for chunk in sparser]).T.tocsr().astype(np.float32)
    penalty = float(vote.penalty) / 2  # a voter's weight moves the log odds by twice itself

    def fit(model: LogisticRegression) -> None:
        with warnings.catch_warnings(action="ignore"):  # newer releases prefer another name for the penalty
            model.fit(matrix, y)

    for tol in 0.03, 0.01, 3e-3, 1e-3, 3e-4, 1e-4, 1e-5, 1e-6:
        model = LogisticRegression(
            penalty="l1",
            solver="liblinear",
            C=1 / (penalty * len(y)),
            intercept_scaling=100,
            tol=tol,
            max_iter=1000,
            random_state=0,
        )
        started = time.perf_counter()
        fit(model)
        seconds = time.perf_counter() - started
        margins = (2 * y - 1) * model.decision_function(matrix)
        objective = np.logaddexp(0, -margins).mean() + penalty * np.abs(model.coef_).sum()
        require(objective >= float(vote.objective - vote.gap) - 1e-6, "no vote's objective is below the gap")
        if objective <= float(vote.objective) * 1.001:
            return partial(fit, model), seconds
    raise AssertionError("liblinear never reached the vote's objective")

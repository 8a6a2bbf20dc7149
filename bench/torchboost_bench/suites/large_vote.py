"""`fit_vote`: its decisions against stacking's, and its speed on a large pool."""

import time
import warnings
from collections.abc import Iterator
from functools import partial

import numpy as np
from numpy import ndarray
from scipy import sparse, stats
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.naive_bayes import GaussianNB
from sklearn.preprocessing import scale
from sklearn.tree import DecisionTreeClassifier
from threadpoolctl import threadpool_limits

import torchboost as tb

from . import data
from .measure import Bench, require
from .peers import installed
from .quality import BINARY_COSTS, public_table, relative_cost, seeds_of_splits
from .results import Result, Timing


def stacking(bench: Bench) -> Iterator[Result]:
    """Models are fitted on 40% of the rows, combined on 30%, and tested on the rest."""
    every = []
    seeds = seeds_of_splits(bench)
    for name, (X, y) in _binary_tables(bench).items():
        ratios, voters = zip(*(_stack(bench, X, y, seed) for seed in seeds))
        every.extend(ratios)
        figures = {"cost over stacking's": stats.gmean(ratios, None), "voters": float(np.mean(voters))}
        yield Result(f"a vote of {bench.sizes['models']} models on {name}", figures=figures)
    ratio = stats.gmean(every, None)
    result = Result("the vote's cost over stacking's", figures={"geometric mean": ratio})
    yield result.aim("at most 1.02", ratio <= 1.02)


def _stack(bench: Bench, X: ndarray, y: ndarray, seed: int) -> tuple[ndarray, int]:
    """The vote's cost over stacking's at each setting, and its number of voters."""
    first, rest, first_y, rest_y = train_test_split(
        scale(X.astype(float)), y, test_size=0.6, stratify=y, random_state=seed
    )
    with threadpool_limits(1):  # these many small fits are not timed, and threads only slow them
        predictions = _model_predictions(first, first_y, rest, bench.sizes["models"], seed)
        train, test, known, truth = train_test_split(
            predictions.T, rest_y, stratify=rest_y, test_size=0.5, random_state=seed
        )
        grid = {"C": np.logspace(-3, 0, 7)}
        stacker = GridSearchCV(LogisticRegression(max_iter=1000), grid, scoring="neg_log_loss")
        stacker.fit(train, known)
    vote = tb.fit_vote(data.pool_of([train.T], bench.device), known)
    ours = relative_cost(vote.predict_proba(test.T).cpu().numpy(), truth, BINARY_COSTS)
    theirs = relative_cost(stacker.predict_proba(test), truth, BINARY_COSTS)
    return np.divide(ours, theirs), len(vote.weights)


def _binary_tables(bench: Bench) -> dict[str, tuple[ndarray, ndarray]]:
    tables = {"a synthetic table": data.table(bench.sizes["vote_points"], 20)}
    pandas = installed("pandas")
    if bench.data is not None and pandas:
        positive_labels = {"german": [1], "bank": [1], "wine_white": [4, 5, 6], "satimage": [3]}  # by place
        for name, places in positive_labels.items():
            frame, y, _ = public_table(bench.data, name)
            tables[name] = pandas.get_dummies(frame).to_numpy(float), np.isin(y, places).astype(int)
    return tables


def _model_predictions(X: ndarray, y: ndarray, new: ndarray, count: int, seed: int) -> ndarray:
    """Trees, logistic regressions and naive Bayes, each on its own rows and columns and with its own bias."""
    generator = np.random.default_rng(seed)
    predictions = []
    for number in range(count):
        rows = generator.integers(len(X), size=min(len(X), 5000))
        columns = generator.choice(X.shape[1], (X.shape[1] + 1) // 2, replace=False)
        tree = DecisionTreeClassifier(max_depth=int(generator.integers(2, 9)), random_state=number)
        model = [tree, tree, LogisticRegression(max_iter=1000), GaussianNB()][number % 4]
        bias = np.exp(generator.uniform(-1, 2.5))
        model.fit(X[rows][:, columns], y[rows], sample_weight=np.where(y[rows], bias, 1))
        predictions.append(model.predict(new[:, columns]))
    return np.array(predictions, np.uint8)


def more_voters(bench: Bench) -> Iterator[Result]:
    """Two pools of one size, in which a fortieth and two fifths of the hypotheses each know a little."""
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
    yield result.aim("6 times as long at most, for 4 times the voters", growth <= 6 and many >= 4 * few)


def large_pool(bench: Bench) -> Iterator[Result]:
    """Half of the rules are the negations of the others, so the vote is L1 logistic regression on that half."""
    rules = bench.sizes["rules"]
    X, y = data.table(bench.sizes["vote_points"], 20)
    halves = (half for chunk in data.rules(rules // 2, X) for half in (chunk, ~chunk))
    pool = data.pool_of(halves, bench.device)
    name = f"a vote of {rules:,} rules x {len(y):,} points"
    tb.fit_vote(data.pool_of(data.rules(100, X[:200]), bench.device), y[:200])  # loads the kernels

    votes: list[tb.Vote] = []
    ours = {"torchboost": lambda: votes.append(tb.fit_vote(pool, y))}
    searching = bench.race(f"{name}, choosing its penalty", ours, bench.longest_repeats, warm=False)
    vote = votes[0]
    megabytes = _add_size(searching, pool, vote)
    yield searching.aim("under 1 GB", megabytes < 1000)

    result = bench.long_race(name, {"torchboost": partial(tb.fit_vote, pool, y, penalty=float(vote.penalty))})
    _add_size(result, pool, vote)
    result.timings["scikit-learn's liblinear"] = Timing.once(_liblinear_seconds(X, y, rules // 2, vote))
    yield result.against("scikit-learn's liblinear", target=10)


def _add_size(result: Result, pool: tb.Pool, vote: tb.Vote) -> float:
    """Record the voters and the memory, and return the latter in MB."""
    megabytes = (pool.nbytes + (result.ours.peak_bytes or 0)) / 1e6
    result.figures["voters"] = len(vote.weights)
    result.figures["MB with the pool"] = megabytes
    return megabytes


def _liblinear_seconds(X: ndarray, y: ndarray, rules: int, vote: tb.Vote) -> float:
    """The time of one fit, at the loosest tolerance that comes within 0.1% of the vote's objective."""
    sparser = (chunk ^ (chunk.mean(1, keepdims=True) > 0.5) for chunk in data.rules(rules, X))
    matrix = sparse.vstack([sparse.csr_matrix(chunk) for chunk in sparser]).T.tocsr().astype(np.float32)
    penalty = float(vote.penalty) / 2  # a voter's weight moves the log odds by twice itself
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
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # newer releases prefer another name for the penalty
            model.fit(matrix, y)
        seconds = time.perf_counter() - started
        margins = (2 * y - 1) * model.decision_function(matrix)
        objective = np.logaddexp(0, -margins).mean() + penalty * np.abs(model.coef_).sum()
        require(objective >= float(vote.objective - vote.gap) - 1e-6, "no vote's objective is below the gap")
        if objective <= float(vote.objective) * 1.001:
            return seconds
    raise AssertionError("liblinear never reached the vote's objective")

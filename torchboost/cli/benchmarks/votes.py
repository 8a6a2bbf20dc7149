"""`fit_vote`: its decisions against LightGBM's and against stacking, and its speed on a large pool."""

import time
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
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
from .measure import Bench, Result, Timing, installed, require
from .trees import lightgbms, public_table, relative_cost

COSTS = tb.binary_costs(1, [1, 5, 20]).numpy()
_SPLITS = 3


def quality(bench: Bench) -> Iterator[Result]:
    """Held-out cost over the best constant's, on the splits of the classifier's benchmark."""
    lightgbm = installed("lightgbm")
    if bench.data is None or not (installed("pandas") and lightgbm):
        yield Result(
            "a vote's held-out cost", figures={"skipped": "it needs --data FOLDER, pandas and LightGBM"}
        )
        return
    ratios = []
    for name in "german", "bank":
        frame, y, _ = public_table(bench.data, name)
        shares = []
        for seed in range(_SPLITS):
            train, test, known, truth = train_test_split(
                frame, y, test_size=0.3, stratify=y, random_state=seed
            )
            vote = tb.BoostClassifier(algorithm="vote", device=bench.device).fit(train, known)
            regularised, _ = lightgbms(lightgbm, train, known, seed)
            shares.append(
                [relative_cost(model.predict_proba(test), truth, COSTS) for model in (vote, regularised)]
            )
        ratios += [np.divide(ours, theirs) for ours, theirs in shares]
        for matrix, (ours, theirs) in zip(COSTS, np.mean(shares, 0).T):
            figures = {"a vote of stumps": ours, "LightGBM regularised": theirs}
            yield Result(f"{name}, a miss costs {matrix[0, 1]:g}", figures=figures)
    ratio = stats.gmean(ratios, None)
    yield Result("the vote's cost over LightGBM's", figures={"geometric mean": ratio}).aim(
        "at most 1.04", ratio <= 1.04
    )


def stacking(bench: Bench) -> Iterator[Result]:
    """Models are fitted on 40% of the rows, combined on 30%, and tested on the rest."""
    ratios = []
    for name, (X, y) in _binary_tables(bench).items():
        splits = [_stack(bench, X, y, seed) for seed in range(_SPLITS if bench.repeats > 1 else 1)]
        own = [ratio for ratio, _ in splits]
        voters = [count for _, count in splits]
        ratios += own
        figures = {"cost over stacking's": stats.gmean(own, None), "voters": float(np.mean(voters))}
        yield Result(f"a vote of {bench.sizes['models']} models on {name}", figures=figures)
    ratio = stats.gmean(ratios, None)
    yield Result("the vote's cost over stacking's", figures={"geometric mean": ratio}).aim(
        "at most 1.02", ratio <= 1.02
    )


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
        stacker = GridSearchCV(LogisticRegression(max_iter=1000), grid, scoring="neg_log_loss").fit(
            train, known
        )
    vote = tb.fit_vote(tb.Pool(torch.from_numpy(train.T).to(bench.device)), known)
    ours = relative_cost(vote.predict_proba(test.T).numpy(), truth, COSTS)
    return np.divide(ours, relative_cost(stacker.predict_proba(test), truth, COSTS)), len(vote.weights)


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


def large_pool(bench: Bench) -> Iterator[Result]:
    """Half of the rules are the negations of the others, so the vote is L1 logistic regression on that half."""
    rules = bench.sizes["rules"]
    X, y = data.table(bench.sizes["vote_points"], 20)
    pool = tb.Pool.from_chunks(
        torch.from_numpy(half).to(bench.device)
        for chunk in data.rules(rules // 2, X)
        for half in (chunk, ~chunk)
    )
    name = f"a vote of {rules:,} rules x {len(y):,} points"
    votes: list[tb.Vote] = []
    searching = bench.race(
        f"{name}, choosing its penalty", {"torchboost": lambda: votes.append(tb.fit_vote(pool, y))}, 1
    )
    penalty = float(votes[0].penalty)
    result = bench.race(
        name, {"torchboost": lambda: tb.fit_vote(pool, y, penalty=penalty)}, min(3, bench.repeats)
    )
    for each in searching, result:
        peak = each.timings["torchboost"].peak_bytes  # type: ignore[union-attr]
        each.figures |= {
            "voters": len(votes[0].weights),
            "MB with the pool": (pool.nbytes + (peak or 0)) / 1e6,
        }
    yield searching.aim("under 1 GB", float(searching.figures["MB with the pool"]) < 1000)

    seconds = _liblinear_seconds(X, y, rules // 2, votes[0])
    result.timings["scikit-learn's liblinear"] = Timing(seconds, seconds, seconds, None)
    yield result.against("scikit-learn's liblinear", target=10)


def _liblinear_seconds(X: ndarray, y: ndarray, rules: int, vote: tb.Vote) -> float:
    """The time of one fit, at the loosest tolerance that comes within 0.1% of the vote's objective."""
    sparser = (chunk ^ (chunk.mean(1, keepdims=True) > 0.5) for chunk in data.rules(rules, X))
    matrix = sparse.vstack([sparse.csr_matrix(chunk) for chunk in sparser]).T.tocsr().astype(np.float32)
    penalty = float(vote.penalty) / 2  # a voter's weight moves the log odds by twice itself
    for tol in 0.03, 0.01, 3e-3, 1e-3, 3e-4, 1e-4, 1e-5, 1e-6:
        settings: dict[str, Any] = {
            "C": 1 / (penalty * len(y)),
            "intercept_scaling": 100,
            "tol": tol,
            "max_iter": 1000,
        }
        model = LogisticRegression(penalty="l1", solver="liblinear", random_state=0, **settings)
        started = time.perf_counter()
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # newer releases prefer another name for the penalty
            model.fit(matrix, y)
        seconds = time.perf_counter() - started
        margins = (2 * y - 1) * model.decision_function(matrix)
        objective = np.logaddexp(0, -margins).mean() + penalty * np.abs(model.coef_).sum()
        require(objective >= vote.objective - vote.gap - 1e-6, "no vote's objective is below the gap")
        if objective <= vote.objective * 1.001:
            return seconds
    raise AssertionError("liblinear never reached the vote's objective")

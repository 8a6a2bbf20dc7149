"""Whole jobs in Python, as a user waits for them."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from numpy import ndarray
from sklearn.ensemble import AdaBoostClassifier

import torchboost as tb

from . import data, peers
from .data import Table
from .measure import Bench, Work, require
from .results import Result
from .stumps import Call, race_rounds

_COSTS = 64
_CLASSIFIER = "BoostClassifier"
_GAME = "the game on stumps"
_VOTE = "a vote of stumps"
_SHIFTED = "LightGBM, shifted thresholds"
_SHORT_NAMES = {_CLASSIFIER: "classifier", _GAME: "game", _VOTE: "vote", _SHIFTED: "LightGBM"}

Decide = Callable[[Table, ndarray], ndarray]  # from training rows and new rows to decisions [costs, new rows]


def certificates(bench: Bench) -> Iterator[Result]:
    X, y = data.cancer()
    table = Table(X, y, "the breast-cancer table")
    yield _no_training_error(bench, table)
    yield _small_round(bench, table)


def _no_training_error(bench: Bench, table: Table) -> Result:
    def ours() -> tb.BoostResult:
        return tb.boost(data.stumps_of(table.X, bench.device), table.y, tol=1)

    def adaboost(rounds: int) -> AdaBoostClassifier:
        return AdaBoostClassifier(n_estimators=rounds, random_state=0).fit(table.X, table.y)

    require(ours().boostable, "the table is boostable")
    scores = list(adaboost(200).staged_score(table.X, table.y))
    needed = scores.index(1) + 1
    contenders: dict[str, Work] = {"torchboost": ours, "scikit-learn's AdaBoost": partial(adaboost, needed)}
    result = bench.race(f"no training error on {table.title}, with binning", contenders)
    return result.against("scikit-learn's AdaBoost")


def _small_round(bench: Bench, table: Table) -> Result:
    rounds = bench.scaled("rounds", 10)
    call = Call(data.stumps_of(table.X, bench.device), table.y, data.costs(1)[0], rounds)
    call()  # loads the kernels
    others = peers.stump_rounds(table, rounds, bench.device)
    result = race_rounds(bench, "a round on that table", call, others, rounds)
    return result.against(*peers.LIGHTGBM_LAYOUTS, target=bench.cpu_target(2)).rate("rounds")


def noisy_sweep(bench: Bench) -> Iterator[Result]:
    """Decisions for many costs on noisy data, where one fit and shifted thresholds is the cheap way."""
    rows = bench.sizes["rows"]
    trees = bench.sizes["trees"]
    shifted = partial(_by_lightgbm, trees) if peers.installed("lightgbm") else None

    ways: dict[str, Decide | None] = {
        _CLASSIFIER: partial(_by_classifier, bench, trees),
        _SHIFTED: shifted,
        _GAME: partial(_by_game, bench, trees),
    }
    name = f"{_COSTS} costs on {rows:,} noisy rows, {trees} rounds"
    yield _race_decisions(bench, name, rows, ways, bench.long_repeats)

    ways = {_VOTE: partial(_by_vote, bench), _SHIFTED: shifted}
    name = f"{_COSTS} costs on {rows:,} noisy rows, by a vote of stumps"
    yield _race_decisions(bench, name, rows, ways, bench.longest_repeats)


def _race_decisions(
    bench: Bench, name: str, rows: int, ways: dict[str, Decide | None], repeats: int
) -> Result:
    X, y = data.table(rows + rows // 4, bench.sizes["features"])
    train = Table(X[:rows], y[:rows], name)
    decisions = {}

    def decide_and_keep(way: str, decide: Decide) -> None:
        decisions[way] = decide(train, X[rows:])

    for decide in filter(None, ways.values()):
        decide(Table(X[:100], y[:100], name), X[:100])  # loads the kernels
    contenders = {
        way: None if decide is None else partial(decide_and_keep, way, decide) for way, decide in ways.items()
    }
    result = bench.race(name, contenders, repeats, warm=False)
    costs = data.costs(_COSTS).numpy()
    for way, decided in decisions.items():
        paid = costs[np.arange(_COSTS)[:, None], decided, y[rows:]]
        result.figures[f"held-out cost, {_SHORT_NAMES[way]}"] = float(paid.mean())
    return result.against(_SHIFTED)


def _by_classifier(bench: Bench, trees: int, train: Table, new: ndarray) -> ndarray:
    model = tb.BoostClassifier(
        max_iter=trees, max_depth=4, early_stopping=False, device=bench.device, verbose=False
    )
    return _shift_thresholds(model.fit(train.X, train.y).predict_proba(new)[:, 1])


def _by_lightgbm(trees: int, train: Table, new: ndarray) -> ndarray:
    """LightGBM chooses its own layout, as it would in a user's one fit."""
    predict = peers.fit_lightgbm(peers.Forest(trees), None, train)
    return _shift_thresholds(predict(new))


def _by_game(bench: Bench, rounds: int, train: Table, new: ndarray) -> ndarray:
    result = tb.boost(data.stumps_of(train.X, bench.device), train.y, data.costs(_COSTS), rounds=rounds)
    return result.ensemble.predict(new).cpu().numpy()


def _by_vote(bench: Bench, train: Table, new: ndarray) -> ndarray:
    vote = tb.fit_vote(data.stumps_of(train.X, bench.device), train.y, data.costs(_COSTS))
    return vote.predict(new).cpu().numpy()


def _shift_thresholds(chances: ndarray) -> ndarray:
    thresholds = 1 / (1 + data.ratios(_COSTS).numpy())
    return (chances > thresholds[:, None]).astype(int)

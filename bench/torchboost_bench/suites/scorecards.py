"""Readable models, which are scorecards and a vote of stumps, against LightGBM and imodels: cost, time and size."""

import warnings
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray
from scipy import stats
from sklearn.isotonic import IsotonicRegression

import torchboost as tb

from ..harness.measure import Bench
from ..harness.peers import installed
from ..harness.public_tables import (
    REGULARISED,
    PublicTable,
    missing_requirements,
    public_table,
    regularised_lightgbm,
    relative_cost,
    splits,
)
from ..harness.results import Result

_RULES = 10
_TARGETS = {"ten rules": 1.10, "the penalised vote of rules": 1.02, "a vote of stumps": 1.04}


class _Trial(NamedTuple):
    costs: list[float]  # over the best constant's, at each setting
    seconds: float
    size: float  # in rules, stumps or splits


class _Calibrated:
    """An imodels classifier with isotonic calibration, without which its Bayes decisions are far worse."""

    def __init__(self, model: Any) -> None:
        self.model = model
        self._calibration = IsotonicRegression(out_of_bounds="clip")

    def fit(self, X: Any, y: ndarray) -> "_Calibrated":
        self._calibration.fit(self.model.fit(X, y).predict_proba(X)[:, 1], y)
        return self

    def predict_proba(self, X: Any) -> ndarray:
        probabilities = self._calibration.predict(self.model.predict_proba(X)[:, 1])
        return np.stack([1 - probabilities, probabilities], 1)


def run(bench: Bench) -> Iterator[Result]:
    if bench.data is None or missing_requirements(bench):
        yield Result.skipped("a scorecard's held-out cost", f"it needs {missing_requirements(bench)}")
        return
    ratios: dict[str, list[float]] = {}  # of each model's cost to LightGBM's, over tables, splits and costs
    for name in "german", "bank":
        table = public_table(bench.data, name)
        few = table.frame[::50], table.y[::50]  # for loading the kernels
        tb.RuleClassifier(max_rules=2, device=bench.device).fit(*few)
        tb.BoostClassifier(algorithm="vote", device=bench.device).fit(*few)
        trials = [_trials(bench, table, *split) for split in splits(bench, table)]
        baseline = [trial[REGULARISED].costs for trial in trials]
        for model in trials[0]:
            costs, seconds, sizes = map(np.array, zip(*(trial[model] for trial in trials)))
            ratios.setdefault(model, []).extend((costs / baseline).flat)
            figures = {
                f"a miss costs {matrix[0, 1]:g}": cost for matrix, cost in zip(table.costs, costs.mean(0))
            }
            figures |= {"seconds a fit": float(np.median(seconds)), "size": sizes.mean()}
            yield Result(f"{name}, {model}", figures=figures)
    del ratios[REGULARISED]
    for model, model_ratios in ratios.items():
        ratio = stats.gmean(model_ratios)
        result = Result(f"the cost of {model} over LightGBM's", figures={"geometric mean": ratio})
        if model in _TARGETS:
            result.judge(f"at most {_TARGETS[model]:.2f}", ratio <= _TARGETS[model])
        yield result
    if not installed("imodels"):
        yield Result.skipped("RuleFit and FIGS", "it needs imodels")


def _trials(bench: Bench, table: PublicTable, seed: int, train: ndarray, test: ndarray) -> dict[str, _Trial]:
    """Fit and test every model on one split."""

    def trial(fit: Any, X: Any) -> _Trial:
        models = []
        seconds = bench.seconds_of(lambda: models.append(fit(X.iloc[train], table.y[train])))
        costs = relative_cost(models[0].predict_proba(X.iloc[test]), table.y[test], table.costs)
        return _Trial(costs, seconds, _size(models[0]))

    short, long = (tb.RuleClassifier(max_rules=most, device=bench.device) for most in (_RULES, None))
    trials = {
        "ten rules": trial(short.fit, table.frame),
        "the penalised vote of rules": trial(long.fit, table.frame),
        "a vote of stumps": trial(tb.BoostClassifier(algorithm="vote", device=bench.device).fit, table.frame),
        REGULARISED: trial(partial(regularised_lightgbm, seed=seed), table.frame),
    }
    if imodels := installed("imodels"):
        numbers = installed("pandas").get_dummies(table.frame, dtype=float)
        numbers.columns = [f"x{index}" for index in range(numbers.shape[1])]  # RuleFit parses their names
        rulefit = imodels.RuleFitClassifier(max_rules=_RULES, tree_size=4, random_state=seed)
        figs = imodels.FIGSClassifier(max_rules=_RULES, random_state=seed)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of the versions of its own dependencies
            trials |= {
                "RuleFit": trial(_Calibrated(rulefit).fit, numbers),
                "FIGS": trial(_Calibrated(figs).fit, numbers),
            }
    return trials


def _size(model: Any) -> float:
    if isinstance(model, tb.RuleClassifier | tb.BoostClassifier):
        return model.n_iter_
    if hasattr(model, "booster_"):
        return sum(tree["num_leaves"] - 1 for tree in model.booster_.dump_model()["tree_info"])
    peer = model.model
    return int(np.count_nonzero(peer.coef)) if hasattr(peer, "coef") else peer.complexity_

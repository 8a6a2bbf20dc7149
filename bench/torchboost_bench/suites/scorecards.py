"""Scorecards against LightGBM and against imodels' short models, for held-out cost and for the time of a fit."""

import warnings
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray
from scipy import stats
from sklearn.isotonic import IsotonicRegression
from sklearn.model_selection import train_test_split

import torchboost as tb

from .measure import Bench
from .peers import installed
from .quality import PublicTable, lacking, public_table, regularised_lightgbm, relative_cost, seeds_of_splits
from .results import Result

_RULES = 10
_LIGHTGBM = "LightGBM regularised"
_TARGETS = {"ten rules": 1.10, "the penalised vote of rules": 1.02}


class _Trial(NamedTuple):
    costs: list[float]  # over the best constant's, at each setting
    seconds: float
    size: float  # in rules, or in splits


class _Calibrated:
    """imodels' probabilities are far from calibrated, which would spoil its Bayes decisions. So they are refitted."""

    def __init__(self, model: Any) -> None:
        self.model = model
        self._calibration = IsotonicRegression(out_of_bounds="clip")

    def fit(self, X: Any, y: ndarray) -> "_Calibrated":
        self._calibration.fit(self.model.fit(X, y).predict_proba(X)[:, 1], y)
        return self

    def predict_proba(self, X: Any) -> ndarray:
        chances = self._calibration.predict(self.model.predict_proba(X)[:, 1])
        return np.stack([1 - chances, chances], 1)


def held_out(bench: Bench) -> Iterator[Result]:
    if bench.data is None or lacking(bench):
        yield Result.skipped("a scorecard's held-out cost", f"it needs {lacking(bench)}")
        return
    ratios: dict[str, list[float]] = {}
    for name in "german", "bank":
        table = public_table(bench.data, name)
        tb.RuleClassifier(max_rules=2, device=bench.device).fit(
            table.frame[::50], table.y[::50]
        )  # loads the kernels
        splits = [_trials(bench, table, seed) for seed in seeds_of_splits(bench)]
        for model in splits[0]:
            costs, seconds, sizes = map(np.array, zip(*(split[model] for split in splits)))
            ratios.setdefault(model, []).extend((costs / [split[_LIGHTGBM].costs for split in splits]).flat)
            figures = {
                f"a miss costs {matrix[0, 1]:g}": cost for matrix, cost in zip(table.costs, costs.mean(0))
            }
            figures |= {"seconds a fit": float(np.median(seconds)), "size": sizes.mean()}
            yield Result(f"{name}, {model}", figures=figures)
    del ratios[_LIGHTGBM]
    for model, own in ratios.items():
        ratio = stats.gmean(own)
        result = Result(f"the cost of {model} over LightGBM's", figures={"geometric mean": ratio})
        yield (
            result.aim(f"at most {_TARGETS[model]:.2f}", ratio <= _TARGETS[model])
            if model in _TARGETS
            else result
        )
    if not installed("imodels"):
        yield Result.skipped("RuleFit and FIGS", "it needs imodels")


def _trials(bench: Bench, table: PublicTable, seed: int) -> dict[str, _Trial]:
    rows, test, known, truth = train_test_split(
        np.arange(len(table.y)), table.y, test_size=0.3, stratify=table.y, random_state=seed
    )

    def trial(fit: Any, X: Any) -> _Trial:
        models = []
        seconds = bench.seconds_of(lambda: models.append(fit(X.iloc[rows], known)))
        costs = relative_cost(models[0].predict_proba(X.iloc[test]), truth, table.costs)
        return _Trial(costs, seconds, _size(models[0]))

    short, long = (tb.RuleClassifier(max_rules=most, device=bench.device) for most in (_RULES, None))
    trials = {
        "ten rules": trial(short.fit, table.frame),
        "the penalised vote of rules": trial(long.fit, table.frame),
        _LIGHTGBM: trial(partial(regularised_lightgbm, seed=seed), table.frame),
    }
    if imodels := installed("imodels"):
        numbers = installed("pandas").get_dummies(table.frame, dtype=float)
        numbers.columns = [f"x{place}" for place in range(numbers.shape[1])]  # RuleFit parses their names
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
    if isinstance(model, tb.RuleClassifier):
        return model.n_iter_
    if hasattr(model, "booster_"):
        return sum(tree["num_leaves"] - 1 for tree in model.booster_.dump_model()["tree_info"])
    peer = model.model
    return int(np.count_nonzero(peer.coef)) if hasattr(peer, "coef") else peer.complexity_

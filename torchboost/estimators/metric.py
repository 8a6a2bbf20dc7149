"""`cost_scorer`, for scikit-learn's searches."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy import ndarray
from sklearn.metrics import make_scorer

from ..data.targets import as_labels, as_weights, positions
from ..decisions.costs import declared_order, prices_of


@dataclass(frozen=True)
class _CostScorer:
    """Unlike a scorer of scikit-learn's, it knows the estimator's classes, and so copes with a fold that lacks one."""

    costs: Any

    def __call__(self, estimator: Any, X: Any, y: Any, sample_weight: Any = None) -> float:
        pos_label = getattr(estimator, "pos_label", None)
        return -_mean_cost(y, estimator.predict(X), self.costs, estimator.classes_, sample_weight, pos_label)

    def __getattr__(self, name: str) -> Any:
        """Some of scikit-learn's tools take a scorer apart, and expect one of their own."""
        if name == "costs" or name.startswith("__"):
            raise AttributeError(name)
        return getattr(make_scorer(_mean_cost, greater_is_better=False, costs=self.costs), name)


def _mean_cost(
    y: Any,
    predicted: Any,
    costs: Any,
    classes: ndarray | None = None,
    sample_weight: Any = None,
    positive: Any = None,
) -> float:
    labels = as_labels(y, len(predicted))
    known = np.union1d(predicted if classes is None else classes, labels)
    prices = prices_of(costs, known, int(positive != known.tolist()[0]), order=declared_order(y)).one()
    choice_of = {choice: place for place, choice in enumerate(prices.choices(known).tolist())}
    if strangers := set(np.asarray(predicted).tolist()) - choice_of.keys():
        raise ValueError(f"the model decides {strangers.pop()!r}, which costs has no row for")
    decided = [choice_of[choice] for choice in np.asarray(predicted).tolist()]
    paid = prices.matrices.numpy()[decided, positions(labels, known)]
    return float(np.average(paid, weights=as_weights(sample_weight, len(paid))))


def cost_scorer(costs: Any) -> _CostScorer:
    """A `scoring=` for scikit-learn's searches: minus the mean cost of a classifier's predictions.

    >>> from sklearn.dummy import DummyClassifier
    >>> always_good = DummyClassifier().fit([[0]] * 4, ["good", "good", "good", "bad"])
    >>> cost_scorer({("good", "bad"): 5})(always_good, [[0]] * 2, ["good", "bad"])
    -2.5
    """
    return _CostScorer(costs)

"""Costs for labels of any kind: as a matrix in the order of the classes, or keyed by (predicted, true)."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from ..games.costs import as_costs, require_some_cost, zero_one
from ..runtime.inputs import require_number
from ..tables.targets import as_labels, as_weights, positions


def cost_matrices(costs: Any, classes: ndarray) -> Tensor:
    """Float64 `[..., k, k]` on the CPU. Pairs that a mapping leaves out cost 1, or 0 if the labels agree."""
    if costs is None:
        return zero_one(len(classes))
    if isinstance(costs, list | tuple) and costs and all(isinstance(each, Mapping) for each in costs):
        return torch.stack([cost_matrices(each, classes) for each in costs])
    if isinstance(costs, Mapping):
        matrices = _from_mapping(costs, classes.tolist())
    else:
        matrices = as_costs(costs).cpu().clone()
    if (size := matrices.shape[-1]) != len(classes):
        raise ValueError(
            f"costs is {size} x {size} but y has {len(classes)} classes, {classes.tolist()}; pass a "
            "matrix of that size "
            "indexed [predicted, true]. If a fold may lack a class, pass classes= or key the costs by label"
        )
    return require_some_cost(matrices)


def one_matrix(costs: Any, classes: ndarray) -> Tensor:
    matrix = cost_matrices(costs, classes)
    if matrix.ndim != 2:
        raise ValueError(
            f"costs has shape {list(matrix.shape)}; expected one matrix here. Use sweep for a batch"
        )
    return matrix


def _from_mapping(costs: Mapping[Any, Any], classes: list[Any]) -> Tensor:
    matrix = zero_one(len(classes))
    named: set[Any] = set()
    for pair, cost in costs.items():
        if not isinstance(pair, tuple) or len(pair) != 2:
            raise ValueError(f"costs has the key {pair!r}; keys must be pairs (predicted label, true label)")
        price = require_number(cost, f"costs[{pair!r}]", 0, closed=True)
        named.update(pair)
        if pair[0] in classes and pair[1] in classes:
            matrix[classes.index(pair[0]), classes.index(pair[1])] = price
    if unknown := sorted(map(repr, named - set(classes))):
        message = f"costs names {', '.join(unknown)}, but the classes are {classes}"
        if not named >= set(classes):  # a misspelling, more likely than a class that this fold lacks
            raise ValueError(f"{message}. If a fold may lack a class, pass classes=")
        warnings.warn(f"{message}; those costs are not used", stacklevel=2)
    return matrix


@dataclass(frozen=True)
class _CostScorer:
    costs: Any

    def __call__(self, estimator: Any, X: Any, y: Any, sample_weight: Any = None) -> float:
        predicted = np.asarray(estimator.predict(X))
        labels = as_labels(y, len(predicted))
        classes = np.union1d(estimator.classes_, labels)
        matrix = one_matrix(self.costs, classes).numpy()
        paid = matrix[positions(predicted, classes), positions(labels, classes)]
        return -float(np.average(paid, weights=as_weights(sample_weight, len(paid))))


def cost_scorer(costs: Any) -> _CostScorer:
    """A `scoring=` for scikit-learn's searches: minus the mean cost of a classifier's predictions.

    >>> from sklearn.dummy import DummyClassifier
    >>> always_good = DummyClassifier().fit([[0]] * 4, ["good", "good", "good", "bad"])
    >>> cost_scorer({("good", "bad"): 5})(always_good, [[0]] * 2, ["good", "bad"])
    -2.5
    """
    return _CostScorer(costs)

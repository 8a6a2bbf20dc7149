"""Calls of the public interface whose results must not drift.

`fixtures/released.json` holds what commit cb779e5 gave. `python -m tests.released` prints them afresh.
"""

import json

import numpy as np
import pandas as pd
import torch
from sklearn.tree import DecisionTreeClassifier

import torchboost as tb
from tests.helpers import noisy_table, random_pool

COSTS = {2: tb.binary_costs(1, [0.5, 1, 3]), 3: torch.tensor([[[0, 1, 2], [1, 0, 1], [3, 1, 0]]])}


def job(kind, classes=2):
    """A class of hypotheses, its labels, and the input on which its votes predict."""
    if "pool" in kind:
        predictions, y = random_pool(8300 if kind == "large pool" else 120, 60, classes, 0.1)
        return tb.Pool(predictions), y, predictions
    X, y = noisy_table(150, 4, classes)
    X[::11, 1] = np.nan
    if kind == "learner":
        return tb.WeakLearner(DecisionTreeClassifier(max_depth=2, random_state=0), X), y, X
    return (tb.Trees(X, depth=2) if kind == "trees" else tb.Stumps(X)), y, X


def game(kind, classes, **settings):
    hypotheses, y, X = job(kind, classes)
    result = tb.boost(hypotheses, y, COSTS[classes], **settings)
    if settings.get("method") == "lp":  # the value is unique, and the optimal vote is not
        return [result.verdict, result.lower, result.upper]
    votes = result.ensemble.votes(X)[:, :4]
    return [result.verdict, result.lower, result.upper, result.rounds, result.witness[:, :4], votes]


def limits(kind):
    hypotheses, y, _ = job(kind)
    found = tb.meet_limits(hypotheses, y, tb.binary_costs([1, 0], [0, 1]), [0.3, 0.3], within_class=True)
    return [found.met, found.achieved, found.alpha]


def classifier(classes, **settings):
    X, y = noisy_table(900, 10, classes)
    frame = pd.DataFrame(X).add_prefix("x").assign(word=np.array(list("abcdef"))[y + np.arange(900) % 4])
    one_forest = {"bags": 1} if hasattr(tb.BoostClassifier(), "bags") else {}  # the release has no bags
    model = tb.BoostClassifier(max_iter=25, **one_forest, **settings).fit(frame, y, 0.5 + np.arange(900) % 3)
    return [model.predict_proba(frame[:5]), model.predict(frame[:20]), model.feature_importances_]


def lopsided(booster, *arguments):
    def fit(X, y, q, costs):
        return lambda X: torch.stack([0.4 * (X[:, 0] == 0), 1 - 0.4 * (X[:, 0] == 0)], 1)

    result = booster(tb.WeakLearner(fit, torch.tensor([[0], [0], [1]])), [0, 0, 1], *arguments)
    return [result.verdict, result.upper, result.alpha, torch.tensor(result.calls)]


CALLS = {
    "guarantee": lambda: lopsided(tb.boost_guarantee, [0.6, 0.01]),
    "adaptive": lambda: lopsided(tb.boost_adaptive),
    "classifier": lambda: classifier(2),
    "classifier with a rate": lambda: classifier(2, max_fpr=0.1),
    "classifier of 3 classes": lambda: classifier(3, max_depth=3, max_class_error={0: 0.3}),
}
for kind in ("stumps", "trees", "pool", "large pool", "learner"):
    CALLS[f"limits on {kind}"] = lambda kind=kind: limits(kind)
    for classes in (2, 3):
        CALLS[f"{kind}, {classes} labels"] = lambda k=kind, c=classes: game(k, c, rounds=70, tol=0.3)
for kind in ("stumps", "pool"):
    for classes in (2, 3):
        CALLS[f"{kind}, {classes} labels, slack"] = lambda k=kind, c=classes: game(k, c, rounds=40, slack=0.2)
        CALLS[f"{kind}, {classes} labels, lp"] = lambda k=kind, c=classes: game(k, c, method="lp")
    CALLS[f"{kind}, slack, lp"] = lambda kind=kind: game(kind, 2, method="lp", slack=0.2)


def figures(name):
    return [float(value) for part in CALLS[name]() for value in part.flatten().tolist()]


if __name__ == "__main__":
    print("{\n" + ",\n".join(f'"{name}": {json.dumps(figures(name))}' for name in CALLS) + "\n}")

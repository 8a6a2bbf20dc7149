"""A learner that is wrong more than half of the time, boosted to no error at all.

It flags every positive, and as many negatives as a false-positive allowance of 0.6 lets it.
"""

import torch

import torchboost as tb

X = torch.arange(200)[:, None]
y = (X[:, 0] % 10 == 0).long()
errors = []


def fit(X: torch.Tensor, y: torch.Tensor, q: torch.Tensor, costs: torch.Tensor) -> object:
    lightest_first = q.argsort(stable=True)
    flagged = y.clone()
    flagged[lightest_first[(q * (y == 0))[lightest_first].cumsum(0) <= 0.6]] = 1
    errors.append(float(q[flagged != y].sum()))
    return lambda X: flagged[X[:, 0]]


z = (0.6, 0.01)
print(f"A coin attains {z}: {bool(tb.coin_attainable(z))}")
result = tb.boost_guarantee(tb.WeakLearner(fit, X), y, z)
print(f"The learner's error was up to {max(errors):.0%}. With a false positive costing {result.alpha:.3f}:")
print(result)
print(f"Training errors: {int((result.ensemble.predict(X) != y).sum())}")

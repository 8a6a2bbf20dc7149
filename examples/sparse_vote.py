"""The best vote out of 100,000 random rules, and a check of its certificate that needs no torchboost."""

import numpy as np
from sklearn.datasets import load_breast_cancer

import torchboost as tb

X, y = load_breast_cancer(return_X_y=True)
random = np.random.default_rng(0)


def tests(count: int) -> np.ndarray:
    features = random.integers(X.shape[1], size=count)
    cuts = X[random.integers(len(X), size=count), features]
    return (X.T[features] > cuts[:, None]) ^ (random.random((count, 1)) < 0.5)


rules = np.concatenate([(tests(10_000) & tests(10_000)) ^ (part % 2 == 0) for part in range(10)])
result = tb.boost(tb.Pool(rules), y, method="lp")
print(result, result.ensemble, result.ensemble.describe(top=3), sep="\n")

mistakes = rules != y
chosen = result.ensemble.hypotheses.numpy()
weights = result.ensemble.weights.numpy()
witness = result.witness.numpy()
print(f"No point has more than {(weights @ mistakes[chosen]).max():.6f} of the vote against it.")
print(
    f"No rule errs on less than {min((part @ witness).min() for part in np.split(mistakes, 10)):.6f} of the witness."
)

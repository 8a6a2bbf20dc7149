"""The best of all trees of depth 2, for each of three costs of a missed cancer, from one round of boosting."""

import numpy as np
from sklearn.datasets import load_breast_cancer

import torchboost as tb

X, benign = load_breast_cancer(return_X_y=True, as_frame=True)
y = 1 - benign.to_numpy()
misses = [1, 5, 25]

# The first round weighs every row alike, so its hypothesis is the tree of least mean cost.
result = tb.boost(tb.Trees(X, depth=2, exact=True), y, tb.binary_costs(fp=1, fn=misses), rounds=1)

for member, miss in enumerate(misses):
    tree = result.ensemble[member]
    wrong = tree.predict(X).numpy() != y
    cost = (wrong * np.where(y, miss, 1)).mean()
    print(f"A miss costs {miss}. The best tree of depth 2 on these bins has a mean cost of {cost:.4f}.")
    print(tree.describe(labels=["benign", "malignant"]))

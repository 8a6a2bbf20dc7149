"""A short vote chosen from every rule of two tests, and a proof about all of them."""

from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import train_test_split

import torchboost as tb

X, y = load_breast_cancer(return_X_y=True, as_frame=True)
X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0, stratify=y)

rules = tb.Rules(X_train, tests=2, bins=16)
print(rules)

vote = tb.fit_vote(rules, y_train, penalty=0.01, max_voters=4)
print(vote.describe(labels=["malignant", "benign"]))
print(f"Right on {(vote.predict(X_test).numpy() == y_test).mean():.1%} of the held-out rows.")

print(tb.boost(rules, y_train))

"""The scikit-learn classifiers. A fitted one is a `Model`: its labels, a `Scorer` and a `Decision`."""

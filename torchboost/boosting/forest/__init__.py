"""The player that grows the forests of `BoostClassifier`."""

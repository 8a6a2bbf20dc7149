"""The scikit-learn classifier for noisy tables."""

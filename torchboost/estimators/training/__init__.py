"""How the classifiers train: their settings, their rows, and a module for each algorithm."""

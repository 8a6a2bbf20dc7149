"""The boosting loop, its weighting rules, and what they return."""

"""From probabilities to decisions: costs, the Bayes rule, limits on error rates, and sweeps over costs."""

"""The best rule on each list of features, from their joint histograms."""

from ..dispatch import kernel
from . import reference
from .reference import Cuts, rule_sums

best_rules = kernel(reference.best_rules, "numba", "cuda")

__all__ = ["Cuts", "best_rules", "rule_sums"]

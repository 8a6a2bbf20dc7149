"""The exact SHAP values of a forest."""

from ...dispatch import kernel
from . import reference

shapley_values = kernel(reference.shapley_values, "numba")

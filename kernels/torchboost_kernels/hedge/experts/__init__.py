"""Rounds of exponential weights over experts, in float64."""

from ...dispatch import kernel
from . import reference
from .reference import ExpertState

update_experts = kernel(reference.update_experts, "numba", "cuda")
expert_weights = kernel(reference.expert_weights, "numba")

__all__ = ["ExpertState", "expert_weights", "update_experts"]

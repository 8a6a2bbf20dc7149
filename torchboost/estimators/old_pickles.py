"""Reads the state of a classifier that was pickled in the time of format 1, when it was loose attributes."""

from typing import Any

import torch

from ..forest.additive import Additive
from ..forest.trees import Forest
from .decision import BayesRule, CertifiedThreshold, Decision, HighestScore, TunedWeights
from .model import Labels, Model
from .scorers import ForestScorer, GameScorer, Scorer


def take_model(state: dict[str, Any]) -> Model:
    """Build the model, and remove from `state` the attributes that it replaces."""
    labels = Labels(state["classes_"], state.pop("_present"), state.pop("_positive"))
    return Model(labels, torch.tensor(state["costs_"]), _scorer(state.pop("_model")), _decision(state))


def _scorer(old: Any) -> Scorer:
    if hasattr(old, "result"):
        return GameScorer(old.result)
    forest = Forest.restored({"splits": old.splits, "leaves": old.leaves}, len(old.binning.edges))
    return ForestScorer(old.binning, Additive(old.start, (forest,)), old.gains, len(forest))


def _decision(state: dict[str, Any]) -> Decision:
    costs = state.pop("_decision_costs")
    point = state.pop("operating_point_")
    limits = state.pop("class_limits_")
    if point:
        return CertifiedThreshold(point)
    if limits:
        return TunedWeights(costs, limits)
    return HighestScore() if costs is None else BayesRule(costs)

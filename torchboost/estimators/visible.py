"""Keeps a fitted classifier's decisions true to its visible settings, which `set_params` may change at any time.

Costs shape only the decision, so new ones apply at once. A limit was set on held-out rows, which are gone.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from sklearn.exceptions import NotFittedError

from ..decisions.costs import by_label
from ..decisions.decision import CertifiedThreshold
from ..decisions.labels import Labels
from ..decisions.limits import ErrorLimits, has_costs
from .model import Model

_COSTS = "costs", "fp_cost", "fn_cost"
NO_LIMITS = dict.fromkeys(("max_fpr", "max_fnr", "max_class_error"))
SETTINGS = *_COSTS, *NO_LIMITS, "confidence", "pos_label", "classes"
"""The settings that shape a decision. The others take effect at the next `fit`."""


def snapshot(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return the `SETTINGS` as plain values, which `==` compares and no later edit in place can change."""
    return {name: _copied(settings[name]) for name in SETTINGS}


def _copied(value: Any) -> Any:
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, list | tuple):
        return [_copied(item) for item in value]
    if (labelled := by_label(value)) is not None:
        return [(key, _copied(item)) for key, item in labelled.items()]
    return value.tolist() if hasattr(value, "tolist") else np.asarray(value).tolist()


def model_under(settings: Mapping[str, Any], model: Model, fitted: Mapping[str, Any]) -> Model:
    """Return the model that decides as `settings` say, made from one that decides as the snapshot `fitted` says."""
    own = model.labels
    labels = Labels.of(own.seen, settings["classes"], settings["pos_label"])
    if labels.positive != own.positive or labels.classes.tolist() != own.classes.tolist():
        raise NotFittedError("pos_label or classes has changed since the model was fitted; call fit again")

    has_limits = any(settings[name] is not None for name in NO_LIMITS)
    if not has_limits:
        model = model.without_limits()
    elif not ErrorLimits.of(settings, own, model.costs).are_kept_by(model.decision, fitted["confidence"]):
        raise NotFittedError(
            "the model was not fitted with this error limit and confidence, which have to be set on held-out rows. "
            "Call fit, or certify on rows that the model never saw"
        )
    if all(_copied(settings[name]) == fitted[name] for name in _COSTS):
        return model

    costs = own.costs(settings["costs"], settings["fp_cost"], settings["fn_cost"])
    if isinstance(model.decision, CertifiedThreshold) and not has_costs(settings):
        point = model.decision.point.at_limit()
        return model.without_limits().with_costs(costs).deciding_by(CertifiedThreshold(point))
    is_the_same = costs.actions == model.costs.actions and torch.equal(costs.matrices, model.costs.matrices)
    return model if is_the_same and has_costs(fitted) else model.with_costs(costs)

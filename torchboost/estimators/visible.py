"""Keeps a fitted classifier's decisions true to its visible settings, which `set_params` may change at any time.

Costs shape only the decision, so new ones apply at once. A limit was set on held-out rows, which are gone.
"""

from collections.abc import Mapping
from typing import Any

import torch
from sklearn.exceptions import NotFittedError

from ..decisions.decision import CertifiedThreshold, Decision, TunedWeights
from .error_limits import ErrorLimits, has_costs
from .model import Labels, Model
from ..decisions.operating_point import Rate

_COSTS = "costs", "fp_cost", "fn_cost"
NO_LIMITS = dict.fromkeys(("max_fpr", "max_fnr", "max_class_error"))
SETTINGS = *_COSTS, *NO_LIMITS, "confidence", "pos_label", "classes"
"""The settings that shape a decision. The others take effect at the next `fit`."""


def model_under(settings: Mapping[str, Any], model: Model, fitted: Mapping[str, Any]) -> Model:
    """The model that decides as `settings` say, made from one that decides as `fitted` say."""
    own = model.labels
    labels = Labels.of(own.classes[own.present.numpy()], settings["classes"], settings["pos_label"])
    if labels.positive != own.positive or labels.classes.tolist() != own.classes.tolist():
        raise NotFittedError("pos_label or classes has changed since the model was fitted; call fit again")

    has_limits = any(settings[name] is not None for name in NO_LIMITS)
    if not has_limits:
        model = model.without_limits()
    elif not _keeps(model.decision, ErrorLimits.of(settings, own, model.prices), own, fitted):
        raise NotFittedError(
            "the model was not fitted with this error limit and confidence, which have to be set on held-out rows. "
            "Call fit, or certify on rows that the model never saw"
        )
    if all(settings[name] is fitted[name] for name in _COSTS):
        return model

    prices = own.prices(settings["costs"], settings["fp_cost"], settings["fn_cost"])
    if isinstance(model.decision, CertifiedThreshold) and not has_costs(settings):
        point = model.decision.point.used_up()
        return model.without_limits().priced(prices).deciding_by(CertifiedThreshold(point))
    is_the_same = prices.actions == model.actions and torch.equal(prices.matrices, model.costs)
    return model if is_the_same and has_costs(fitted) else model.priced(prices)


def limits_of(decision: Decision, settings: Mapping[str, Any]) -> dict[str, Any]:
    """The settings that show a decision's limits. Limits on classes are always those of the `settings`."""
    if isinstance(decision, TunedWeights):
        return {name: settings[name] for name in NO_LIMITS}
    limits = NO_LIMITS.copy()
    if isinstance(decision, CertifiedThreshold):
        point = decision.point
        limits |= {f"max_{point.rate}": point.limit, "confidence": point.confidence}
    return limits


def _keeps(decision: Decision, wanted: ErrorLimits, labels: Labels, fitted: Mapping[str, Any]) -> bool:
    if isinstance(decision, CertifiedThreshold):
        point = decision.point
        certified = Rate(point.rate, point.limit, point._protected)
        return wanted.rate == certified and wanted.confidence == point.confidence
    if isinstance(decision, TunedWeights):
        tuned = dict(zip(decision.limits.labels, decision.limits.limit))
        asked = {labels.classes.tolist()[index]: limit for index, limit in wanted.by_class.items()}
        return not wanted.rate and asked == tuned and wanted.confidence == fitted["confidence"]
    return not wanted.by_class

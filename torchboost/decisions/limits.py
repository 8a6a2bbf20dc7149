"""The limits on error rates that a user asked for, and the decision that keeps them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from torch import Tensor

from ..data import targets
from ..runtime.cautions import QualityWarning, warn
from ..runtime.inputs import require_number
from .class_limits import fit_limits
from .costs import Costs, cheapest_thresholds, regrets
from .decision import CertifiedThreshold, Decision, Outputs, TunedWeights
from .labels import Labels
from .operating_point import Rate, Unit, certify


@dataclass(frozen=True)
class ErrorLimits:
    """Checked limits. `by_class` has the limit on the error of each class that has one, by the class's index.

    A lone `max_fpr` or `max_fnr` is also a `rate`, which is certified. Other limits are tuned and then checked.
    """

    by_class: dict[int, float]
    rate: Rate | None
    confidence: float
    holdout: float | None
    labels: Labels
    costs: Tensor
    is_a_cap: bool  # since costs were given. Otherwise a rate is used up

    @classmethod
    def of(cls, params: Mapping[str, Any], labels: Labels, costs: Costs) -> Self:
        confidence = require_number(params["confidence"], "confidence", 0, 1)
        holdout = None if params["holdout"] is None else require_number(params["holdout"], "holdout", 0, 1)
        by_class = _class_limits(params["max_class_error"], labels)
        rates = _given_rates(params["max_fpr"], params["max_fnr"], labels)
        lone_rate = rates[0] if len(rates) == 1 and not by_class else None
        for rate in rates:
            by_class[rate.protected] = min(by_class.get(rate.protected, 1), rate.limit)
        if by_class and costs.actions:
            raise ValueError(
                f"error limits are about the classes alone, so they cannot go with the action {costs.actions[0]!r}; "
                "leave out one or the other"
            )
        by_class = dict(sorted(by_class.items()))
        return cls(by_class, lone_rate, confidence, holdout, labels, costs.matrices, has_costs(params))

    def decision(
        self, outputs: Outputs, truth: Tensor, unit: Unit, checked: Tensor | None = None
    ) -> Decision:
        """Return the rule that keeps the limits on these held-out rows, which are independent and on the CPU.

        Limits on several classes are checked on the rows of the mask `checked`, and tuned on the others.
        """
        if self.rate:
            costs_count = self.is_a_cap and outputs.calibrated
            cheapest = cheapest_thresholds(self.costs, self.rate.protected) if costs_count else None
            scores = outputs.decision_function.numpy()
            return CertifiedThreshold(
                certify(scores, truth.numpy(), self.rate, self.confidence, cheapest=cheapest, unit=unit)
            )

        assert checked is not None
        costs, report = fit_limits(
            probabilities=outputs.probabilities,
            truth=truth,
            checked=checked,
            limits=self.by_class,
            costs=regrets(self.costs),
            classes=self.labels.classes,
            confidence=self.confidence,
        )
        if not report.met:
            warn(QualityWarning(f"the error limits are not met on held-out rows:\n{report}"))
        return TunedWeights(costs, report)

    def are_kept_by(self, decision: Decision, fitted_confidence: float) -> bool:
        """Whether the `decision` was made for just these limits."""
        if isinstance(decision, CertifiedThreshold):
            return decision.point.certifies(self.rate, self.confidence)
        if isinstance(decision, TunedWeights):
            tuned = dict(zip(decision.limits.labels, decision.limits.limit))
            asked = {self.labels.classes.tolist()[index]: limit for index, limit in self.by_class.items()}
            return not self.rate and asked == tuned and self.confidence == fitted_confidence
        return not self.by_class


def has_costs(params: Mapping[str, Any]) -> bool:
    return any(params[name] is not None for name in ("costs", "fp_cost", "fn_cost"))


def _given_rates(max_fpr: float | None, max_fnr: float | None, labels: Labels) -> list[Rate]:
    rates = []
    for name, limit, protected in ("fpr", max_fpr, 1 - labels.positive), ("fnr", max_fnr, labels.positive):
        if limit is None:
            continue
        if len(labels.classes) != 2:
            raise ValueError(
                f"max_{name} needs two classes, but y has {len(labels.classes)}; use max_class_error"
            )
        label = repr(labels.classes.tolist()[protected])
        rates.append(Rate(name, require_number(limit, f"max_{name}", 0, 1), protected, label))
    return rates


def _class_limits(max_class_error: object, labels: Labels) -> dict[int, float]:
    if not isinstance(max_class_error, Mapping | None):
        raise ValueError(f"max_class_error is {max_class_error!r}; expected {{label: rate}}")
    limits = {}
    for label, rate in (max_class_error or {}).items():
        index = targets.position(label, labels.classes, "max_class_error")
        if index not in labels.present:
            raise ValueError(f"max_class_error limits {label!r}, but y has no such row")
        limits[index] = require_number(rate, f"max_class_error[{label!r}]", 0, 1)
    return limits

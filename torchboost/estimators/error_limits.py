"""The classifier's limits on error rates: which rows they need held out, and the decision that keeps them."""

import dataclasses
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from numpy import ndarray
from torch import Tensor

from ..data import targets
from ..data.groups import Groups
from ..runtime.cautions import QualityWarning, UnusedWarning, warn
from ..runtime.inputs import require_number
from ..decisions import operating_point as operating
from ..decisions.class_limits import Sample, fit_limits
from ..decisions.costs import Prices, cheapest_thresholds, regrets
from .training.data import Data
from ..decisions.decision import CertifiedThreshold, Decision, TunedWeights
from .model import Labels, Model
from .scorers import Outputs

_USUAL_HOLDOUT = 0.25
_LARGEST_HOLDOUT = 0.6


@dataclass(frozen=True)
class ErrorLimits:
    """`by_class` has the limit on the error of each class that has one, by its place among the classes.

    A lone `max_fpr` or `max_fnr` is also a `rate`, which is certified. Other limits are tuned and then checked.
    """

    by_class: dict[int, float]
    rate: operating.Rate | None
    confidence: float
    holdout: float | None
    is_a_cap: bool  # since there are costs. Otherwise a rate is used up

    @classmethod
    def of(cls, params: Mapping[str, Any], labels: Labels, prices: Prices) -> Self:
        confidence = require_number(params["confidence"], "confidence", 0, 1)
        holdout = None if params["holdout"] is None else require_number(params["holdout"], "holdout", 0, 1)
        by_class = _class_limits(params["max_class_error"], labels)
        rates = _given_rates(params["max_fpr"], params["max_fnr"], labels)
        lone_rate = rates[0] if len(rates) == 1 and not by_class else None
        for rate in rates:
            by_class[rate.protected] = min(by_class.get(rate.protected, 1), rate.limit)
        if by_class and prices.actions:
            raise ValueError(
                f"error limits are about the classes alone, so they cannot go with the action {prices.actions[0]!r}; "
                "leave out one or the other"
            )
        return cls(dict(sorted(by_class.items())), lone_rate, confidence, holdout, has_costs(params))

    def split(
        self, data: Data, labels: Labels, seed: int, *, trains: bool = True
    ) -> tuple[Data, Data | None]:
        """The rows to train on, and those to set the limits on, if there are limits. Those are independent."""
        if not self.by_class:
            if self.holdout is not None:
                warn(UnusedWarning("holdout is not used, since there is no error limit"))
            return data, None
        if data.validation is not None or not trains:
            held = data.weights > 0 if data.validation is None else data.validation
            if self.holdout is not None:
                warn(UnusedWarning("holdout is not used, since the rows for the limits were given"))
        else:
            held = data.hold_out(self._held_units(data), seed)
        training = dataclasses.replace(data.without(held), validation=None)
        if data.groups is not None:
            _require_new_groups(data.groups, training.weights > 0, held)
            held = data.groups.one_of_each(data.labels, held, seed)
        checking = dataclasses.replace(data, weights=held.float(), validation=None)
        self._require_enough(checking, labels)
        return training, checking

    def decision(self, model: Model, held: Data, outputs: Outputs, seed: int) -> Decision:
        """The rule that keeps the limits on the `held` rows of all ranks, which have these `outputs`."""
        shards = held.shards
        rows = held.weights > 0
        sizes = shards.share(int(rows.sum()))
        truth = shards.join(model.labels.present[held.labels[rows].long()], sizes)
        if self.rate:
            point = operating.certify(
                shards.join(outputs.decision_function, sizes).cpu().numpy(),
                truth.numpy(),
                self.rate,
                self.confidence,
                cheapest=self.cheapest(model),
                grouped=held.groups is not None,
            )
            return CertifiedThreshold(point)

        chances = shards.join(outputs.chances.T, sizes).T.cpu()
        own_half = held.hold_out([math.ceil(count / 2) for count in held.units()], seed + 2)
        checked = shards.join(own_half[rows].long(), sizes) > 0
        costs, report = fit_limits(
            tuning=Sample(chances[~checked], truth[~checked]),
            checking=Sample(chances[checked], truth[checked]),
            limits=self.by_class,
            costs=regrets(model.costs),
            classes=model.labels.classes,
            confidence=self.confidence,
        )
        decision = TunedWeights(costs, report)
        if not report.met:
            warn(QualityWarning(f"the error limits are not met on held-out rows:\n{decision.describe()}"))
        return decision

    def cheapest(self, model: Model) -> ndarray | None:
        """The threshold that the model's costs call for, if they have a say."""
        assert self.rate
        has_a_say = self.is_a_cap and model.scorer.gives_probabilities
        return cheapest_thresholds(model.costs, self.rate.protected) if has_a_say else None

    def _held_units(self, data: Data) -> list[int]:
        """Of each class. It is the same share of each, so that the probabilities stay honest."""
        units = data.units()
        share = self.holdout or _USUAL_HOLDOUT
        if self.rate:
            count = units[self.rate.protected]
            needed = operating.rows_needed(self.rate.limit, self.confidence)
            if self.holdout is None:
                share = min(max(share, needed / count), _LARGEST_HOLDOUT)
            if (spared := min(round(share * count), count - 1)) < needed:
                shortage = operating.shortage(self.rate, self.confidence, spared, data.groups is not None)
                raise ValueError(
                    f"{shortage} ({share:.0%} of {count}); add rows, raise holdout, or relax the limit or the "
                    "confidence"
                )
        return [min(round(share * count), count - 1) for count in units]

    def _require_enough(self, held: Data, labels: Labels) -> None:
        rows_of = dict(zip(labels.present.tolist(), held.counts()))
        if self.rate and (rows := rows_of[self.rate.protected]) < operating.rows_needed(
            self.rate.limit, self.confidence
        ):
            shortage = operating.shortage(self.rate, self.confidence, rows, held.groups is not None)
            raise ValueError(f"{shortage}; add rows, or relax the limit or the confidence")
        for label in self.by_class:
            if rows_of[label] < 2:
                raise ValueError(
                    f"a class with a limit has {rows_of[label]} held-out row(s), and needs one to tune on and one "
                    "to check; add rows"
                )


def _require_new_groups(groups: Groups, trained: Tensor, held: Tensor) -> None:
    if not groups.covers_all:
        raise ValueError(
            "the error limits are set on X_val, and rows of one group are not independent, so they need its groups "
            "too; pass groups_val"
        )
    if shared := groups.in_both(trained, held):
        raise ValueError(
            f"{shared:,} of the groups of X_val are in X too, so the error limits would not hold for new groups; "
            "keep each group on one side"
        )


def has_costs(params: Mapping[str, Any]) -> bool:
    return any(params[name] is not None for name in ("costs", "fp_cost", "fn_cost"))


def _given_rates(max_fpr: float | None, max_fnr: float | None, labels: Labels) -> list[operating.Rate]:
    rates = []
    for name, limit, protected in ("fpr", max_fpr, 1 - labels.positive), ("fnr", max_fnr, labels.positive):
        if limit is None:
            continue
        if len(labels.classes) != 2:
            raise ValueError(
                f"max_{name} needs two classes, but y has {len(labels.classes)}; use max_class_error"
            )
        rates.append(operating.Rate(name, require_number(limit, f"max_{name}", 0, 1), protected))
    return rates


def _class_limits(max_class_error: object, labels: Labels) -> dict[int, float]:
    if not isinstance(max_class_error, Mapping | None):
        raise ValueError(f"max_class_error is {max_class_error!r}; expected {{label: rate}}")
    limits = {}
    for label, rate in (max_class_error or {}).items():
        place = targets.position(label, labels.classes, "max_class_error")
        if place not in labels.present:
            raise ValueError(f"max_class_error limits {label!r}, but y has no such row")
        limits[place] = require_number(rate, f"max_class_error[{label!r}]", 0, 1)
    return limits

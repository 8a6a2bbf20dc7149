"""The classifier's limits on error rates: which rows they need held out, and the decision that keeps them."""

import math
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor

from ..runtime.inputs import require_number
from ..tables import targets
from ..tables.data import Data
from . import operating
from .class_limits import Sample, fit_limits
from .decision import CertifiedThreshold, Decision, TunedWeights
from .model import Labels, Model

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

    @classmethod
    def of(cls, params: dict[str, Any], labels: Labels) -> Self:
        confidence = require_number(params["confidence"], "confidence", 0, 1)
        holdout = None if params["holdout"] is None else require_number(params["holdout"], "holdout", 0, 1)
        by_class = _class_limits(params["max_class_error"], labels)
        rates = given_rates(params["max_fpr"], params["max_fnr"], labels)
        lone_rate = rates[0] if len(rates) == 1 and not by_class else None
        for rate in rates:
            by_class[rate.protected] = min(by_class.get(rate.protected, 1), rate.limit)
        return cls(dict(sorted(by_class.items())), lone_rate, confidence, holdout)

    def held_counts(self, counts: list[int], labels: Labels) -> list[int]:
        """How many rows of each class to hold out: the same share, so that the probabilities stay honest."""
        if not self.by_class:
            return [0] * len(counts)
        share = self.holdout or _USUAL_HOLDOUT
        if self.rate:
            share = self._share_for(self.rate, counts[self.rate.protected], share)
        wanted = [min(round(share * count), count - 1) for count in counts]
        for label, rows in zip(labels.present.tolist(), wanted):
            if label in self.by_class and rows < 2:
                raise ValueError(
                    f"a class with a limit has {rows} held-out row(s), and needs one to tune on and one "
                    "to check; add rows"
                )
        return wanted

    def decision(self, model: Model, data: Data, held: Tensor, seed: int, device: torch.device) -> Decision:
        """The rule that keeps the limits on the `held` rows of all ranks, which the model did not train on."""
        shards = data.shards
        sizes = shards.share(int(held.sum()))
        outputs = model.outputs(data.table[held.numpy()], device, warn=False)
        truth = shards.join(model.labels.present[data.labels[held].long()], sizes)
        if self.rate:
            scores = shards.join(outputs.decision_function, sizes).cpu().numpy()
            return CertifiedThreshold(operating.certify(scores, truth.numpy(), self.rate, self.confidence))

        chances = shards.join(outputs.chances.T, sizes).T.cpu()
        held_out = data.without(~held)
        own_half = held_out.hold_out([math.ceil(count / 2) for count in held_out.counts()], seed + 2)
        checked = shards.join(own_half[held].long(), sizes) > 0
        costs, report = fit_limits(
            tuning=Sample(chances[~checked], truth[~checked]),
            checking=Sample(chances[checked], truth[checked]),
            limits=self.by_class,
            costs=model.costs,
            classes=model.labels.classes,
            confidence=self.confidence,
        )
        decision = TunedWeights(costs, report)
        if not report.met:
            warnings.warn(
                f"the error limits are not met on held-out rows:\n{decision.describe()}", stacklevel=4
            )
        return decision

    def _share_for(self, rate: operating.Rate, rows: int, share: float) -> float:
        needed = operating.rows_needed(rate.limit, self.confidence)
        if self.holdout is None:
            share = min(max(share, needed / rows), _LARGEST_HOLDOUT)
        spared = min(round(share * rows), rows - 1)
        if spared < needed:
            raise ValueError(
                f"{operating.shortage(rate, self.confidence, spared)} ({share:.0%} of {rows}); add rows, raise "
                "holdout, or relax the limit or the confidence"
            )
        return share


def given_rates(max_fpr: float | None, max_fnr: float | None, labels: Labels) -> list[operating.Rate]:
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

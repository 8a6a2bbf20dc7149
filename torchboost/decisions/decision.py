"""How a classifier turns its scores and probabilities into labels."""

import dataclasses
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import torch
from numpy import ndarray
from torch import Tensor

from ..games.costs import cheapest_labels
from ..runtime.files import Saved
from .class_limits import ClassLimits
from .costs import cheapest_thresholds
from .operating_point import OperatingPoint

_COSTS = "classifier.decision_costs"


class Outputs(NamedTuple):
    """A model's `scores` and `probabilities`, both `[n, k]`. If not `calibrated`, those are only shares of a vote."""

    scores: Tensor
    probabilities: Tensor
    calibrated: bool = True

    @classmethod
    def of_log_odds(cls, scores: Tensor) -> Self:
        return cls(scores, scores.softmax(1))

    @property
    def decision_function(self) -> Tensor:
        """The scores or, for two classes, `[n]`: the second's less the first's."""
        return self.scores[..., 1] - self.scores[..., 0] if self.scores.shape[-1] == 2 else self.scores


class Decision(ABC):
    """A rule from `Outputs` to labels or actions, which also describes and saves itself."""

    @abstractmethod
    def predict(self, outputs: Outputs) -> Tensor:
        """Return each row's index `[n]` among the classes and actions."""

    def under(self, costs: Tensor) -> "Decision":
        """Return the rule for other `costs [a, k]`, which keeps any error limit."""
        return BayesRule(costs)

    def predict_under(self, costs: Tensor, outputs: Outputs) -> Tensor:
        """Predict `[..., n]` by that rule, for `costs [..., a, k]` that broadcast against `outputs [..., n, k]`."""
        return cheapest_labels(costs, outputs.probabilities)

    @abstractmethod
    def describe(self) -> str: ...

    @abstractmethod
    def saved(self) -> Saved: ...

    @staticmethod
    def restored(fields: dict[str, Any], tensors: dict[str, Tensor]) -> "Decision":
        if fields.get("operating_point"):
            return CertifiedThreshold(OperatingPoint(**fields["operating_point"]))
        if fields.get("class_limits"):
            return TunedWeights(tensors[_COSTS], ClassLimits(**fields["class_limits"]))
        return BayesRule(tensors[_COSTS]) if _COSTS in tensors else HighestScore()


@dataclass(frozen=True)
class BayesRule(Decision):
    costs: Tensor

    def predict(self, outputs: Outputs) -> Tensor:
        return cheapest_labels(self.costs, outputs.probabilities)

    def describe(self) -> str:
        return "Each row gets the label of least expected cost."

    def saved(self) -> Saved:
        return Saved({}, {_COSTS: self.costs})


@dataclass(frozen=True)
class TunedWeights(BayesRule):
    """The Bayes rule for costs that were tuned to keep the `limits`."""

    limits: ClassLimits

    def describe(self) -> str:
        return str(self.limits)

    def saved(self) -> Saved:
        return Saved({"class_limits": dataclasses.asdict(self.limits)}, {_COSTS: self.costs})


@dataclass(frozen=True)
class CertifiedThreshold(Decision):
    point: OperatingPoint

    def predict(self, outputs: Outputs) -> Tensor:
        return torch.from_numpy(self.point.decide(outputs.decision_function.cpu().numpy()))

    def under(self, costs: Tensor) -> "CertifiedThreshold":
        return CertifiedThreshold(self.point.under(cheapest_thresholds(costs, self.point._protected)))

    def predict_under(self, costs: Tensor, outputs: Outputs) -> Tensor:
        """Predict so that a row leaves the protected class only if both the limit and the costs let it."""
        scores = outputs.decision_function.cpu().numpy()
        return torch.from_numpy(self.point.decide(scores, self.thresholds_under(costs)[..., None]))

    def thresholds_under(self, costs: Tensor) -> ndarray:
        return self.point.thresholds_for(cheapest_thresholds(costs, self.point._protected))

    def describe(self) -> str:
        return str(self.point)

    def saved(self) -> Saved:
        return Saved({"operating_point": dataclasses.asdict(self.point)}, {})


@dataclass(frozen=True)
class HighestScore(Decision):
    """The game's own decoding, for outputs that are not calibrated."""

    def predict(self, outputs: Outputs) -> Tensor:
        return outputs.scores.argmax(1)

    def describe(self) -> str:
        return "Each row gets the label that the game's vote decodes."

    def saved(self) -> Saved:
        return Saved({}, {})

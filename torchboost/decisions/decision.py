"""How a classifier turns its scores and probabilities into labels."""

import dataclasses
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import torch
from numpy import ndarray
from torch import Tensor

from ..games.costs import cheapest_labels
from ..runtime.files import Saved
from .class_limits import ClassLimits
from .costs import cheapest_thresholds
from .operating_point import OperatingPoint
from ..estimators.scorers import Outputs, Scorer

_COSTS = "classifier.decision_costs"


class Decision(ABC):
    """One rule, which predicts, describes and saves itself."""

    @abstractmethod
    def predict(self, outputs: Outputs) -> Tensor:
        """Each row's place `[n]` among the classes."""

    def under(self, costs: Tensor) -> "Decision":
        """The rule for other `costs [a, k]`, which keeps any error limit."""
        return BayesRule(costs)

    def predict_under(self, costs: Tensor, outputs: Outputs) -> Tensor:
        """What that rule predicts `[..., n]`, for `costs [..., a, k]` that broadcast against `outputs [..., n, k]`."""
        return cheapest_labels(costs, outputs.chances)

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
        return cheapest_labels(self.costs, outputs.chances)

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
        """A row leaves the protected class only if both the limit and the costs let it."""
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
    """The game's own decoding, for a scorer that gives no probabilities."""

    def predict(self, outputs: Outputs) -> Tensor:
        return outputs.scores.argmax(1)

    def describe(self) -> str:
        return "Each row gets the label that the game's vote decodes."

    def saved(self) -> Saved:
        return Saved({}, {})


def plain_decision(scorer: Scorer, costs: Tensor) -> Decision:
    """The rule of a model with no error limits."""
    return BayesRule(costs) if scorer.gives_probabilities else HighestScore()

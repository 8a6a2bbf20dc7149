"""The two models behind the classifier. Both give scores `[n, k]`, higher for the likelier label."""

from dataclasses import dataclass
from typing import Any, Self

from torch import Tensor

from ..boosting.ensemble import Ensemble
from ..boosting.forest_player import with_all_classes
from ..boosting.game.result import BoostResult, History
from ..hypotheses.binned import ForestVoters
from ..runtime.sums import ordered_sum
from ..trees.binning import Binning
from ..trees.forest import Forest

Saved = tuple[dict[str, Any], dict[str, Tensor]]
_CERTIFICATE = "verdict", "lower", "upper", "threshold", "witness", "rounds"


@dataclass(frozen=True)
class LogisticModel:
    binning: Binning
    start: Tensor
    forest: Forest
    gains: Tensor

    @property
    def rounds(self) -> int:
        return len(self.forest)

    def scores(self, features: Tensor) -> Tensor:
        bins = self.binning.apply(features)
        return with_all_classes(self.forest.sums(bins) + self.start.to(bins.device))

    def probabilities(self, features: Tensor) -> Tensor:
        scores = self.scores(features)
        powers = (scores - scores.amax(1, keepdim=True)).exp()
        return powers / ordered_sum(powers)[:, None]

    def saved(self) -> Saved:
        fields, tensors = self.binning.saved()
        return fields, tensors | self.forest.saved() | {"start": self.start, "gains": self.gains}

    @classmethod
    def restored(cls, fields: dict[str, Any], tensors: dict[str, Tensor]) -> Self:
        binning = Binning.restored(fields, tensors)
        return cls(binning, tensors["start"], Forest.restored(tensors, len(binning.edges)), tensors["gains"])


@dataclass(frozen=True)
class GameModel:
    result: BoostResult

    @property
    def _forest(self) -> ForestVoters:
        assert isinstance(self.result.ensemble._voters, ForestVoters)
        return self.result.ensemble._voters

    @property
    def binning(self) -> Binning:
        return self._forest.binning

    @property
    def rounds(self) -> int:
        return int(self.result.rounds)

    @property
    def gains(self) -> Tensor:
        """Each feature's splits, weighted by the votes of their trees."""
        ensemble = self.result.ensemble
        trees = self._forest.trees(ensemble.hypotheses)
        votes = trees.is_split * (trees.leaves.amin(1) != trees.leaves.amax(1)) * ensemble.weights[:, None]
        return trees.features.flatten().bincount(votes.flatten(), minlength=len(self.binning.edges))

    def scores(self, features: Tensor) -> Tensor:
        return -self.result.ensemble.scores(features)

    def probabilities(self, features: Tensor) -> Tensor:
        return self.result.ensemble.votes(features)

    def saved(self) -> Saved:
        fields, tensors = self.result.ensemble._saved()
        tensors |= {f"certificate.{name}": getattr(self.result, name) for name in _CERTIFICATE}
        return fields, tensors | {
            f"history.{name}": part for name, part in self.result.history._asdict().items()
        }

    @classmethod
    def restored(cls, fields: dict[str, Any], tensors: dict[str, Tensor]) -> Self:
        figures = {name: tensors[f"certificate.{name}"] for name in _CERTIFICATE}
        history = History(tensors["history.lower"], tensors["history.upper"])
        return cls(
            BoostResult(
                **figures,
                history=history,
                ensemble=Ensemble._restored(fields, tensors),
                _costs=tensors["costs"],
            )
        )

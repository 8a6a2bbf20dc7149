"""The two models behind the classifier. Both give scores `[n, k]`, higher for the likelier label."""

from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor

from torchboost_kernels.tree import NO_SPLIT, forest_sums

from ..boosting.ensemble import Ensemble
from ..boosting.forest_player import with_all_classes
from ..boosting.game.result import BoostResult, History
from ..hypotheses.binned import ForestVoters, require_forest
from ..runtime.sums import ordered_sum
from ..trees.binning import Binning

Saved = tuple[dict[str, Any], dict[str, Tensor]]
_CERTIFICATE = "verdict", "lower", "upper", "threshold", "witness", "rounds"


@dataclass(frozen=True)
class LogisticModel:
    binning: Binning
    start: Tensor
    splits: Tensor
    leaves: Tensor
    gains: Tensor

    @property
    def rounds(self) -> int:
        return len(self.splits)

    def scores(self, features: Tensor) -> Tensor:
        bins = self.binning.apply(features)
        start, splits, leaves = (part.to(bins.device) for part in (self.start, self.splits, self.leaves))
        if not self.rounds:
            return with_all_classes(start.expand(bins.shape[1], -1))
        return with_all_classes(forest_sums(bins, splits[None], leaves.double()[None])[0] + start)

    def probabilities(self, features: Tensor) -> Tensor:
        scores = self.scores(features)
        powers = (scores - scores.amax(1, keepdim=True)).exp()
        return powers / ordered_sum(powers)[:, None]

    def saved(self) -> Saved:
        fields, tensors = self.binning.saved()
        return fields, tensors | {
            "start": self.start,
            "splits": self.splits,
            "leaves": self.leaves,
            "gains": self.gains,
        }

    @classmethod
    def restored(cls, fields: dict[str, Any], tensors: dict[str, Tensor]) -> Self:
        binning = Binning.restored(fields, tensors)
        require_forest(tensors["splits"], tensors["leaves"], len(binning.edges))
        return cls(binning, tensors["start"], tensors["splits"], tensors["leaves"], tensors["gains"])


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
        place = torch.searchsorted(self._forest.ids, ensemble.hypotheses)
        splits, labels = self._forest.splits[place], self._forest.labels[place]
        made = (splits[..., 1] != NO_SPLIT) & (labels.amin(1) != labels.amax(1))[:, None]
        return (
            splits[..., 0]
            .flatten()
            .bincount((made * ensemble.weights[:, None]).flatten(), minlength=len(self.binning.edges))
        )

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

"""What the classifier learns: each kind turns a table into scores and probabilities."""

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import torch
from torch import Tensor

from ..boosting.forest.player import with_all_classes
from ..boosting.game.result import BoostResult
from ..boosting.models.vote import Vote
from ..data.columns import Table, require_same_schema
from ..data.encoding import Encoder
from ..data.schema import Notation, Schema
from ..data.voter_columns import Predictions, VoterColumns, require_predictions
from ..forest.additive import Additive
from ..forest.binning import Binning
from ..forest.trees import Forest
from ..hypotheses.forest_voters import ForestVoters
from ..hypotheses.pool.labels import Pool
from ..hypotheses.pool.listed import Listed
from ..hypotheses.seam import Voters
from ..runtime.files import Saved


class Outputs(NamedTuple):
    """Both are `[n, k]`, and higher for the likelier label."""

    scores: Tensor
    chances: Tensor

    @classmethod
    def of_log_odds(cls, scores: Tensor) -> "Outputs":
        return cls(scores, scores.softmax(1))

    @property
    def decision_function(self) -> Tensor:
        """The scores or, for two classes, `[n]`: the second's less the first's."""
        return self.scores[..., 1] - self.scores[..., 0] if self.scores.shape[-1] == 2 else self.scores


class Scorer(ABC):
    algorithm: ClassVar[str]  # its name in a model file

    if TYPE_CHECKING:  # a subclass has such members as fields, as constants or as properties

        @property
        def gives_probabilities(self) -> bool: ...

    @abstractmethod
    def read(self, table: Any, device: torch.device, warn: bool) -> Outputs:
        """For the classes that training saw. `warn` is about categories that it did not see."""

    @abstractmethod
    def saved(self) -> Saved: ...


class OwnScorer(Scorer):
    """One that torchboost trained."""

    @property
    def picked(self) -> Sequence[int] | None:
        """The columns that it needs, if it finds them by name, so that a table may lack the others."""
        return None

    def require_fitting(self, table: Table) -> None:
        """One that has been read already must have been read by this schema."""
        require_same_schema(self.schema, table)

    if TYPE_CHECKING:

        @property
        def schema(self) -> Schema: ...

        @property
        def rounds(self) -> int: ...

        @property
        def gains(self) -> Tensor:
            """How much each column matters, in any unit."""

    @classmethod
    @abstractmethod
    def restored(cls, fields: dict[str, Any], tensors: dict[str, Tensor]) -> Self: ...


class BinnedScorer(OwnScorer):
    if TYPE_CHECKING:

        @property
        def binning(self) -> Binning: ...

        @property
        def additive(self) -> Additive:
            """Its scores, or for two classes the log odds of the second."""

    @property
    def schema(self) -> Schema:
        return self.binning.schema

    def read(self, table: Table | Tensor, device: torch.device, warn: bool) -> Outputs:
        return self.outputs(self.features(table, warn).to(device))

    def features(self, table: Table | Tensor, warn: bool) -> Tensor:
        return Encoder(self.binning.categories).transform(table, warn=warn)

    @abstractmethod
    def outputs(self, features: Tensor) -> Outputs: ...


@dataclass(frozen=True)
class ForestScorer(BinnedScorer):
    """One forest, or a bag's members with their leaves scaled by their weights."""

    algorithm: ClassVar = "logistic"
    gives_probabilities: ClassVar = True

    binning: Binning
    additive: Additive
    gains: Tensor
    rounds: int  # of the longest member

    def outputs(self, features: Tensor) -> Outputs:
        return Outputs.of_log_odds(with_all_classes(self.additive.scores(features, self.binning)))

    def saved(self) -> Saved:
        binning = self.binning.saved()
        trees = self.additive.saved()
        fields = binning.fields | trees.fields | {"rounds": self.rounds}
        return Saved(fields, binning.tensors | trees.tensors | {"gains": self.gains})

    @classmethod
    def restored(cls, fields: dict[str, Any], tensors: dict[str, Tensor]) -> Self:
        binning = Binning.restored(fields, tensors)
        additive = Additive.restored(Saved(fields, tensors), len(binning.edges))
        return cls(binning, additive, tensors["gains"], fields["rounds"])


@dataclass(frozen=True)
class VoteScorer(BinnedScorer):
    """A vote of stumps or trees."""

    algorithm: ClassVar = "vote"
    gives_probabilities: ClassVar = True

    vote: Vote

    @property
    def binning(self) -> Binning:
        return _forest_voters(self.vote.voters).binning

    @property
    def rounds(self) -> int:
        return len(self.vote.weights)

    @property
    def gains(self) -> Tensor:
        return _forest_voters(self.vote.voters).feature_weights(self.vote.hypotheses, self.vote.weights)

    @property
    def additive(self) -> Additive:
        trees = _forest_voters(self.vote.voters).trees(self.vote.hypotheses)
        start = self.vote.intercept
        leaves = (trees.leaves == torch.arange(len(start))) * self.vote.weights[:, None, None]
        if len(start) == 2:
            start = start.diff()
            leaves = leaves.diff()
        return Additive(start, (Forest(trees.splits, leaves, trees.weights),))

    def outputs(self, features: Tensor) -> Outputs:
        return Outputs.of_log_odds(self.vote.scores(features))

    def saved(self) -> Saved:
        return self.vote.saved()

    @classmethod
    def restored(cls, fields: dict[str, Any], tensors: dict[str, Tensor]) -> Self:
        return cls(Vote.restored(fields, tensors))


@dataclass(frozen=True)
class GameScorer(BinnedScorer):
    """The game's result at the user's costs, and the `calibrated` vote of the game at equal costs.

    A model from a format 1 file has no calibrated vote, and nor has a fit that was interrupted. Its scores are then
    those of the game's decoding, and its chances are only shares of the vote.
    """

    algorithm: ClassVar = "hedge"

    certificate: BoostResult
    calibrated: Vote | None = None

    @property
    def gives_probabilities(self) -> bool:
        return self.calibrated is not None

    @property
    def binning(self) -> Binning:
        return _forest_voters(self.certificate.ensemble.voters).binning

    @property
    def rounds(self) -> int:
        return int(self.certificate.rounds)

    @property
    def gains(self) -> Tensor:
        if self.calibrated is not None and self.calibrated.weights.any():
            return VoteScorer(self.calibrated).gains
        ensemble = self.certificate.ensemble
        return _forest_voters(ensemble.voters).feature_weights(ensemble.hypotheses, ensemble.weights)

    @property
    def additive(self) -> Additive:
        if self.calibrated is None:
            raise ValueError(
                "this model's votes are not calibrated, since it comes from a format 1 file or an interrupted fit, "
                "so it must be refitted to be explained or exported"
            )
        return VoteScorer(self.calibrated).additive

    def outputs(self, features: Tensor) -> Outputs:
        if self.calibrated is not None:
            return Outputs.of_log_odds(self.calibrated.scores(features))
        ensemble = self.certificate.ensemble
        return Outputs(-ensemble.scores(features), ensemble.votes(features))

    def saved(self) -> Saved:
        certificate = self.certificate.saved()
        if self.calibrated is None:
            return certificate
        return certificate.with_part("calibrated", self.calibrated.saved())

    @classmethod
    def restored(cls, fields: dict[str, Any], tensors: dict[str, Tensor]) -> Self:
        calibrated = Saved(fields, tensors).part("calibrated")
        return cls(BoostResult.restored(fields, tensors), calibrated and Vote.restored(*calibrated))


@dataclass(frozen=True)
class PoolScorer(OwnScorer):
    """A vote of the table's own columns."""

    algorithm: ClassVar = "pool"
    gives_probabilities: ClassVar = True

    voters: VoterColumns
    vote: Vote
    notation: Notation

    @cached_property
    def schema(self) -> Schema:
        gives_labels = self.voters.gives_labels
        categories = {place for place, labels in enumerate(gives_labels) if labels}
        implied = Schema.implied(len(gives_labels), self.voters.names, categories)
        return dataclasses.replace(implied, notation=self.notation)

    @property
    def picked(self) -> Sequence[int] | None:
        return self.vote.hypotheses.tolist()

    def require_fitting(self, table: Table) -> None:
        """Predictions mean the same as numbers and as text, so the columns' kinds may differ."""
        require_predictions(table)
        any_kinds = dataclasses.replace(table.schema, names=self.schema.names, notation=self.notation)
        require_same_schema(any_kinds if table.shape[1] == len(self.schema.columns) else self.schema, table)

    @property
    def rounds(self) -> int:
        return len(self.vote.weights)

    @property
    def gains(self) -> Tensor:
        return self.vote.weights.new_zeros(len(self.schema.columns)).index_add(
            0, self.vote.hypotheses, self.vote.weights
        )

    def read(self, table: Table | Tensor, device: torch.device, warn: bool) -> Outputs:
        if not self.rounds:
            return Outputs.of_log_odds(self.vote.intercept.to(device).expand(len(table), -1))
        pool = pool_of(self.voters.predictions(table, device, voters=self.vote.hypotheses.tolist()))
        return Outputs.of_log_odds(self.vote.scores(pool))

    def saved(self) -> Saved:
        fields, tensors = self.vote.saved()
        return Saved(
            fields
            | {"columns": dataclasses.asdict(self.voters), "notation": dataclasses.asdict(self.notation)},
            tensors,
        )

    @classmethod
    def restored(cls, fields: dict[str, Any], tensors: dict[str, Tensor]) -> Self:
        notation = Notation.restored(fields["notation"])
        return cls(VoterColumns(**fields["columns"]), Vote.restored(fields, tensors), notation)


class Trained(NamedTuple):
    scorer: OwnScorer
    rows: int  # that it was trained on
    interrupted: bool  # by Ctrl-C, so that the scorer is the work so far


def on_the_cpu(scorer: OwnScorer) -> OwnScorer:
    fields, tensors = scorer.saved()
    return scorer.restored(fields, {name: tensor.cpu() for name, tensor in tensors.items()})


def _forest_voters(voters: Voters) -> ForestVoters:
    assert isinstance(voters, ForestVoters)
    return voters


def pool_of(predictions: Predictions) -> Listed:
    if predictions.are_chances:
        return Pool.from_probabilities(predictions.values, predictions.names)
    return Pool(predictions.values, predictions.names)

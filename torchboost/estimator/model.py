"""A fitted classifier as one value: a schema, a scorer and a decision."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from ..runtime.files import Saved
from ..runtime.inputs import MAX_CLASSES
from ..tables import targets
from .costs import Prices, regrets
from .decision import Decision
from .parameters import as_plain
from .scorecard.card import Scorecard
from .scorers import ForestScorer, GameScorer, Outputs, OwnScorer, PoolScorer, Scorer, VoteScorer

_SCORERS: dict[str, type[OwnScorer]] = {
    kind.algorithm: kind for kind in (ForestScorer, VoteScorer, GameScorer, PoolScorer, Scorecard)
}


@dataclass(frozen=True)
class Labels:
    """The sorted `classes`, and the places among them of the `positive` one and of those that training saw."""

    classes: ndarray
    present: Tensor
    positive: int

    @classmethod
    def of(cls, seen: ndarray, given: Any, pos_label: Any) -> Self:
        classes = seen if given is None else np.unique(targets.plain(given))
        if len(classes) > MAX_CLASSES:
            raise ValueError(f"classes has {len(classes):,} labels, and the limit is {MAX_CLASSES}")
        positive = 1 if pos_label is None else targets.position(pos_label, classes, "pos_label")
        return cls(classes, torch.from_numpy(targets.positions(seen, classes)), positive)

    def spread(self, values: Tensor, absent: float) -> Tensor:
        """Columns for the classes that training saw, among columns for all."""
        if values.shape[1] == len(self.classes):
            return values
        columns = values.new_full((len(values), len(self.classes)), absent)
        return columns.index_copy_(1, self.present.to(values.device), values)


class Stakes(NamedTuple):
    """The `classes` that training sees, their `costs`, and the place of the `positive` one if they are two."""

    classes: ndarray
    costs: Tensor
    positive: int

    @classmethod
    def of(cls, labels: Labels, costs: Tensor) -> "Stakes":
        present = labels.present
        first_is_positive = int(present[0]) == labels.positive
        return cls(
            labels.classes[present.numpy()],
            regrets(costs[present][:, present]),
            0 if first_is_positive else 1,
        )


@dataclass(frozen=True)
class Model:
    """The scorer knows the columns, and `labels` the classes. `costs` and `actions` are as in `Prices`."""

    labels: Labels
    costs: Tensor
    scorer: Scorer
    decision: Decision
    actions: tuple[Any, ...] = ()
    training_rows: int | None = None  # a format 1 file does not say

    @property
    def prices(self) -> Prices:
        return Prices(self.costs, self.actions)

    def outputs(self, table: Any, device: torch.device, *, warn: bool = True) -> Outputs:
        found = self.scorer.read(table, device, warn)
        return Outputs(self.labels.spread(found.scores, -torch.inf), self.labels.spread(found.chances, 0))

    def saved(self) -> Saved:
        scorer = self.scorer.saved()
        decision = self.decision.saved()
        fields = {
            "algorithm": self.scorer.algorithm,
            "model": scorer.fields,
            "classes": _listed(self.labels.classes),
            "classes_dtype": self.labels.classes.dtype.str,
            "positive": self.labels.positive,
            "actions": as_plain(self.actions),
            "training_rows": self.training_rows,
            "decision": self.decision.describe(),  # for people; loading does not read it
        }
        tensors = {"classifier.present": self.labels.present, "classifier.costs": self.costs}
        return Saved(fields | decision.fields, tensors | scorer.tensors | decision.tensors)

    @classmethod
    def restored(cls, fields: dict[str, Any], tensors: dict[str, Tensor]) -> Self:
        classes = np.array(fields["classes"], fields["classes_dtype"])
        return cls(
            labels=Labels(classes, tensors["classifier.present"], fields["positive"]),
            costs=tensors["classifier.costs"],
            scorer=_SCORERS[fields["algorithm"]].restored(fields["model"], tensors),
            decision=Decision.restored(fields, tensors),
            actions=tuple(fields.get("actions", ())),
            training_rows=fields.get("training_rows"),
        )


def _listed(classes: ndarray) -> list[Any]:
    """Dates and durations go as counts of their unit, from which their dtype brings them back."""
    return as_plain(classes.view(np.int64) if classes.dtype.kind in "Mm" else classes)

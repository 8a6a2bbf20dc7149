"""A fitted classifier as one value: a schema, a scorer and a decision."""

import dataclasses
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from ..data import targets
from ..runtime.files import Saved
from ..runtime.inputs import MAX_CLASSES
from ..decisions.costs import Prices, declared_order, prices_of, regrets
from ..decisions.decision import CertifiedThreshold, Decision, TunedWeights, plain_decision
from .parameters import as_plain
from .scorecard.card import Scorecard
from .scorers import ForestScorer, GameScorer, Outputs, OwnScorer, PoolScorer, Scorer, VoteScorer

_SCORERS: dict[str, type[OwnScorer]] = {
    kind.algorithm: kind for kind in (ForestScorer, VoteScorer, GameScorer, PoolScorer, Scorecard)
}
_DROP = "pass drop_limits=True (--drop-limits) to decide by costs alone"


@dataclass(frozen=True)
class Labels:
    """The sorted `classes`, and the places among them of the `positive` one and of those that training saw."""

    classes: ndarray
    present: Tensor
    positive: int
    order: tuple[int, ...] = ()  # of the classes, if the user gave them one that is not the sorted one

    @classmethod
    def of(cls, seen: ndarray, given: Any, pos_label: Any, y: Any = None) -> Self:
        classes = seen if given is None else np.unique(targets.plain(given))
        if len(classes) > MAX_CLASSES:
            raise ValueError(f"classes has {len(classes):,} labels, and the limit is {MAX_CLASSES}")
        positive = 1 if pos_label is None else targets.position(pos_label, classes, "pos_label")
        own = declared_order(y) if given is None else np.ravel(targets.plain(given)).tolist()
        order = [classes.tolist().index(label) for label in dict.fromkeys(own) if label in classes.tolist()]
        present = torch.from_numpy(targets.positions(seen, classes))
        return cls(classes, present, positive, () if order == sorted(order) else tuple(order))

    def prices(self, costs: Any, fp_cost: Any, fn_cost: Any, y: Any = None) -> Prices:
        """Costs in any of their forms, for these classes. The labels `y` may show what order the user has in mind."""
        order = self.classes[list(self.order)].tolist() or declared_order(y)
        return prices_of(costs, self.classes, self.positive, fp_cost, fn_cost, order)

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

    def deciding_by(self, decision: Decision) -> Self:
        return dataclasses.replace(self, decision=decision)

    def without_limits(self) -> Self:
        return self.deciding_by(plain_decision(self.scorer, self.costs))

    def priced(self, prices: Prices) -> Self:
        """The model at one other matrix of costs. A certified limit stays, as a cap."""
        self.require_open_to(prices)
        costs = prices.one().matrices
        return dataclasses.replace(
            self, costs=costs, actions=prices.actions, decision=self.decision.under(costs)
        )

    def require_open_to(self, prices: Prices) -> None:
        """Refuse other costs if the model cannot decide by them, or could not keep its limits."""
        if not self.scorer.gives_probabilities:
            raise ValueError(
                "this model's votes are not calibrated, since it comes from a format 1 file or an interrupted "
                "fit, so it cannot decide for other costs; fit it again"
            )
        if isinstance(self.decision, TunedWeights):
            raise ValueError(
                "the limits on the classes were tuned for the model's own costs, and others could break them. "
                f"Fit again with these costs, or {_DROP}"
            )
        if isinstance(self.decision, CertifiedThreshold) and prices.actions:
            raise ValueError(
                "the model's error limit is about the classes alone, so it cannot go with the action "
                f"{prices.actions[0]!r}. Leave that out, or {_DROP}"
            )

    def require_sound_limits(self) -> None:
        """Refuse to decide by limits that the held-out rows have shown to be broken."""
        if isinstance(self.decision, TunedWeights) and self.decision.limits.broken:
            raise ValueError(
                f"the model breaks its error limits, as class_limits_ shows. Fit it with looser ones, or {_DROP}"
            )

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
            "order": self.labels.order,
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
            labels=Labels(classes, tensors["classifier.present"], fields["positive"], tuple(fields["order"])),
            costs=tensors["classifier.costs"],
            scorer=_SCORERS[fields["algorithm"]].restored(fields["model"], tensors),
            decision=Decision.restored(fields, tensors),
            actions=tuple(fields["actions"]),
            training_rows=fields["training_rows"],
        )


def _listed(classes: ndarray) -> list[Any]:
    """Dates and durations go as counts of their unit, from which their dtype brings them back."""
    return as_plain(classes.view(np.int64) if classes.dtype.kind in "Mm" else classes)

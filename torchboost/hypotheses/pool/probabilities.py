"""A pool whose hypotheses give probabilities, and may abstain."""

import copy
from collections.abc import Iterable
from typing import Any, Self

import torch
from torch import Tensor

from ...runtime import memory as budgets
from ...runtime.inputs import ArrayLike, as_tensor
from ...runtime.memo import Answer
from ...runtime.sampling import hash31
from ...runtime.shards import ALONE
from ...runtime.sums import exact_sum, ordered_sum
from .. import dice
from ..built_in import as_ids, takes_one_id
from ..numbered import NumberedSearch, with_runners_up
from ..scans import TopK
from ..seam import Question, Reply
from ..task import Task
from .base import PoolBase, PoolVoters

_ROUNDING = 1e-13  # of a total, as a share of the sum of its terms' sizes


class DicePool(PoolBase):
    """A pool of probabilities, which `Pool.from_probabilities` makes."""

    def __init__(self, probabilities: ArrayLike, names: Iterable[object] | None) -> None:
        self._probabilities = dice.as_stored(as_tensor(probabilities, "probabilities"), "probabilities")
        self._total, self.points, others = self._probabilities.shape
        if not self._probabilities.numel():
            raise ValueError(
                f"probabilities has {self._total} hypotheses and {self.points} points; it is empty"
            )
        self._classes = others + 1
        self._device = self._probabilities.device
        self._abstains = bool(self._probabilities.sum().isnan())
        self._name(names, self._total)

    @property
    def nbytes(self) -> int:
        """The size of the stored probabilities."""
        return self._probabilities.nbytes

    @takes_one_id
    def predict(self, ids: ArrayLike, X: Any = None) -> Tensor:
        """Return the float64 dice `[len(ids), n, k]` of these hypotheses, on the training points or from `X`."""
        chosen = as_ids(ids, self._total, self._device)
        voters = PoolVoters(self._total, self._names_of(chosen), [True] * self._classes)
        new = voters.read(self if X is None else X, chosen)
        predictions = voters.completed(new.rows(chosen.to(new.device)), self._classes)
        return dice.one_hot(predictions, self._classes)

    def __repr__(self) -> str:
        size = budgets.in_words(self.nbytes)
        return f"Pool({self._total} hypotheses x {self.points} points, as probabilities, {size})"

    def to(self, device: torch.device | str) -> Self:
        """Return the pool on a device."""
        pool = copy.copy(self)
        pool._probabilities = self._probabilities.to(device)
        pool._device = pool._probabilities.device
        return pool

    def _subset(self, ids: Tensor, points: Tensor | None) -> Self:
        pool = copy.copy(self)
        pool._probabilities = (
            self._probabilities[ids] if points is None else self._probabilities[ids[:, None], points]
        )
        pool._total, pool.points, _ = pool._probabilities.shape
        return pool

    def bind(self, task: Task) -> "DiceSearch":
        return DiceSearch(self, task)

    def _stored(self, ids: Tensor) -> Tensor:
        return self._probabilities[ids]


class DiceSearch(NumberedSearch):
    """Scans the pool by a float64 matrix product. An abstention rolls a fair die over the labels that occur."""

    hypotheses: DicePool
    signed = False
    resident = False  # a round waits for the host

    def __init__(self, pool: DicePool, task: Task) -> None:
        super().__init__(pool, task)
        self.count = pool._total
        self.prediction_bytes = 4 * task.classes
        occurs = [count > 0 for count in task.counts]
        self._faces = occurs if sum(occurs) > 1 else [label < pool._classes for label in range(task.classes)]
        self._fair_die = dice.fair_die(self._faces, pool._device)

    def every_total(self, losses: Tensor, limbs: int = 3) -> Tensor:
        pool = self.hypotheses
        is_complete = self.task.classes == pool._classes and not pool._abstains
        return dice.totals(pool._probabilities, losses, None if is_complete else self._fair_die)

    def every_loss(self, weights: Tensor, costs: Tensor) -> Tensor:
        return self.every_total(self.task.losses(weights, costs)).clamp_(min=0)

    def argmin(self, losses: Tensor) -> Tensor:
        return self.every_total(losses).argmin(1)

    def scan(self, losses: Tensor, count: int) -> Answer:
        totals, ids = self.every_total(losses).sort(dim=1, stable=True)
        error = _ROUNDING * exact_sum(losses.abs().amax(2), ALONE)
        return totals[:, 0] - error, ids[:, :count], totals[:, :count]

    def scan_at_costs(self, weights: Tensor, costs: Tensor, count: int) -> Answer:
        losses = self.task.losses(weights, costs)
        totals = self.every_total(losses)
        ranked = totals.argmin(1, keepdim=True) if count == 1 else totals.argsort(dim=1, stable=True)
        return self.totals(ranked[:, 0], losses), with_runners_up(ranked[:, 0], ranked, count)

    def top_sums(self, question: Question, buckets: int) -> TopK:
        """Return the least sum as a single bucket, since the pool has no working set."""
        least, ids = self.scan_at_costs(question.weights.double(), question.costs, 1)
        return TopK(least[:, None], ids)

    def respond(self, question: Question) -> Reply:
        ids, predictions, least = super().respond(question)
        return Reply(ids, predictions.double(), least)

    def labels(self, ids: Tensor) -> Tensor:
        return dice.as_dice(self.hypotheses._probabilities[ids], self._fair_die)

    def labels_at(self, ids: Tensor, points: Tensor | None) -> Tensor:
        if points is None:
            return self.labels(ids)
        return dice.as_dice(self.hypotheses._probabilities[ids[:, None], points], self._fair_die)

    def totals(self, ids: Tensor, losses: Tensor) -> Tensor:
        return exact_sum(ordered_sum(losses * self.labels(ids)), ALONE)

    def keep(self, ids: Tensor) -> PoolVoters:
        return PoolVoters(self.count, self.hypotheses._names_of(ids), self._faces)

    def footprint(self) -> budgets.Footprint:
        return budgets.Footprint(shared=2**24, each=72 * self.task.classes * self.points + 64 * self.count)

    def digest(self) -> tuple[object, ...]:
        cells = torch.arange(self.points * self.task.classes, device=self._fair_die.device)
        return (
            "dice",
            self.every_total(hash31(cells, 0).double().view(1, self.points, -1)),
            self.task.labels,
        )

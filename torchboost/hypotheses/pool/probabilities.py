"""A pool whose hypotheses give probabilities, and may abstain."""

import copy
from collections.abc import Iterable
from typing import Any, Self

import torch
from torch import Tensor

from ...runtime import memory as budgets
from ...runtime.inputs import ArrayLike, as_tensor
from ...runtime.memo import Answer, Memo, Turn
from ...runtime.sampling import scrambled
from ...runtime.shards import ALONE
from ...runtime.sums import exact_sum, ordered_sum
from .. import dice
from ..finite import SHORTLIST
from ..matrix import MistakeMatrix
from ..questions import Cheapest, Question, Reply, Responder, Shortlist
from ..seam import as_ids, as_losses
from ..task import Task
from .listed import Listed, PoolVoters

_ROUNDING = 1e-13  # of a total, as a share of the sum of its terms' sizes


class DicePool(Listed):
    """What `Pool.from_probabilities` makes."""

    exact = True
    _first = 0

    def __init__(self, probabilities: ArrayLike, names: Iterable[object] | None) -> None:
        self._chances = dice.as_chances(as_tensor(probabilities, "probabilities"), "probabilities")
        self._total, self.points, others = self._chances.shape
        if not self._chances.numel():
            raise ValueError(
                f"probabilities has {self._total} hypotheses and {self.points} points; it is empty"
            )
        self._classes = others + 1
        self._device = self._chances.device
        self._abstains = bool(self._chances.sum().isnan())
        self._faces: list[bool] | None = None  # of the fair die, once a run has shown which labels occur
        self._name(names, self._total)

    @property
    def nbytes(self) -> int:
        """The size of the stored probabilities."""
        return self._chances.nbytes

    def mistakes(self, y: ArrayLike, costs: ArrayLike | None = None) -> MistakeMatrix:
        """The matrix `[..., H, N]` of what each hypothesis is expected to cost on each point."""
        task = self._task(y, costs)
        return MistakeMatrix(self._for_run(task), task, costs)

    def argmin(self, losses: ArrayLike) -> Tensor:
        """The first hypothesis `[B]` of least expected loss under `losses [B, N, k]`, to float64 accuracy."""
        return self._totals(as_losses(losses, self)).argmin(1)

    def predict(self, ids: ArrayLike, X: Any = None) -> Tensor:
        """The float64 dice `[len(ids), n, k]` of these hypotheses, on the training points or from `X`."""
        chosen = as_ids(ids, self._total, self._device)
        voters = self._voters(chosen, self._classes)
        new = voters.read(self if X is None else X, chosen)
        predictions = voters.completed(new.rows(chosen.to(new.device)), self._classes)
        if predictions.ndim == 2:
            predictions = torch.nn.functional.one_hot(predictions.long(), self._classes)
        return predictions.double()

    def __repr__(self) -> str:
        size = budgets.in_words(self.nbytes)
        return f"Pool({self._total} hypotheses x {self.points} points, as probabilities, {size})"

    def _for_run(self, task: Task) -> Self:
        pool = copy.copy(self)
        occurs = [count > 0 for count in task.counts]
        own_labels = [label < self._classes for label in range(task.classes)]
        pool._faces = occurs if sum(occurs) > 1 else own_labels
        return pool

    def _count(self, classes: int) -> int:
        return self._total

    def _stored(self, ids: Tensor) -> Tensor:
        return self._chances[ids]

    def _fair_die(self, classes: int) -> Tensor:
        return dice.fair_die(self._faces or [True] * classes, self._device)

    def _labels(self, ids: Tensor, classes: int) -> Tensor:
        return dice.as_dice(self._chances[ids], self._fair_die(classes))

    _own_labels = _labels

    def _totals(self, losses: Tensor) -> Tensor:
        classes = losses.shape[2]
        is_complete = classes == self._classes and not self._abstains
        return dice.totals(self._chances, losses, None if is_complete else self._fair_die(classes))

    _every_total = _totals

    def _total_losses(self, ids: Tensor, losses: Tensor) -> Tensor:
        return exact_sum(ordered_sum(losses * self._labels(ids, losses.shape[2])), ALONE)

    def _shortlist(self, losses: Tensor, memo: Memo, turn: Turn) -> Shortlist:
        def search() -> Answer:
            totals, ids = self._totals(losses).sort(dim=1, stable=True)
            error = _ROUNDING * exact_sum(losses.abs().amax(2), ALONE)
            return ids[:, :SHORTLIST], totals[:, 0] - error, totals[:, :SHORTLIST]

        return Shortlist(*memo(turn, search))

    def _cheapest(self, q: Tensor, labels: Tensor, costs: Tensor) -> Cheapest:
        losses = _priced(q, labels, costs)
        ids = self._totals(losses).argmin(1)
        return Cheapest(self._total_losses(ids, losses), ids)

    def _every_loss(self, q: Tensor, labels: Tensor, costs: Tensor) -> Tensor:
        return self._totals(_priced(q, labels, costs)).clamp_(min=0)

    def _runners_up(self, q: Tensor, labels: Tensor, costs: Tensor, count: int) -> Tensor:
        return self._every_loss(q, labels, costs).argsort(dim=1, stable=True)[:, :count]

    def _responder(self, task: Task, memo: Memo, working_set: bool) -> Responder:
        return _DiceResponder(self, task, memo)

    def _voters(self, ids: Tensor, classes: int) -> PoolVoters:
        return PoolVoters(self._total, self._names_of(ids), self._faces or [True] * classes)

    def _bytes_a_prediction(self, classes: int) -> int:
        return 4 * classes

    def _footprint(self, classes: int, working_set: bool) -> budgets.Footprint:
        return budgets.Footprint(shared=2**24, each=72 * classes * self.points + 64 * self._total)

    def _digest(self, task: Task) -> tuple[object, ...]:
        cells = torch.arange(self.points * task.classes, device=self._device)
        probe = scrambled(cells, 0).double().view(1, self.points, task.classes)
        return "dice", self._totals(probe), task.labels


def _priced(q: Tensor, labels: Tensor, costs: Tensor) -> Tensor:
    return q[..., None] * costs.mT[:, labels.long()]


class _DiceResponder(Responder):
    signed = False

    def __init__(self, pool: DicePool, task: Task, memo: Memo) -> None:
        self._pool = pool
        self._task = task
        self._memo = memo

    def respond(self, question: Question) -> Reply:
        best = self._search(question)
        return Reply(best.ids, self._pool._labels(best.ids, self._task.classes).double(), best.loss)

    def least(self, question: Question) -> Tensor:
        return self._search(question).loss

    def _search(self, question: Question) -> Cheapest:
        def search() -> Answer:
            return self._pool._cheapest(question.weights.double(), self._task.labels, question.costs)

        return Cheapest(*self._memo(question.turn, search))

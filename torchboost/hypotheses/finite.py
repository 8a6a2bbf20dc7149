"""Classes whose hypotheses are numbered, so that a scan finds the best one exactly."""

from abc import abstractmethod
from collections.abc import Iterator
from typing import Protocol

import torch
from torch import Tensor

from ..runtime.inputs import ArrayLike
from ..runtime.memo import Answer, Memo, Turn, afresh
from ..runtime.shards import ALONE, Shards
from ..runtime.sums import exact_sum
from .limbs import Limbs
from .matrix import MistakeMatrix, cheapest, every_loss, least_loss_at_most, rounded_weights
from .questions import Cheapest, Question, Reply, Responder, Shortlist
from .scans import Block, Leaders, Screened, leaders_by_remainder, leaders_by_stretch
from .seam import Oracle, as_losses
from .task import Task

BUCKETS = 64
SHORTLIST = 512
_STRETCHES = 1024


class FiniteClass(Oracle):
    """A subclass says how to scan its hypotheses. `seams.Question` explains what a hypothesis's sum is."""

    exact = True
    _device: torch.device
    _by_hypothesis: Shards = ALONE  # the ranks, if each holds some of the hypotheses
    _first = 0  # the id of this rank's first hypothesis

    def mistakes(self, y: ArrayLike, costs: ArrayLike | None = None) -> MistakeMatrix:
        """The matrix `[..., H, N]` of what each hypothesis costs on each point. It is never formed."""
        task = self._task(y, costs)
        return MistakeMatrix(self._for_run(task), task, costs)

    def argmin(self, losses: ArrayLike) -> Tensor:
        """The first hypothesis `[B]` of least total loss under `losses [B, N, k]`, to float64 accuracy."""
        totals, _ = self._scan_totals(as_losses(losses, self), limbs=3)
        return leaders_by_remainder(totals, 1, self._by_hypothesis).ids[:, 0]

    @property
    def _resident(self) -> bool:
        """Whether all of this rank's hypotheses are on its device, so that a scan never waits for the host."""
        return True

    @abstractmethod
    def _count(self, classes: int) -> int:
        """How many hypotheses this rank holds."""

    @abstractmethod
    def _scan_signed(self, weights: Tensor) -> Iterator[Block]:
        """For two labels, this rank's sums of int32 `weights [B, N]` over the points that are labelled 1."""

    @abstractmethod
    def _scan_priced(self, weights: Tensor, labels: Tensor, costs: Tensor) -> Iterator[Block]:
        """For more labels, this rank's sums of int32 `weights [B, N]` times the cost at each point."""

    @abstractmethod
    def _scan_by_label(self, values: Tensor) -> Iterator[Block]:
        """For more labels, this rank's sums of int32 `values [B, k, N]` at the labels that are given."""

    @abstractmethod
    def _own_labels(self, ids: Tensor, classes: int) -> Tensor:
        """The uint8 `[len(ids), N]` labels of hypotheses that this rank holds."""

    def _responder(self, task: Task, memo: Memo, working_set: bool) -> Responder:
        return ScanningResponder(self, task, memo)

    def _shortlist(self, losses: Tensor, memo: Memo, turn: Turn) -> Shortlist:
        def search() -> Answer:
            count = sum(self._by_hypothesis.share(self._count(losses.shape[2])))
            totals, error = self._scan_totals(losses, limbs=2)
            leaders = leaders_by_stretch(totals, count, _STRETCHES, self._by_hypothesis)
            totals_in_order = leaders.sums.sort().values
            return leaders.best(SHORTLIST), totals_in_order[:, 0] - error, totals_in_order[:, :SHORTLIST]

        return Shortlist(*memo(turn, search))

    def _cheapest(self, q: Tensor, labels: Tensor, costs: Tensor) -> Cheapest:
        return cheapest(self, q, labels, costs)

    def _every_loss(self, q: Tensor, labels: Tensor, costs: Tensor) -> Tensor:
        return every_loss(self, q, labels, costs)

    def _every_total(self, values: Tensor) -> Tensor:
        blocks, _ = self._scan_totals(values, limbs=3)
        return torch.cat([block.sums for block in blocks], 1)

    def _least_cost_at_most(self, q: Tensor, labels: Tensor, costs: Tensor) -> Tensor:
        return least_loss_at_most(self, q, labels, costs)

    def _runners_up(self, q: Tensor, labels: Tensor, costs: Tensor, count: int) -> Tensor:
        weights = rounded_weights(q, labels, costs, self._by_point)
        return self._leaders(weights, labels, costs, BUCKETS).best(count)

    def _labels(self, ids: Tensor, classes: int) -> Tensor:
        if self._by_hypothesis.count == 1:
            return self._own_labels(ids, classes)
        nearest = ids.clamp(self._first, self._first + self._count(classes) - 1)
        owned = nearest == ids
        return self._by_hypothesis.sum(self._own_labels(nearest, classes) * owned[:, None])

    def _scan(self, weights: Tensor, labels: Tensor, costs: Tensor) -> Iterator[Block]:
        if costs.shape[-1] == 2:
            return self._scan_signed(weights)
        return self._scan_priced(weights, labels, costs)

    def _screen(
        self, weights: Tensor, labels: Tensor, costs: Tensor, reach: int
    ) -> Iterator[Block | Screened]:
        """A scan that may leave out any hypothesis whose sum is more than `reach` above the least."""
        return self._scan(weights, labels, costs)

    def _best(self, weights: Tensor, labels: Tensor, costs: Tensor) -> Cheapest:
        """The least sum `[B]` on any rank, and the first hypothesis that has it."""
        leaders = self._leaders(weights, labels, costs, 1)
        return Cheapest(leaders.sums[:, 0], leaders.ids[:, 0])

    def _least_sum(self, limbs: Limbs, labels: Tensor, costs: Tensor) -> Tensor:
        """The least sum `[B]` on this rank, under weights of several limbs."""
        blocks = self._scan(limbs.digits, labels, costs.repeat(limbs.count, 1, 1))
        return torch.stack([limbs.combined(block.sums).amin(1) for block in blocks]).amin(0)

    def _leaders(self, weights: Tensor, labels: Tensor, costs: Tensor, buckets: int) -> Leaders:
        return leaders_by_remainder(self._scan(weights, labels, costs), buckets, self._by_hypothesis)

    def _scan_totals(self, losses: Tensor, limbs: int) -> tuple[Iterator[Block], Tensor]:
        """Every hypothesis's total of `losses [B, N, k]`, and the most `[B]` by which one may be off."""
        base = exact_sum(losses[..., 0], self._by_point)[:, None]  # of giving every point the label 0
        if losses.shape[2] == 2:
            rises = Limbs.of((losses[..., 1] - losses[..., 0]).contiguous(), limbs, self._by_point)
            blocks = self._scan_signed(rises.digits)
        else:
            rises = Limbs.of((losses - losses[..., :1]).mT.contiguous(), limbs, self._by_point)
            blocks = self._scan_by_label(rises.digits)
        totals = (Block(block.first, base + rises.combined(block.sums)) for block in blocks)
        return totals, rises.resolution * sum(self._by_point.share(self.points))


class Searchable(Protocol):
    """What a responder needs of a class that can be scanned."""

    points: int
    _shards: Shards

    @property
    def _resident(self) -> bool: ...

    def _best(self, weights: Tensor, labels: Tensor, costs: Tensor) -> Cheapest: ...

    def _leaders(self, weights: Tensor, labels: Tensor, costs: Tensor, buckets: int) -> Leaders: ...

    def _labels(self, ids: Tensor, classes: int) -> Tensor: ...


class ScanningResponder(Responder):
    """Scans the whole class every round."""

    def __init__(self, source: Searchable, task: Task, memo: Memo) -> None:
        self._source = source
        self._task = task
        self._memo = memo
        self.signed = task.classes == 2
        self.repeatable = memo is afresh and source._shards.count == 1 and source._resident

    def respond(self, question: Question) -> Reply:
        best = self._search(question)
        return Reply(best.ids, self._source._labels(best.ids, self._task.classes), best.loss)

    def least(self, question: Question) -> Tensor:
        return self._search(question).loss

    def _search(self, question: Question) -> Cheapest:
        def search() -> Answer:
            return self._source._best(question.weights, self._task.labels, question.costs)

        return Cheapest(*self._memo(question.turn, search))

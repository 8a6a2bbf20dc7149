"""`Oracle`: a class of hypotheses, given by a search and a way to predict."""

import functools
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor

from ..games.costs import as_costs
from ..runtime.files import Saved
from ..runtime.inputs import MAX_CLASSES, ArrayLike, as_codes, as_float64, as_tensor, refuse_entries
from ..runtime.memo import Answer, Memo, Turn
from ..runtime.memory import Footprint
from ..runtime.pickling import NotSaveable
from ..runtime.sampling import scrambled
from ..runtime.shards import ALONE, Shards
from ..runtime.sums import exact_sum, ordered_sum
from . import dice
from .basis import Basis
from .packed_basis import PackedBasis
from .questions import Cheapest, Question, Reply, Responder, Shortlist, Voters
from .task import Task, coding_of, fitting_costs

_LABELS_AT_A_TIME = 2**21


class Oracle(ABC):
    """A class of hypotheses on fixed training points. Subclass it to use a class of your own.

    Set `points` and `exact`, and write `argmin` and `predict`. The class then works wherever a `Pool` does.
    A hypothesis is known by an integer id, and gives the labels 0..k-1. Work runs on the device of `y`.

    >>> from torchboost import boost
    >>> class Thresholds(Oracle):    # hypothesis t labels the points from t on as 1
    ...     points, exact = 4, True
    ...     def argmin(self, losses):
    ...         saving = losses[..., 0] - losses[..., 1]
    ...         return (saving.cumsum(1) - saving).argmin(1)
    ...     def predict(self, ids, X=None):
    ...         return (torch.arange(4) if X is None else X) >= ids[:, None]
    >>> boost(Thresholds(), [0, 0, 1, 1]).ensemble.predict(torch.tensor([1, 9]))
    tensor([0, 1])
    """

    points: int
    """The number N of training points (on this rank, if they are sharded)."""

    exact: bool = False
    """Whether `argmin` really finds the least loss. Only then are lower bounds and gaps claimed."""

    @abstractmethod
    def argmin(self, losses: Tensor) -> ArrayLike:
        """The ids `[B]` of the hypotheses of least total loss, one for each of B problems.

        `losses` is float64 `[B, N, k]`: what giving each label to each point costs. It may have any sign.
        """

    @abstractmethod
    def predict(self, ids: Tensor, X: Any = None) -> ArrayLike:
        """The labels `[len(ids), n]` that these hypotheses give to `X`, or by default to the training points."""

    def describe(self, id: int) -> str:
        """One hypothesis in words."""
        return f"hypothesis {id}"

    # The rest is what the players call. It is all written here in terms of the three methods above, and the
    # built-in classes replace parts of it with their kernels.

    _device: torch.device | None = None
    _classes = 2  # the least number of labels that its hypotheses imply
    _shards: Shards = ALONE  # the ranks that take part
    _by_point: Shards = ALONE  # the same, if each holds some of the points
    _costly = False  # whether a round costs so much that the bounds may as well be reviewed after each

    def _task(self, y: ArrayLike, costs: ArrayLike | None, name: str = "costs") -> Task:
        with self._shards.together():
            given = as_tensor(y, "y").to(device=self._device)
            if given.shape != (self.points,):
                raise ValueError(
                    f"y has shape {list(given.shape)}; expected [{self.points}], one label for each point"
                )
            codes = as_codes(given, "y")
            matrices = None if costs is None else as_costs(costs, name)
        counts = self._by_point.sum(codes.labels.bincount(minlength=MAX_CLASSES))
        in_y = int(counts.nonzero().max()) + 1
        coding = coding_of(given.dtype, self._shards.share(codes.least), in_y)
        matrices = fitting_costs(matrices, name, coding, in_y, self._classes).to(given.device)
        return Task(
            labels=codes.labels.clone(),
            coding=coding,
            costs=matrices.reshape(-1, *matrices.shape[-2:]).clone(memory_format=torch.contiguous_format),
            batch=matrices.shape[:-2],
            counts=counts[: matrices.shape[-1]].tolist(),
        )

    def _for_run(self, task: Task) -> Self:
        """The oracle that one call uses. A class that keeps the hypotheses it has made starts afresh."""
        return self

    def _responder(self, task: Task, memo: Memo, working_set: bool) -> Responder:
        return _ArgminResponder(self, task, memo)

    def _basis(self, task: Task, monotone: Any) -> Basis:
        """The class as `fit_vote` uses it, with the constraints that were given to it."""
        if monotone is not None:
            raise ValueError(
                f"monotone= constrains the features of Stumps, but the class is a {type(self).__name__}"
            )
        return PackedBasis(self, task.classes, task.labels.device)

    def _shortlist(self, losses: Tensor, memo: Memo, turn: Turn) -> Shortlist:
        """Hypotheses of low total loss under `losses [B, N, k]`."""

        def search() -> Answer:
            ids = self._checked_argmin(losses)
            return ids[:, None], self._total_losses(ids, losses)

        return Shortlist(*memo(turn, search))

    def _cheapest(self, q: Tensor, labels: Tensor, costs: Tensor) -> Cheapest:
        """The least expected cost under the weights `q [B, N]` and `costs [B, k, k]`. The class is exact."""
        losses = q[..., None] * costs.mT[:, labels.long()]
        ids = self._checked_argmin(losses)
        return Cheapest(self._total_losses(ids, losses), ids)

    def _least_cost_at_most(self, q: Tensor, labels: Tensor, costs: Tensor) -> Tensor:
        """A figure `[B]` that is no less than `_cheapest`'s loss, and hardly more. It may be quicker to find."""
        return self._cheapest(q, labels, costs).loss

    def _runners_up(self, q: Tensor, labels: Tensor, costs: Tensor, count: int) -> Tensor:
        """Up to `count` ids `[B, c]` that are nearly as cheap, if the class can find them as quickly."""
        return q.new_empty((len(q), 0), dtype=torch.int64)

    def _offers(
        self, q: Tensor, labels: Tensor, costs: Tensor, count: int, memo: Memo, turn: Turn
    ) -> Shortlist:
        """The cheapest hypothesis and up to `count` runners-up, through the checkpoint. The class is exact."""

        def search() -> Answer:
            best = self._cheapest(q, labels, costs)
            others = [self._runners_up(q, labels, costs, count)] if count else []
            return best.loss, torch.cat([best.ids[:, None], *others], 1)

        least, ids = memo(turn, search)
        return Shortlist(ids, least)

    def _labels(self, ids: Tensor, classes: int) -> Tensor:
        """The uint8 `[len(ids), N]` labels of the training points. A pool of probabilities gives dice instead."""
        return _checked_labels(self, ids, None, classes).to(ids.device)

    def _bytes_a_prediction(self, classes: int) -> int:
        """What one entry of `_labels` takes."""
        return 1

    def _tally(self, ids: Tensor, counts: Tensor, classes: int) -> Tensor:
        """The votes `[k, N]` on the training points, when hypothesis `ids[t]` has `counts[t]` of them."""
        step = max(16, _LABELS_AT_A_TIME // self.points)  # so many labels take no more room than their tally
        lots = zip(ids.split(step), counts.split(step))
        tallies = (dice.tally(self._labels(some, classes), shares, classes) for some, shares in lots)
        return functools.reduce(Tensor.add_, tallies)

    def _voters(self, ids: Tensor, classes: int) -> Voters:
        """What a vote of the hypotheses `ids`, distinct and ascending, has to keep."""
        return _OracleVoters(self)

    def _footprint(self, classes: int, working_set: bool) -> Footprint:
        """The memory that searching takes."""
        return Footprint(shared=0, each=(16 * classes + 16) * self.points)

    def _digest(self, task: Task) -> tuple[object, ...]:
        """Values that tell this class and its data from others, and are the same under any sharding."""
        cells = torch.arange(self.points * task.classes, device=task.labels.device)
        probe = self._checked_argmin(scrambled(cells, 0).double().view(1, self.points, task.classes))
        return type(self).__qualname__, probe, self._labels(probe, task.classes), task.labels

    def _checked_argmin(self, losses: Tensor) -> Tensor:
        source = f"the result of {type(self).__name__}.argmin"
        ids = as_tensor(self.argmin(losses.clone()), source)
        if ids.shape != (len(losses),) or ids.is_floating_point():
            raise ValueError(
                f"{source} is {ids.dtype} of shape {list(ids.shape)}; expected [{len(losses)}] whole numbers, "
                "an id for each problem"
            )
        return ids.to(losses.device, torch.int64, copy=True)

    def _total_losses(self, ids: Tensor, losses: Tensor) -> Tensor:
        labels = self._labels(ids, losses.shape[2])
        return exact_sum(losses.gather(2, labels.long()[..., None])[..., 0], self._by_point)


def require_oracle(hypotheses: object) -> Oracle:
    if not isinstance(hypotheses, Oracle):
        raise TypeError(
            f"hypotheses is a {type(hypotheses).__name__}; wrap predictions in Pool(...), features in "
            "Stumps(...), Rules(...) or Trees(...), or a learner in WeakLearner(...), or subclass Oracle"
        )
    points = getattr(hypotheses, "points", None)
    if not hasattr(points, "__index__") or hypotheses.points < 1:
        raise ValueError(
            f"{type(hypotheses).__name__}.points is {points!r}; set it to the number of training points"
        )
    return hypotheses


def as_losses(losses: ArrayLike, oracle: Oracle) -> Tensor:
    """The argument of a built-in class's `argmin`, checked."""
    with oracle._shards.together():
        values = as_float64(losses, "losses", oracle._device)
        shaped = values.ndim == 3 and len(values) > 0 and values.shape[1] == oracle.points
        if not shaped or not oracle._classes <= values.shape[2] <= MAX_CLASSES:
            raise ValueError(
                f"losses has shape {list(values.shape)}; expected [problems, {oracle.points}, k], for k from "
                f"{oracle._classes} to {MAX_CLASSES} labels"
            )
        if not values.sum().isfinite():  # a quick test, which huge losses may fail too
            refuse_entries(values, ~values.isfinite(), "losses", 2, "it must be finite")
    return values


def as_ids(ids: ArrayLike, count: int, device: torch.device | None) -> Tensor:
    """The argument of a built-in class's `predict`, checked against its `count` of hypotheses."""
    values = as_tensor(ids, "ids")
    if values.ndim != 1 or (len(values) and (values.is_floating_point() or values.dtype == torch.bool)):
        raise ValueError(
            f"ids is {values.dtype} of shape {list(values.shape)}; expected a list of whole numbers"
        )
    values = values.to(device=device, dtype=torch.int64).contiguous()
    refuse_entries(values, (values < 0) | (values >= count), "ids", 1, f"the class has {count:,} hypotheses")
    return values


def _checked_labels(oracle: Oracle, ids: Tensor, X: Any, classes: int) -> Tensor:
    source = f"the result of {type(oracle).__name__}.predict"
    labels = as_tensor(oracle.predict(ids.clone(), X), source)
    if labels.ndim != 2 or len(labels) != len(ids) or (X is None and labels.shape[1] != oracle.points):
        columns = oracle.points if X is None else "n"
        raise ValueError(f"{source} has shape {list(labels.shape)}; expected [{len(ids)}, {columns}]")
    if not labels.numel():
        return labels.byte()
    codes = as_codes(labels, source)
    if codes.greatest >= classes:
        raise ValueError(f"{source} holds the label {codes.greatest}, but there are {classes} classes")
    return codes.labels.clone()


class _ArgminResponder(Responder):
    """Puts Hedge's questions to `argmin`, and measures the answers itself."""

    def __init__(self, oracle: Oracle, task: Task, memo: Memo) -> None:
        self._oracle = oracle
        self._task = task
        self._memo = memo
        self.signed = task.classes == 2

    def respond(self, question: Question) -> Reply:
        losses = self._losses(question)
        (ids,) = self._memo(question.turn, lambda: (self._oracle._checked_argmin(losses),))
        labels = self._oracle._labels(ids, self._task.classes)
        if not self._oracle.exact:
            return Reply(ids, labels, None)
        if self.signed:
            return Reply(ids, labels, (question.weights.long() * labels).sum(1).double())
        return Reply(ids, labels, ordered_sum(losses.gather(2, labels.long()[..., None])[..., 0]))

    def least(self, question: Question) -> Tensor | None:
        return self.respond(question).least if self._oracle.exact else None

    def _losses(self, question: Question) -> Tensor:
        weights = question.weights.double()
        if self.signed:
            return torch.stack([-weights, weights], 2).clamp(min=0)
        return weights[..., None] * question.costs.mT[:, self._task.labels.long()]


@dataclass(frozen=True)
class _OracleVoters:
    oracle: Oracle

    def tally(self, X: Any, ids: Tensor, counts: Tensor, classes: int) -> Tensor:
        used, places = ids.unique(return_inverse=True)
        labels = _checked_labels(self.oracle, used, X, classes)
        shares = counts.new_zeros(len(ids), len(used)).scatter_add_(1, places, counts).to(labels.device)
        return torch.stack([dice.tally(labels, own, classes).T for own in shares])

    def describe(self, index: int, labels: list[str]) -> str:
        return self.oracle.describe(index)

    def saved(self) -> Saved:
        raise NotSaveable(
            f"this vote's hypotheses belong to {type(self.oracle).__name__}, so it cannot be saved: a model file "
            "holds only data, never code. Keep its .hypotheses and .weights yourself"
        )

"""The mistake matrix: applied to distributions, never formed."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple, Protocol, Self

import torch
from torch import Tensor

from torchboost_kernels.arithmetic.fixed_point import peak, quantize, row_losses

from ..runtime import memory
from ..runtime.inputs import ArrayLike, as_float64, broadcast_batches, require_non_negative
from ..runtime.shards import Shards
from ..runtime.sums import exact_sum, power_above
from ..runtime.tracing import is_traced, is_tracked
from .limbs import Limbs
from .questions import Cheapest
from .scans import Block, Screened
from .sources import number_of
from .task import Task

_NEAR_TIES = 32  # with more than this for each problem, a precise scan is the cheaper way
_ROUNDING = 0.7  # the most that a rounded weight is off: half a unit, and float32's errors on the way
_PRICING = 0.25  # the most by which a screen's rounding of two terms changes their difference
_TIE = 1e-14  # losses this close, relatively, differ only by rounding
_ENTRIES = 2**22  # of the matrix that are held at a time


class Numbered(Protocol):
    """What the matrix needs of a class."""

    points: int
    _device: torch.device
    _first: int
    _shards: Shards

    def _count(self, classes: int) -> int: ...

    def _own_labels(self, ids: Tensor, classes: int) -> Tensor: ...

    def _cheapest(self, q: Tensor, labels: Tensor, costs: Tensor) -> Cheapest: ...

    def _every_loss(self, q: Tensor, labels: Tensor, costs: Tensor) -> Tensor: ...

    def _every_total(self, values: Tensor) -> Tensor:
        """Each hypothesis's sum `[B, H]` of `values [B, N, k]` at the labels that it gives."""


class Scannable(Protocol):
    """The part of `FiniteClass` that the searches below need."""

    points: int
    _device: torch.device
    _first: int
    _shards: Shards
    _by_point: Shards
    _by_hypothesis: Shards

    def _count(self, classes: int) -> int: ...

    def _scan(self, weights: Tensor, labels: Tensor, costs: Tensor) -> Iterator[Block]: ...

    def _screen(
        self, weights: Tensor, labels: Tensor, costs: Tensor, reach: int
    ) -> Iterator[Block | Screened]: ...

    def _least_sum(self, limbs: Limbs, labels: Tensor, costs: Tensor) -> Tensor: ...

    def _own_labels(self, ids: Tensor, classes: int) -> Tensor: ...


class _Contenders(NamedTuple):
    """Hypothesis `ids[i]` may be the cheapest for `problems[i]`."""

    problems: Tensor
    ids: Tensor


class MistakeMatrix:
    """`M[..., h, x]`, the cost of hypothesis h on point x, for a batch of cost matrices.

    When the class is sharded, `shape`, `dense` and `losses` cover this rank's part, and `argmin` all of it.

    >>> from torchboost import Pool
    >>> M = Pool([[1, 1, 0], [0, 1, 1]]).mistakes([0, 1, 0])
    >>> M.dense()
    tensor([[1., 0., 0.],
            [0., 0., 1.]], dtype=torch.float64)
    >>> M.argmin([0.5, 0.25, 0.25])
    (tensor(0.2500, dtype=torch.float64), tensor(1))
    """

    def __init__(self, source: Numbered, task: Task, costs: ArrayLike | None = None) -> None:
        """`costs` are the task's, as the user gave them."""
        self._source = source
        self._task = task
        self._number = number_of(source)
        self._hypotheses = source._count(task.classes)
        self._costs = task.batched_costs
        if isinstance(costs, Tensor) and (is_traced(costs) or is_tracked(costs)):
            self._costs = costs.to(task.costs, copy=True)

    def __copy__(self) -> Self:
        """It never changes, and so a copy keeps the derivatives of its costs."""
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle or a deep copy holds the costs' values alone, and needs a number of its own."""
        return MistakeMatrix, (self._source, self._task)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A pickle from the time of format 1 has only the first two."""
        MistakeMatrix.__init__(self, state["_source"], state["_task"])

    @property
    def shape(self) -> torch.Size:
        return torch.Size([*self._task.batch, self._source._count(self._task.classes), self._source.points])

    def dense(self) -> Tensor:
        """The whole matrix, in float64, with no derivatives."""
        source = self._source
        costs = self._task.costs
        available = memory.budget(None, source._device)
        advice = "use losses or argmin, which never form it"
        memory.require(8 * self.shape.numel(), available, "the dense matrix", advice)
        matrix = costs.new_empty(len(costs), *self.shape[-2:])
        ids = source._first + torch.arange(matrix.shape[1], device=source._device)
        truth = self._task.labels.long()
        step = max(1, _ENTRIES // (source.points * len(costs)))
        for some, part in zip(ids.split(step), matrix.split(step, 1)):
            predicted = source._own_labels(some, self._task.classes)
            if predicted.ndim == 2:
                part[:] = costs[:, predicted.long(), truth]
            else:
                part[:] = torch.einsum("hxl,blx->bhx", predicted.double(), costs[:, :, truth])
        return matrix.view(self.shape)

    def losses(self, q: ArrayLike) -> Tensor:
        """Every hypothesis's loss `[..., H]` under the non-negative weights `q [..., N]`, to float64 accuracy.

        It is differentiable in `q` and in the costs, also under forward mode, `torch.func` and `torch.compile`.
        """
        if is_traced(q, self._costs) or is_tracked(q, self._costs):
            return self._differentiable_losses(q)
        weights, costs, batch = self._problems(q)
        needed = 24 * len(costs) * self.shape[-2]
        available = memory.budget(None, self._source._device)
        memory.require(
            needed, available, f"listing {self.shape[-2]:,} losses", "use argmin, which lists none"
        )
        return self._source._every_loss(weights, self._task.labels, costs).view(*batch, -1)

    def argmin(self, q: ArrayLike) -> tuple[Tensor, Tensor]:
        """The least loss `[...]` under `q [..., N]`, and the lowest index `[...]` that has it."""
        weights, costs, batch = self._problems(q)
        best = self._source._cheapest(weights, self._task.labels, costs)
        return best.loss.view(batch), best.ids.view(batch)

    def _differentiable_losses(self, q: ArrayLike) -> Tensor:
        from ..games import operators
        from . import linear

        if self._source._shards.count > 1:
            raise ValueError(
                "the losses of a sharded class cannot be differentiated or traced; detach q and the costs"
            )
        weights = q.to(self._costs) if isinstance(q, Tensor) else as_float64(q, "q", self._costs.device)
        self._require_a_weight_for_each_point(weights)
        weights = weights + operators.zeros_if_non_negative(weights.detach(), "q", 1)
        values = weights[..., None] * self._costs.mT[..., self._task.labels.long(), :]
        return linear.totals(values, self._number, self._hypotheses)

    def _require_a_weight_for_each_point(self, weights: Tensor) -> None:
        points = self._source.points
        if weights.shape[-1:] != (points,) or not weights.numel():
            raise ValueError(
                f"q has shape {list(weights.shape)}; expected [..., {points}], a weight for each point"
            )

    def _problems(self, q: ArrayLike) -> tuple[Tensor, Tensor, torch.Size]:
        """Weights `[B, N]` and costs `[B, k, k]`, broadcast against each other, and the batch's shape."""
        task = self._task
        points = self._source.points
        with self._source._shards.together():
            weights = as_float64(q, "q", self._source._device)
            self._require_a_weight_for_each_point(weights)
            require_non_negative(weights, "q", 1)
            batch = broadcast_batches(weights.shape[:-1], "q", task.batch)
        square = task.costs.shape[1:]
        costs = task.costs.view(*task.batch, *square).expand(*batch, *square).reshape(-1, *square)
        return weights.expand(*batch, points).reshape(-1, points).contiguous(), costs.contiguous(), batch

    def __repr__(self) -> str:
        return f"MistakeMatrix(shape={list(self.shape)})"


def cheapest(source: Scannable, q: Tensor, labels: Tensor, costs: Tensor) -> Cheapest:
    """One scan in fixed point, and then a closer look at whatever its rounding could not tell apart."""
    weight_unit = power_above(source._by_point.max(q.amax(1)))
    cost_unit = power_above(costs.amax((1, 2)))
    q = q / weight_unit[:, None]  # exact, and now all below 1
    costs = costs / cost_unit[:, None, None]

    contenders = _near_ties(source, q, labels, costs) or _precise_leaders(source, q, labels, costs)
    losses = _losses_of(contenders, source, q, labels, costs)
    if source._by_hypothesis.count > 1:
        sizes = source._by_hypothesis.share(len(losses))
        losses = source._by_hypothesis.join(losses, sizes)
        contenders = _Contenders(*(source._by_hypothesis.join(part, sizes) for part in contenders))

    problems, ids = contenders
    if len(ids) > len(q):
        least = losses.new_full((len(q),), torch.inf).scatter_reduce_(0, problems, losses, "amin")
        tied = losses <= least[problems] * (1 + _TIE)
        ids = ids.new_zeros(len(q)).scatter_reduce_(0, problems[tied], ids[tied], "amin", include_self=False)
        losses = least
    return Cheapest(losses * weight_unit * cost_unit, ids)


def every_loss(source: Scannable, q: Tensor, labels: Tensor, costs: Tensor) -> Tensor:
    blocks, _ = _precise_losses(source, q, labels, costs)
    return torch.cat([block.sums for block in blocks], 1)


def least_loss_at_most(source: Scannable, q: Tensor, labels: Tensor, costs: Tensor) -> Tensor:
    """The least loss from one scan of two limbs, plus the most that their rounding can hide."""
    limbs = _in_limbs(source, q, labels, costs, 2)
    least = source._least_sum(limbs, labels, costs)
    if costs.shape[-1] == 2:  # signed sums leave out the loss of saying 0 everywhere
        ones = source._by_point.sum(q @ labels.double())
        zeros = source._by_point.sum(q.sum(1)) - ones
        least += zeros * costs[:, 0, 0] + ones * costs[:, 0, 1]
    error = limbs.resolution * costs.amax((1, 2)).clamp(min=1) * sum(source._by_point.share(source.points))
    return -source._by_hypothesis.max(-least) + error


def rounded_weights(q: Tensor, labels: Tensor, costs: Tensor, shards: Shards) -> Tensor:
    """The kernels' weights for a `q` of at most 1. Each is within `_ROUNDING` of its true value."""
    values = q.float()
    if costs.shape[-1] == 2:
        stakes = (costs[:, 1] - costs[:, 0]).float()  # of saying 1 rather than 0, for each true label
        values *= torch.where(labels.bool(), stakes[:, 1:], stakes[:, :1])
    weights, _ = quantize(values, labels, shards.max(peak(values)).clamp(min=1e-30))
    return weights


def _near_ties(source: Scannable, q: Tensor, labels: Tensor, costs: Tensor) -> _Contenders | None:
    """Every hypothesis whose rounded sum is close enough to the least to win, or None if they are many."""
    error = _ROUNDING if costs.shape[-1] == 2 else _ROUNDING + _PRICING
    reach = math.ceil(error * sum(source._by_point.share(source.points)))
    least = None
    found = []
    count = 0
    for part in source._screen(rounded_weights(q, labels, costs, source._by_point), labels, costs, reach):
        own = part.sums.amin(1) if isinstance(part, Block) else part.least
        least = own if least is None else torch.minimum(least, own)
        if isinstance(part, Block):
            problems, places = (part.sums <= least[:, None] + reach).nonzero(as_tuple=True)
            found.append(_Contenders(problems, part.first + places))
        elif found:
            in_reach = (own <= least + reach)[part.problems]
            found.append(_Contenders(part.problems[in_reach], part.ids[in_reach]))
        else:
            found.append(_Contenders(part.problems, part.ids))
        count += found[-1].ids.numel()
        if count > _NEAR_TIES * len(q):
            return None
    return found[0] if len(found) == 1 else _Contenders(*(torch.cat(parts) for parts in zip(*found)))


def _precise_leaders(source: Scannable, q: Tensor, labels: Tensor, costs: Tensor) -> _Contenders:
    """The best of each block, and the first that may tie with it."""
    blocks, noise = _precise_losses(source, q, labels, costs)
    ids = []
    for block in blocks:
        least, best = block.sums.min(1, keepdim=True)
        first_tie = (block.sums <= least * (1 + _TIE) + noise).byte().argmax(1)
        ids += [block.first + best[:, 0], block.first + first_tie]
    return _Contenders(torch.arange(len(q), device=q.device).repeat(len(ids)), torch.cat(ids))


def _precise_losses(
    source: Scannable, q: Tensor, labels: Tensor, costs: Tensor
) -> tuple[Iterator[Block], Tensor]:
    """The losses in blocks, from 57 bits of the weights, and a bound `[B, 1]` on their rounding."""
    limbs = _in_limbs(source, q, labels, costs, 3)
    base = torch.zeros_like(limbs.unit)
    if costs.shape[-1] == 2:  # signed sums leave out the loss of saying 0 everywhere
        base = exact_sum(q * costs[:, 0, labels.long()], source._by_point)[:, None]
    blocks = source._scan(limbs.digits, labels, costs.repeat(3, 1, 1))
    losses = (Block(block.first, (limbs.combined(block.sums) + base).clamp_(min=0)) for block in blocks)
    return losses, base * 2.0**-50


def _in_limbs(source: Scannable, q: Tensor, labels: Tensor, costs: Tensor, count: int) -> Limbs:
    if costs.shape[-1] > 2:
        return Limbs.of(q.clone(), count, source._by_point)
    stakes = costs[:, 1] - costs[:, 0]
    return Limbs.of(stakes.gather(1, labels.long().expand(len(q), -1)).mul_(q), count, source._by_point)


def _losses_of(
    contenders: _Contenders, source: Scannable, q: Tensor, labels: Tensor, costs: Tensor
) -> Tensor:
    """Each contender's loss, added in fixed point so that the order cannot matter."""
    step = max(1, _ENTRIES // max(source._by_point.share(source.points)))
    fine_costs = costs * 2**31
    parts = [
        row_losses(source._own_labels(ids, costs.shape[-1]), labels, fine_costs, q, problems)
        for ids, problems in zip(contenders.ids.split(step), contenders.problems.split(step))
    ]
    whole, fraction = source._by_point.sum(torch.cat(parts, 1)).double()
    return (whole + fraction / 2**31) / 2**31

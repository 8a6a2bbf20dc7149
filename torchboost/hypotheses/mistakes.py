"""The mistake matrix: applied to distributions, never formed."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import torch
from torch import Tensor
from torchboost_kernels import MAX_WEIGHT

from .. import memory
from ..inputs import ArrayLike, as_float64, require_non_negative
from ..sums import exact_sum, power_above
from .base import Task

if TYPE_CHECKING:
    from .finite import FiniteClass

_LIMB = MAX_WEIGHT + 1
_RUNNERS = 32  # with more near-ties than this for each problem, a precise scan is the cheaper way
_TIE = 1e-14  # losses this close, as a share of the total weight, differ only by rounding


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

    def __init__(self, source: "FiniteClass", task: Task) -> None:
        self._source, self._task = source, task
        self._truth = task.labels.long()

    @property
    def shape(self) -> torch.Size:
        return torch.Size([*self._task.batch, self._source._count(self._task.classes), self._source._points])

    def dense(self) -> Tensor:
        """The whole matrix, in float64."""
        source, costs, (count, points) = self._source, self._task.costs, self.shape[-2:]
        available = memory.budget(None, source._device)
        memory.require(8 * self.shape.numel(), available, "the dense matrix", "use losses or argmin, which never form it")
        matrix = costs.new_empty(len(costs), count, points)
        step = max(1, 2**22 // (points * len(costs)))
        for ids, part in zip(torch.arange(count, device=source._device).split(step), matrix.split(step, 1)):
            part[:] = costs[:, source._own_labels(ids + source._first, self._task.classes).long(), self._truth]
        return matrix.view(self.shape)

    def losses(self, q: ArrayLike) -> Tensor:
        """Every hypothesis's loss `[..., H]` under the non-negative weights `q [..., N]`, to float64 accuracy."""
        weights, costs, batch = self._problems(q)
        return torch.cat([block for _, block in self._precise(weights, costs)], 1).view(*batch, -1)

    def argmin(self, q: ArrayLike) -> tuple[Tensor, Tensor]:
        """The least loss `[...]` under `q [..., N]`, and the lowest index `[...]` that has it."""
        weights, costs, batch = self._problems(q)
        loss, ids = self._argmin(weights, costs)
        return loss.view(batch), ids.view(batch)

    def _argmin(self, q: Tensor, costs: Tensor) -> tuple[Tensor, Tensor]:
        """One scan in fixed point, and then a closer look at whatever its rounding could not tell apart."""
        source = self._source
        scaled, unit = self._scaled(q, costs)
        rounded = scaled.clamp(-MAX_WEIGHT, MAX_WEIGHT).round_()
        price = costs.amax((1, 2)) if costs.shape[-1] > 2 else 1
        error = source._by_point.sum(scaled.sub_(rounded).abs_().sum(1)) * price
        tie = _TIE * source._by_point.sum(rounded.abs().sum(1)) * price
        least, runners, count = torch.full_like(unit, torch.inf), [], 0
        for first, sums in source._scan(rounded.int(), self._task.labels, costs):
            least = torch.minimum(least, sums.amin(1))
            close = sums <= (least + 1.001 * error + 2 * tie).to(sums.dtype)[:, None] + (not sums.is_floating_point())
            if (count := count + int(close.count_nonzero())) > _RUNNERS * len(q):
                break
            problem, place = close.nonzero(as_tuple=True)
            runners.append((problem, place + first))
        tie = tie * unit
        if count > _RUNNERS * len(q):
            problem, ids = self._leaders(q, costs, tie)
        else:
            problem, ids = (torch.cat(parts) for parts in zip(*runners))
        step = max(1, 2**20 // max(source._by_point.share(source._points)))
        loss = torch.cat([self._loss_of(q, costs, *pair) for pair in zip(problem.split(step), ids.split(step))])
        if (shards := source._by_hypothesis).count > 1:
            sizes = shards.share(len(ids))
            problem, ids, loss = (shards.join(part, sizes) for part in (problem, ids, loss))
        least = torch.full_like(unit, torch.inf).scatter_reduce_(0, problem, loss, "amin")
        beyond = torch.iinfo(torch.int64).max
        tied = torch.where(loss <= (least + tie)[problem], ids, beyond)
        return least, ids.new_full(least.shape, beyond).scatter_reduce_(0, problem, tied, "amin")

    def _leaders(self, q: Tensor, costs: Tensor, tie: Tensor) -> tuple[Tensor, Tensor]:
        """(problem, hypothesis) pairs that hold the first best hypothesis of each block."""
        ids = [first + (block <= (block.amin(1) + tie)[:, None]).byte().argmax(1) for first, block in self._precise(q, costs)]
        return torch.arange(len(q), device=q.device).repeat(len(ids)), torch.cat(ids)

    def _loss_of(self, q: Tensor, costs: Tensor, problem: Tensor, ids: Tensor) -> Tensor:
        cells = self._source._own_labels(ids, self._task.classes).long().mul_(self._task.classes).add_(self._truth)
        return exact_sum(costs.flatten(1)[problem].gather(1, cells).mul_(q[problem]), self._source._by_point)

    def _precise(self, q: Tensor, costs: Tensor) -> Iterator[tuple[int, Tensor]]:
        """The losses in blocks, from three limbs of the weights: 57 bits."""
        rest, unit = self._scaled(q, costs)
        limbs = []
        for _ in range(3):
            limbs.append(rest.int())
            rest.frac_().mul_(_LIMB)
        constant = exact_sum(q * costs[:, 0, self._truth], self._source._by_point)[:, None] if costs.shape[-1] == 2 else 0
        for first, sums in self._source._scan(torch.cat(limbs), self._task.labels, costs.repeat(3, 1, 1)):
            high, middle, low = sums.double().chunk(3)
            yield first, ((high + (middle + low / _LIMB) / _LIMB) * unit[:, None] + constant).clamp_(min=0)

    def _scaled(self, q: Tensor, costs: Tensor) -> tuple[Tensor, Tensor]:
        """The kernels' weights before rounding, all below 2**19 in magnitude, and their unit `[B]`."""
        values = (costs[:, 1] - costs[:, 0])[:, self._truth].mul_(q) if costs.shape[-1] == 2 else q.clone()
        unit = power_above(self._source._by_point.max(torch.maximum(values.amax(1), -values.amin(1)))) / _LIMB
        return values.div_(unit[:, None]), unit

    def _problems(self, q: ArrayLike) -> tuple[Tensor, Tensor, torch.Size]:
        """Weights `[B, N]` and costs `[B, k, k]`, broadcast against each other, and the batch's shape."""
        task, points = self._task, self._source._points
        with self._source._shards.together():
            weights = as_float64(q, "q", self._source._device)
            if weights.shape[-1:] != (points,) or not weights.numel():
                raise ValueError(f"q has shape {list(weights.shape)}; expected [..., {points}], a weight for each point")
            require_non_negative(weights, "q", 1)
            try:
                batch = torch.broadcast_tensors(weights[..., 0], task.costs[:, 0, 0].view(task.batch))[0].shape
            except RuntimeError:
                raise ValueError(f"q has the batch shape {list(weights.shape[:-1])}, but costs has {list(task.batch)}") from None
        square = task.costs.shape[1:]
        costs = task.costs.view(*task.batch, *square).expand(*batch, *square).reshape(-1, *square)
        return weights.expand(*batch, points).reshape(-1, points).contiguous(), costs.contiguous(), batch

    def __repr__(self) -> str:
        return f"MistakeMatrix(shape={list(self.shape)})"

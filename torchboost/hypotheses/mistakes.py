"""The mistake matrix: applied to distributions, never formed."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from torchboost_kernels import MAX_WEIGHT
from torchboost_kernels.fixed_point import peak, quantize, row_losses

from ..runtime import memory
from ..runtime.inputs import ArrayLike, as_float64, require_non_negative
from ..runtime.sums import exact_sum, power_above
from .base import Task

if TYPE_CHECKING:
    from .finite import FiniteClass

_LIMB = MAX_WEIGHT + 1
_RUNNERS = 32  # with more near-ties than this for each problem, a precise scan is the cheaper way
_ROUNDING = 0.7  # half a unit, and float32's errors on the way
_TIE = 1e-14  # losses this close, relatively, differ only by rounding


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
        memory.require(
            8 * self.shape.numel(), available, "the dense matrix", "use losses or argmin, which never form it"
        )
        matrix = costs.new_empty(len(costs), count, points)
        step = max(1, 2**22 // (points * len(costs)))
        for ids, part in zip(torch.arange(count, device=source._device).split(step), matrix.split(step, 1)):
            part[:] = costs[
                :, source._own_labels(ids + source._first, self._task.classes).long(), self._truth
            ]
        return matrix.view(self.shape)

    def losses(self, q: ArrayLike) -> Tensor:
        """Every hypothesis's loss `[..., H]` under the non-negative weights `q [..., N]`, to float64 accuracy."""
        weights, costs, batch = self._problems(q)
        return torch.cat([block for _, block, _ in self._precise(weights, costs)], 1).view(*batch, -1)

    def argmin(self, q: ArrayLike) -> tuple[Tensor, Tensor]:
        """The least loss `[...]` under `q [..., N]`, and the lowest index `[...]` that has it."""
        weights, costs, batch = self._problems(q)
        loss, ids = self._argmin(weights, costs)
        return loss.view(batch), ids.view(batch)

    def _argmin(self, q: Tensor, costs: Tensor) -> tuple[Tensor, Tensor]:
        """One scan in fixed point, and then a closer look at whatever its rounding could not tell apart."""
        source, points = self._source, self._source._by_point.share(self._source._points)
        heaviest, dearest = power_above(source._by_point.max(q.amax(1))), power_above(costs.amax((1, 2)))
        q, costs = q / heaviest[:, None], costs / dearest[:, None, None]  # exact, and now all below 1
        weights, least, runners, count = self._rounded(q, costs), None, [], 0
        for first, sums in source._scan(weights, self._task.labels, costs):
            least = sums.amin(1) if least is None else torch.minimum(least, sums.amin(1))
            problem, place = (sums <= least[:, None] + math.ceil(_ROUNDING * sum(points))).nonzero(
                as_tuple=True
            )
            if (count := count + len(place)) > _RUNNERS * len(q):
                break
            runners.append((problem, place + first))
        problem, ids = self._leaders(q, costs) if count > _RUNNERS * len(q) else map(torch.cat, zip(*runners))
        step, fine = max(1, 2**22 // max(points)), costs * 2**31
        parts = [
            row_losses(source._own_labels(some, self._task.classes), self._task.labels, fine, q, own)
            for some, own in zip(ids.split(step), problem.split(step))
        ]
        whole, fraction = source._by_point.sum(torch.cat(parts, 1)).double()
        loss = (whole + fraction / 2**31) / 2**31
        if (shards := source._by_hypothesis).count > 1:
            sizes = shards.share(len(ids))
            problem, ids, loss = (shards.join(part, sizes) for part in (problem, ids, loss))
        if len(ids) > len(q):
            least = loss.new_full((len(q),), torch.inf).scatter_reduce_(0, problem, loss, "amin")
            tied = loss <= least[problem] * (1 + _TIE)
            loss, ids = (
                least,
                ids.new_zeros(len(q)).scatter_reduce_(
                    0, problem[tied], ids[tied], "amin", include_self=False
                ),
            )
        return loss * heaviest * dearest, ids

    def _rounded(self, q: Tensor, costs: Tensor) -> Tensor:
        """The kernels' weights for a `q` of at most 1. Each is within `_ROUNDING` of its true value."""
        values = q.float()
        if costs.shape[-1] == 2:
            stakes = (costs[:, 1] - costs[:, 0]).float()
            values *= torch.where(self._task.labels.bool(), stakes[:, 1:], stakes[:, :1])
        return quantize(values, self._task.labels, self._source._by_point.max(peak(values)).clamp(min=1e-30))[
            0
        ]

    def _leaders(self, q: Tensor, costs: Tensor) -> tuple[Tensor, Tensor]:
        """(problem, hypothesis) pairs for the best of each block, and for the first that may tie with it."""
        ids = []
        for first, block, noise in self._precise(q, costs):
            least, best = block.min(1, keepdim=True)
            ids += [first + best[:, 0], first + (block <= least * (1 + _TIE) + noise).byte().argmax(1)]
        return torch.arange(len(q), device=q.device).repeat(len(ids)), torch.cat(ids)

    def _precise(self, q: Tensor, costs: Tensor) -> Iterator[tuple[int, Tensor, Tensor]]:
        """The losses in blocks, from three limbs of the weights (57 bits), and a bound on their rounding."""
        shards, binary = self._source._by_point, costs.shape[-1] == 2
        rest = (costs[:, 1] - costs[:, 0])[:, self._truth].mul_(q) if binary else q.clone()
        unit = power_above(shards.max(rest.abs().amax(1, keepdim=True))) / _LIMB
        limbs = [rest.div_(unit).int(), rest.frac_().mul_(_LIMB).int(), rest.frac_().mul_(_LIMB).int()]
        constant = (
            exact_sum(q * costs[:, 0, self._truth], shards)[:, None] if binary else torch.zeros_like(unit)
        )
        for first, sums in self._source._scan(torch.cat(limbs), self._task.labels, costs.repeat(3, 1, 1)):
            high, middle, low = sums.double().chunk(3)
            yield (
                first,
                ((high + (middle + low / _LIMB) / _LIMB) * unit + constant).clamp_(min=0),
                constant * 2.0**-50,
            )

    def _problems(self, q: ArrayLike) -> tuple[Tensor, Tensor, torch.Size]:
        """Weights `[B, N]` and costs `[B, k, k]`, broadcast against each other, and the batch's shape."""
        task, points = self._task, self._source._points
        with self._source._shards.together():
            weights = as_float64(q, "q", self._source._device)
            if weights.shape[-1:] != (points,) or not weights.numel():
                raise ValueError(
                    f"q has shape {list(weights.shape)}; expected [..., {points}], a weight for each point"
                )
            require_non_negative(weights, "q", 1)
            try:
                batch = torch.broadcast_tensors(weights[..., 0], task.costs[:, 0, 0].view(task.batch))[
                    0
                ].shape
            except RuntimeError:
                raise ValueError(
                    f"q has the batch shape {list(weights.shape[:-1])}, but costs has {list(task.batch)}"
                ) from None
        square = task.costs.shape[1:]
        costs = task.costs.view(*task.batch, *square).expand(*batch, *square).reshape(-1, *square)
        return weights.expand(*batch, points).reshape(-1, points).contiguous(), costs.contiguous(), batch

    def __repr__(self) -> str:
        return f"MistakeMatrix(shape={list(self.shape)})"

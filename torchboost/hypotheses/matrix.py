"""The mistake matrix: applied to distributions, never formed."""

from abc import abstractmethod
from typing import Any, Self

import torch
from torch import Tensor

from ..runtime import memory
from ..runtime.inputs import ArrayLike, as_float64, broadcast_batches, require_non_negative
from ..runtime.tracing import is_traced, is_tracked
from .built_in import as_losses
from .numbered import NumberedSearch
from .seam import Oracle
from .sources import number_of
from .task import Task

_ENTRIES = 2**22  # of the matrix that are held at a time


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

    def __init__(self, hypotheses: "Numbered", task: Task, costs: ArrayLike | None = None) -> None:
        """Bind the class to a task. `costs` are the task's as the user gave them, with any derivatives."""
        self._search = hypotheses.bind(task)
        self._task = task
        self._number = number_of(self._search)
        self._hypotheses = self._search.count
        self._device = task.labels.device
        self._costs = task.batched_costs
        if isinstance(costs, Tensor) and (is_traced(costs) or is_tracked(costs)):
            self._costs = costs.to(task.costs, copy=True)

    def __copy__(self) -> Self:
        """Return the matrix itself, which never changes, so that a copy keeps the derivatives of its costs."""
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        """Rebuild a pickle or a deep copy from the costs' values alone, so that it gets a number of its own."""
        return MistakeMatrix, (self._search.hypotheses, self._task)

    @property
    def shape(self) -> torch.Size:
        return torch.Size([*self._task.batch, self._hypotheses, self._search.points])

    def dense(self) -> Tensor:
        """Return the whole matrix, in float64, with no derivatives."""
        search = self._search
        costs = self._task.costs
        available = memory.budget(None, self._device)
        advice = "use losses or argmin, which never form it"
        memory.require(8 * self.shape.numel(), available, "the dense matrix", advice)
        matrix = costs.new_empty(len(costs), *self.shape[-2:])
        ids = search.first + torch.arange(matrix.shape[1], device=self._device)
        truth = self._task.labels.long()
        step = max(1, _ENTRIES // (search.points * len(costs)))
        for some, part in zip(ids.split(step), matrix.split(step, 1)):
            predicted = search.own_labels(some)
            if predicted.ndim == 2:
                part[:] = costs[:, predicted.long(), truth]
            else:
                part[:] = torch.einsum("hxl,blx->bhx", predicted.double(), costs[:, :, truth])
        return matrix.view(self.shape)

    def losses(self, q: ArrayLike) -> Tensor:
        """Return every hypothesis's loss `[..., H]` under the non-negative weights `q [..., N]`, to float64 accuracy.

        It is differentiable in `q` and in the costs, also under forward mode, `torch.func` and `torch.compile`.
        """
        if is_traced(q, self._costs) or is_tracked(q, self._costs):
            return self._differentiable_losses(q)
        weights, costs, batch = self._problems(q)
        needed = 24 * len(costs) * self.shape[-2]
        available = memory.budget(None, self._device)
        memory.require(
            needed, available, f"listing {self.shape[-2]:,} losses", "use argmin, which lists none"
        )
        return self._search.every_loss(weights, costs).view(*batch, -1)

    def argmin(self, q: ArrayLike) -> tuple[Tensor, Tensor]:
        """Return the least loss `[...]` under `q [..., N]`, and the lowest index `[...]` that has it."""
        weights, costs, batch = self._problems(q)
        best = self._search.best(weights, costs)
        return best.least.view(batch), best.ids.view(batch)

    def _differentiable_losses(self, q: ArrayLike) -> Tensor:
        from ..games import operators
        from . import linear

        if self._search.shards.count > 1:
            raise ValueError(
                "the losses of a sharded class cannot be differentiated or traced; detach q and the costs"
            )
        weights = q.to(self._costs) if isinstance(q, Tensor) else as_float64(q, "q", self._costs.device)
        self._require_a_weight_for_each_point(weights)
        weights = weights + operators.zeros_if_non_negative(weights.detach(), "q", 1)
        values = weights[..., None] * self._costs.mT[..., self._task.labels.long(), :]
        return linear.totals(values, self._number, self._hypotheses)

    def _require_a_weight_for_each_point(self, weights: Tensor) -> None:
        points = self._search.points
        if weights.shape[-1:] != (points,) or not weights.numel():
            raise ValueError(
                f"q has shape {list(weights.shape)}; expected [..., {points}], a weight for each point"
            )

    def _problems(self, q: ArrayLike) -> tuple[Tensor, Tensor, torch.Size]:
        """Return weights `[B, N]` and costs `[B, k, k]`, broadcast against each other, and the batch's shape."""
        task = self._task
        points = self._search.points
        with self._search.shards.together():
            weights = as_float64(q, "q", self._device)
            self._require_a_weight_for_each_point(weights)
            require_non_negative(weights, "q", 1)
            batch = broadcast_batches(weights.shape[:-1], "q", task.batch)
        square = task.costs.shape[1:]
        costs = task.costs.view(*task.batch, *square).expand(*batch, *square).reshape(-1, *square)
        return weights.expand(*batch, points).reshape(-1, points).contiguous(), costs.contiguous(), batch

    def __repr__(self) -> str:
        return f"MistakeMatrix(shape={list(self.shape)})"


class Numbered(Oracle):
    """A class whose hypotheses are numbered, and so has a mistake matrix."""

    exact = True
    _device: torch.device

    @abstractmethod
    def bind(self, task: Task) -> NumberedSearch: ...

    def mistakes(self, y: ArrayLike, costs: ArrayLike | None = None) -> MistakeMatrix:
        """Return the matrix `[..., H, N]` of what each hypothesis costs on each point. It is never formed."""
        return MistakeMatrix(self, self._checked_task(y, costs, "costs"), costs)

    def argmin(self, losses: ArrayLike) -> Tensor:
        """Return the first hypothesis `[B]` of least total loss under `losses [B, N, k]`, to float64 accuracy."""
        values = as_losses(losses, self)
        return self._unlabelled(values.shape[2]).argmin(values)

    def _unlabelled(self, classes: int) -> NumberedSearch:
        return self.bind(Task.unlabelled(self.points, classes, self._device))

"""Classes whose hypotheses are numbered, so that a scan finds the best one exactly."""

from abc import abstractmethod
from collections.abc import Iterator

import torch
from torch import Tensor

from ..runtime.inputs import ArrayLike
from ..runtime.shards import ALONE, Shards
from .base import Hypotheses, Oracle, Task, Voters
from .mistakes import MistakeMatrix

BUCKETS = 64


class FiniteClass(Hypotheses):
    """A sum below is a hypothesis's loss under int32 `weights [B, N]`.

    With two labels the weights are signed and the sum runs over the points labelled 1. With more, each
    weight is multiplied by the cost of the point's label.
    """

    _by_hypothesis: Shards = ALONE
    _first = 0  # the number of this rank's first hypothesis

    def mistakes(self, y: ArrayLike, costs: ArrayLike | None = None) -> MistakeMatrix:
        """The matrix `[..., H, N]` of what each hypothesis costs on each point. It is never formed."""
        return MistakeMatrix(self, self._task(y, costs))

    @abstractmethod
    def _count(self, classes: int) -> int:
        """How many hypotheses this rank holds."""

    @abstractmethod
    def _scan(self, weights: Tensor, labels: Tensor, costs: Tensor) -> Iterator[tuple[int, Tensor]]:
        """This rank's sums in blocks `[B, h]`, each with the number of its first hypothesis."""

    @abstractmethod
    def _own_labels(self, ids: Tensor, classes: int) -> Tensor:
        """The uint8 `[len(ids), N]` labels of hypotheses that this rank holds."""

    @abstractmethod
    def _voters(self, ids: Tensor, classes: int) -> Voters: ...

    def _oracle(self, task: Task, working_set: bool) -> Oracle:
        return ScanningOracle(self, task)

    def _labels(self, ids: Tensor, classes: int) -> Tensor:
        if self._by_hypothesis.count == 1:
            return self._own_labels(ids, classes)
        own = ids.clamp(self._first, self._first + self._count(classes) - 1)
        return self._by_hypothesis.sum(self._own_labels(own, classes) * (own == ids)[:, None])

    def _best(self, weights: Tensor, labels: Tensor, costs: Tensor) -> tuple[Tensor, Tensor]:
        """The least sum `[B]` on any rank, and the first hypothesis that has it."""
        least, ids = self._shortlist(weights, labels, costs, 1)
        return least[:, 0], ids[:, 0]

    def _shortlist(
        self, weights: Tensor, labels: Tensor, costs: Tensor, buckets: int = BUCKETS
    ) -> tuple[Tensor, Tensor]:
        """As `_best`, `[B, buckets]`, for each remainder of the hypothesis's number. An empty bucket has inf.

        This stands in for a top-k search: it is one pass, and no tie depends on blocks or shards.
        """
        least = ids = None
        for first, sums in self._scan(weights, labels, costs):
            found, place = _bucket_minima(sums, first, buckets)
            if least is None or ids is None:
                least, ids = found, place
            else:
                least, ids = torch.minimum(found, least), torch.where(found < least, place, ids)
        assert least is not None and ids is not None
        if self._by_hypothesis.count > 1:
            both = self._by_hypothesis.stack(torch.stack([least, ids.double()]))
            least, rank = both[:, 0].min(0)
            ids = both[:, 1].gather(0, rank[None])[0].long()
        return least, ids


def _bucket_minima(sums: Tensor, first: int, buckets: int) -> tuple[Tensor, Tensor]:
    if buckets == 1:
        least, place = sums.min(1, keepdim=True)
        return least.double(), place + first
    (problems, size), before = sums.shape, first % buckets
    padded = sums.new_empty((problems, -(-(before + size) // buckets) * buckets), dtype=torch.float64)
    padded[:, :before], padded[:, before : before + size], padded[:, before + size :] = (
        torch.inf,
        sums,
        torch.inf,
    )
    least, row = padded.view(problems, -1, buckets).min(1)
    return least, row * buckets + torch.arange(first - before, first - before + buckets, device=sums.device)


class ScanningOracle(Oracle):
    """Scans the whole class every round."""

    def __init__(self, source: FiniteClass, task: Task) -> None:
        self.source, self.task, self.signed = source, task, task.classes == 2

    def respond(self, weights: Tensor, thorough: bool) -> tuple[Tensor, Tensor, Tensor | None]:
        least, ids = self._search(weights)
        return ids, self.source._labels(ids, self.task.classes), least

    def least(self, weights: Tensor) -> Tensor:
        return self._search(weights)[0]

    def cheapest(self, costs: Tensor) -> tuple[Tensor, Tensor, bool]:
        ids = MistakeMatrix(self.source, self.task)._argmin(costs.new_ones(1, self.source._points), costs)[1]
        return ids, self.source._labels(ids, self.task.classes), True

    def voters(self, ids: Tensor) -> Voters:
        return self.source._voters(ids, self.task.classes)

    def _search(self, weights: Tensor) -> tuple[Tensor, ...]:
        return self.journal.recall(
            lambda: self.source._best(weights, self.task.labels, self.costs), weights.device
        )

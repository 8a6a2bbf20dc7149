"""A finite pool of hypotheses, given by their predictions."""

import dataclasses
from collections.abc import Iterable, Iterator
from typing import Any, Self

import torch
from torch import Tensor
from torch.distributed import ProcessGroup

from torchboost_kernels.histogram import histogram
from torchboost_kernels.pool import BLOCK, pool_sums

from ..runtime import files
from ..runtime import memory as budgets
from ..runtime.inputs import ArrayLike, as_codes, as_tensor
from ..runtime.sampling import scrambled
from ..runtime.shards import Shards
from ..runtime.sums import ordered_sum
from . import segments as storage
from .base import Oracle, Task
from .finite import FiniteClass, ScanningOracle
from .segments import Packer, Segment
from .working_set import MIN_POOL, SLOTS, WorkingSetOracle

_HISTOGRAM_CELLS = 2**17  # for one problem, when there are more than two labels


class Pool(FiniteClass):
    """Hypotheses given by the labels `predictions [H, N]` that they assign to the training points.

    A pool of two labels takes one bit an entry, and any other one byte. It stays on the device of
    `predictions`; if `device` names another, each scan streams it there. With a process `group`, each rank
    passes its own hypotheses, and they are numbered in rank order.

    >>> Pool([[1, 1, 0], [0, 1, 1]])
    Pool(2 hypotheses x 3 points, 128 bytes)
    """

    def __init__(
        self,
        predictions: ArrayLike,
        *,
        device: torch.device | str | None = None,
        group: ProcessGroup | None = None,
    ) -> None:
        self._pack([predictions], "predictions", device, Shards(group))

    @classmethod
    def from_chunks(
        cls,
        chunks: Iterable[ArrayLike],
        *,
        device: torch.device | str | None = None,
        group: ProcessGroup | None = None,
    ) -> Self:
        """A pool from chunks `[h, N]` of its predictions, which never need to exist all at once."""
        pool = cls.__new__(cls)
        pool._pack(chunks, "chunks", device, Shards(group))
        return pool

    @staticmethod
    def write(path: files.PathLike, chunks: Iterable[ArrayLike]) -> None:
        """Pack chunks `[h, N]` of predictions straight into a file for `Pool.open`, which may exceed memory."""
        storage.write(path, chunks)

    @classmethod
    def open(
        cls,
        path: files.PathLike,
        *,
        memory: float | None = None,
        device: torch.device | str = "cpu",
        group: ProcessGroup | None = None,
    ) -> Self:
        """A pool that maps its file a piece at a time, holding at most `memory` bytes of it.

        With a `group`, each rank opens a file of its own hypotheses.
        """
        pool, shards = cls.__new__(cls), Shards(group)
        with shards.together():
            segments, classes = storage.read(path)
            available = budgets.budget(memory, torch.device(device))
            smallest = max(segment.nbytes // segment.shape[0] for segment in segments)
            budgets.require(4 * smallest, available, f"scanning {path}", "raise memory=")
            # A scan holds two pieces, and a GPU two pinned copies as well.
            segments = [piece for segment in segments for piece in segment.split(available // 4)]
        pool._adopt(segments, classes, torch.device(device), shards)
        return pool

    @property
    def shape(self) -> torch.Size:
        """`[H, N]`, counting the hypotheses of all ranks."""
        return torch.Size([self._total, self._points])

    @property
    def nbytes(self) -> int:
        """The size of this rank's packed predictions."""
        return sum(segment.nbytes for segment in self._segments)

    def __repr__(self) -> str:
        return f"Pool({self._total} hypotheses x {self._points} points, {budgets.in_words(self.nbytes)})"

    def _pack(
        self, chunks: Iterable[ArrayLike], name: str, device: torch.device | str | None, shards: Shards
    ) -> None:
        packer = Packer(name)
        with shards.together():
            segments = list(packer.segments(chunks))
        self._adopt(
            segments,
            packer.classes,
            segments[0].load().device if device is None else torch.device(device),
            shards,
        )

    def _adopt(self, segments: list[Segment], classes: int, device: torch.device, shards: Shards) -> None:
        self._device, self._points = torch.empty(0, device=device).device, segments[0].points
        self._shards = self._by_hypothesis = shards
        shards.require_same(self._points, "number of points")
        counts = shards.share(sum(segment.count for segment in segments))
        self._first, self._own, self._total = sum(counts[: shards.rank]), counts[shards.rank], sum(counts)
        self._classes = max(shards.share(classes))
        self._segments = [
            dataclasses.replace(segment, first=segment.first + self._first) for segment in segments
        ]

    def _count(self, classes: int) -> int:
        return self._own

    def _oracle(self, task: Task, working_set: bool) -> Oracle:
        return (
            WorkingSetOracle(self, task)
            if working_set and self._total >= MIN_POOL
            else ScanningOracle(self, task)
        )

    def _scan(self, weights: Tensor, labels: Tensor, costs: Tensor) -> Iterator[tuple[int, Tensor]]:
        classes = costs.shape[-1]
        for segment, data in storage.stream(self._segments, self._device):
            if classes == 2:
                yield segment.first, pool_sums(data[None], weights)[:, : segment.count]
                continue
            here = dataclasses.replace(segment, data=data)
            for piece in here.split(
                max(1, _HISTOGRAM_CELLS // classes**2) * self._points // (8 if here.packed else 1)
            ):
                rows = piece.labels(torch.arange(piece.count)) if piece.packed else piece.load()
                yield piece.first, self._byte_sums(rows, weights, labels, costs)

    @staticmethod
    def _byte_sums(rows: Tensor, weights: Tensor, labels: Tensor, costs: Tensor) -> Tensor:
        """Each hypothesis's weighted confusion matrix is a histogram of its labels by class; price that."""
        classes = costs.shape[-1]
        confusion = histogram(
            rows,
            torch.arange(len(rows), device=rows.device),
            weights,
            labels.short(),
            (classes, classes),
            True,
        )
        return ordered_sum(ordered_sum(confusion * costs.permute(2, 1, 0)[:, None], 0), 1).T

    def _own_labels(self, ids: Tensor, classes: int) -> Tensor:
        if len(self._segments) == 1:
            return self._segments[0].labels(ids - self._first if self._first else ids).to(self._device)
        labels = ids.new_empty((len(ids), self._points), dtype=torch.uint8)
        owner = (
            torch.bucketize(ids, ids.new_tensor([segment.first for segment in self._segments]), right=True)
            - 1
        )
        for position in owner.unique().tolist():
            segment, rows = self._segments[position], (owner == position).nonzero()[:, 0]
            labels[rows] = segment.labels(ids[rows] - segment.first).to(self._device)
        return labels

    def _voters(self, ids: Tensor, classes: int) -> "PoolVoters":
        return PoolVoters(self._total)

    def _scratch(self, classes: int, working_set: bool) -> tuple[int, int]:
        widest = max(segment.count for segment in self._segments) + BLOCK
        streamed = 2 * max(
            (segment.nbytes for segment in self._segments if not isinstance(segment.data, Tensor)), default=0
        )
        scan = (
            12 * self._points + 24 * widest
            if classes == 2
            else 24 * min(_HISTOGRAM_CELLS, widest * classes**2)
        )
        if not (working_set and self._total >= MIN_POOL):
            return streamed, scan
        return streamed + 128 * self._points, scan + SLOTS * self._points // (8 if classes == 2 else 1)

    def _digest(self, task: Task) -> tuple[object, ...]:
        weights = (scrambled(torch.arange(self._points, device=self._device), 0) >> 13).int()[None]
        total = torch.zeros(1, dtype=torch.int64, device=self._device)
        for first, sums in self._scan(weights, task.labels, task.costs[:1] / task.costs[0].max()):
            total += (
                sums[0].long() * scrambled(torch.arange(first, first + sums.shape[1], device=self._device), 1)
            ).sum()
        return "pool", tuple(self.shape), self._shards.sum(total), task.labels


@dataclasses.dataclass(frozen=True)
class PoolVoters:
    """A vote over a pool of `size` hypotheses, applied to their predictions on new points."""

    size: int

    def tally(self, X: Any, ids: Tensor, counts: Tensor, classes: int) -> Tensor:
        given = X if isinstance(X, Pool) else as_tensor(X, "X")
        if len(given.shape) != 2 or given.shape[0] != self.size:
            raise ValueError(
                f"X has shape {list(given.shape)}; expected [{self.size}, n], the pool's predictions on the new points"
            )
        device, points = given._device if isinstance(given, Pool) else given.device, given.shape[1]
        used, place = ids.to(device).unique(return_inverse=True)
        weights = torch.zeros(len(ids), len(used), dtype=torch.float64, device=device).scatter_add_(
            1, place, counts.to(device)
        )
        votes, step = weights.new_zeros(len(ids), points, classes), max(1, 2**22 // max(points, 1))
        for rows, share in zip(used.split(step), weights.split(step, 1)) if points else ():
            labels = (
                given._labels(rows, classes)
                if isinstance(given, Pool)
                else as_codes(given[rows], "the voters' rows of X")[0]
            )
            if (highest := int(labels.max())) >= classes:
                raise ValueError(f"X holds the label {highest}, but the ensemble has {classes} classes")
            for label in range(classes):  # counts are whole numbers, so these products are exact
                votes[..., label] += share @ (labels == label).double()
        return votes

    def describe(self, index: int, labels: list[str]) -> str:
        return f"hypothesis {index}"

    def saved(self) -> tuple[dict[str, Any], dict[str, Tensor]]:
        return {"voters": "pool", "size": self.size}, {}

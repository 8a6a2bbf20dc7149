"""A finite pool of hypotheses, given by their predictions."""

import dataclasses
from collections.abc import Iterable, Iterator
from typing import Any, Self

import torch
from torch import Tensor
from torch.distributed import ProcessGroup

from torchboost_kernels.pool.priced import priced_sums
from torchboost_kernels.pool.rows import copy_bits, copy_labels, pick
from torchboost_kernels.pool.sums import BLOCK, packed_shape, pool_sums

from ...runtime import files
from ...runtime import memory as budgets
from ...runtime.inputs import ArrayLike
from ...runtime.memo import Memo
from ...runtime.sampling import scrambled
from ...runtime.shards import Shards
from ..finite import BUCKETS, FiniteClass, ScanningResponder
from ..questions import Question, Reply, Responder
from ..scans import Block, Screened
from ..seam import as_ids
from ..task import Task
from ..working_set import MIN_POOL, SLOTS, WorkingSetResponder
from . import byte_rows, screens
from . import segments as storage
from .listed import Listed, PoolVoters
from .probabilities import DicePool
from .segments import Packer, Segment

_HISTOGRAM_CELLS = 2**17  # for one problem, when there are more than two labels


class Pool(FiniteClass, Listed):
    """Hypotheses given by the labels `predictions [H, N]` that they assign to the training points.

    A pool of two labels takes one bit an entry, and any other one byte. It stays on the device of
    `predictions`; if `device` names another, each scan streams it there. With a process `group`, each rank
    passes its own hypotheses, and they are numbered in rank order.

    `predictions` may be a sparse matrix of SciPy's or torch's, which is packed a few rows at a time. With `names`,
    one for each hypothesis, a vote describes itself in them, and can predict from a frame of its voters' columns.

    >>> Pool([[1, 1, 0], [0, 1, 1]])
    Pool(2 hypotheses x 3 points, 128 bytes)
    """

    def __init__(
        self,
        predictions: ArrayLike,
        names: Iterable[object] | None = None,
        *,
        device: torch.device | str | None = None,
        group: ProcessGroup | None = None,
    ) -> None:
        self._pack([predictions], "predictions", device, Shards(group))
        self._name(names, self._own)

    @staticmethod
    def from_probabilities(probabilities: ArrayLike, names: Iterable[object] | None = None) -> DicePool:
        """A pool of dice, from the probabilities `[H, N]` of label 1, or `[H, N, k]` of every label.

        A hypothesis costs what its die is expected to, and a vote adds up its voters' probabilities. Where they
        are NaN it abstains: it rolls a fair die over the labels that occur in `y`. Probabilities are kept to
        2**-24, in four bytes for each label but the first.

        >>> pool = Pool.from_probabilities([[0.25, 1.0], [float("nan"), 1.0]], names=["model", "rule"])
        >>> pool.mistakes([0, 1]).dense()
        tensor([[0.2500, 0.0000],
                [0.5000, 0.0000]], dtype=torch.float64)
        """
        return DicePool(probabilities, names)

    @classmethod
    def from_chunks(
        cls,
        chunks: Iterable[ArrayLike],
        *,
        names: Iterable[object] | None = None,
        device: torch.device | str | None = None,
        group: ProcessGroup | None = None,
    ) -> Self:
        """A pool from chunks `[h, N]` of its predictions, which never need to exist all at once."""
        pool = cls.__new__(cls)
        pool._pack(chunks, "chunks", device, Shards(group))
        pool._name(names, pool._own)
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
        names: Iterable[object] | None = None,
        memory: float | None = None,
        device: torch.device | str = "cpu",
        group: ProcessGroup | None = None,
    ) -> Self:
        """A pool that maps its file a piece at a time, holding at most `memory` bytes of it.

        With a `group`, each rank opens a file of its own hypotheses.
        """
        shards = Shards(group)
        with shards.together():
            segments, classes = storage.read(path)
            available = budgets.budget(memory, torch.device(device))
            smallest = max(segment.nbytes // segment.shape[0] for segment in segments)
            budgets.require(4 * smallest, available, f"scanning {path}", "raise memory=")
            # A scan holds two pieces, and a GPU two pinned copies as well.
            segments = [piece for segment in segments for piece in segment.split(available // 4)]
        pool = cls.__new__(cls)
        pool._adopt(segments, classes, torch.device(device), shards)
        pool._name(names, pool._own)
        return pool

    @property
    def nbytes(self) -> int:
        """The size of this rank's packed predictions."""
        return sum(segment.nbytes for segment in self._segments)

    def predict(self, ids: ArrayLike, X: Any = None) -> Tensor:
        """The rows `ids` of the pool, or of `X [H, n]`, its predictions on new points, as labels 0..k-1."""
        chosen = as_ids(ids, self._total, self._device)
        new = self._voters(chosen, self._classes).read(self if X is None else X, chosen)
        rows = new.rows(chosen.to(new.device))
        if rows.ndim != 2:
            raise ValueError(
                "X is a pool of probabilities, which has no labels to give; call its own predict"
            )
        return rows.long()

    def __repr__(self) -> str:
        return f"Pool({self._total} hypotheses x {self.points} points, {budgets.in_words(self.nbytes)})"

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        self.points = self._segments[0].points  # a pickle from the time of format 1 has another name for it

    def _pack(
        self, chunks: Iterable[ArrayLike], name: str, device: torch.device | str | None, shards: Shards
    ) -> None:
        packer = Packer(name)
        with shards.together():
            segments = list(packer.segments(chunks))
        home = segments[0].load().device if device is None else torch.device(device)
        self._adopt(segments, packer.classes, home, shards)

    def _adopt(self, segments: list[Segment], classes: int, device: torch.device, shards: Shards) -> None:
        self.points = segments[0].points
        self._device = torch.empty(0, device=device).device  # "cuda" gains its index
        self._shards = self._by_hypothesis = shards
        shards.require_same(self.points, "number of points")
        self._own = sum(segment.count for segment in segments)
        counts = shards.share(self._own)
        self._first = sum(counts[: shards.rank])
        self._total = sum(counts)
        self._classes = max(shards.share(classes))
        self._segments = [
            dataclasses.replace(segment, first=segment.first + self._first) for segment in segments
        ]

    @property
    def _resident(self) -> bool:
        return all(segment.is_on(self._device) for segment in self._segments)

    def _stored(self, ids: Tensor) -> Tensor:
        return self._labels(ids, self._classes)

    def _count(self, classes: int) -> int:
        return self._own

    def _responder(self, task: Task, memo: Memo, working_set: bool) -> Responder:
        if working_set and self._total >= MIN_POOL:
            return WorkingSetResponder(self, task, memo, self._copy_bits)
        return _PoolResponder(self, task, memo)

    def _scan_signed(self, weights: Tensor) -> Iterator[Block]:
        for segment in self._loaded():
            yield _signed_block(segment, weights)

    def _scan_priced(self, weights: Tensor, labels: Tensor, costs: Tensor) -> Iterator[Block]:
        for segment in self._loaded():
            yield from _priced_blocks(segment, weights, labels, costs)

    def _scan_by_label(self, values: Tensor) -> Iterator[Block]:
        for segment in self._loaded():
            for first, rows in _in_bytes(segment, values.shape[1]):
                yield Block(first, byte_rows.sums_by_label(rows, values))

    def _screen(
        self, weights: Tensor, labels: Tensor, costs: Tensor, reach: int
    ) -> Iterator[Block | Screened]:
        for segment in self._loaded():
            screened = screens.screened(segment, weights, labels, costs, reach)
            if screened is not None:
                yield screened
            elif costs.shape[-1] == 2:
                yield _signed_block(segment, weights)
            else:
                yield from _priced_blocks(segment, weights, labels, costs)

    def _loaded(self) -> Iterator[Segment]:
        """This rank's segments in turn, each on the pool's device."""
        for segment, data in storage.stream(self._segments, self._device):
            yield dataclasses.replace(segment, data=data)

    def _own_labels(self, ids: Tensor, classes: int) -> Tensor:
        if len(self._segments) == 1:
            rows = ids - self._first if self._first else ids
            return self._segments[0].labels(rows).to(self._device)
        ids = ids.to(self._home)
        labels = ids.new_empty((len(ids), self.points), dtype=torch.uint8)
        for segment in self._holders(ids):
            copy_labels(segment.load(), segment.ids, ids, labels)
        return labels.to(self._device)

    def _copy_bits(self, ids: Tensor, target: Tensor, places: Tensor) -> None:
        """Make `ids [M]` the hypotheses `places [M]` of a packed `target`. A negative id is passed over."""
        if self._home == self._device and self._shards.count == 1:
            for segment in self._holders(ids):
                copy_bits(segment.load(), segment.ids, ids, target, places)
            return
        wanted = ids.to(self._home)
        gathered = wanted.new_zeros(packed_shape(len(ids), self.points), dtype=torch.uint8)
        order = torch.arange(len(ids), device=self._home)
        for segment in self._holders(wanted):
            copy_bits(segment.load(), segment.ids, wanted, gathered, order)
        gathered = self._shards.sum(gathered.to(self._device))
        copy_bits(gathered, range(len(ids)), torch.where(ids < 0, -1, order.to(ids.device)), target, places)

    @property
    def _home(self) -> torch.device:
        """Where the predictions lie between scans."""
        data = self._segments[0].data
        return data.device if isinstance(data, Tensor) else torch.device("cpu")

    def _holders(self, ids: Tensor) -> list[Segment]:
        """The segments that may hold any of these. A GPU visits them all, which is quicker than waiting to learn."""
        if not ids.is_cpu:
            return self._segments
        firsts = ids.new_tensor([segment.first for segment in self._segments])
        owners = torch.bucketize(ids, firsts, right=True).unique().tolist()
        return [self._segments[owner - 1] for owner in owners if owner]

    def _voters(self, ids: Tensor, classes: int) -> PoolVoters:
        return PoolVoters(self._total, self._names_of(ids))

    def _footprint(self, classes: int, working_set: bool) -> budgets.Footprint:
        widest = max(segment.count for segment in self._segments) + BLOCK
        mapped = [segment.nbytes for segment in self._segments if not isinstance(segment.data, Tensor)]
        shared = 2 * max(mapped, default=0)
        if classes == 2:
            shared += 200 * widest  # for the check of the certificates, a few at a time
            each = 12 * self.points + 24 * widest
        else:
            each = 24 * min(_HISTOGRAM_CELLS, widest * classes**2)
        if working_set and self._total >= MIN_POOL:
            each += (SLOTS + 2 * BUCKETS) * self.points // (8 if classes == 2 else 1)
        return budgets.Footprint(shared, each)

    def _digest(self, task: Task) -> tuple[object, ...]:
        weights = (scrambled(torch.arange(self.points, device=self._device), 0) >> 13).int()[None]
        total = torch.zeros(1, dtype=torch.int64, device=self._device)
        for block in self._scan(weights, task.labels, task.costs[:1] / task.costs[0].max()):
            ids = block.first + torch.arange(block.sums.shape[1], device=self._device)
            total += (block.sums[0].long() * scrambled(ids, 1)).sum()
        return "pool", tuple(self.shape), self._shards.sum(total), task.labels


Pool.register(DicePool)  # to its users it is a Pool


class _PoolResponder(ScanningResponder):
    _source: Pool

    def respond(self, question: Question) -> Reply:
        """A pool of one packed segment takes two kernels a round."""
        segment, *others = self._source._segments
        if others or not (self.signed and self.repeatable):
            return super().respond(question)
        bits = segment.load()[None]
        least, ids, labels = pick(bits, pool_sums(bits, question.weights), segment.count, segment.points)
        return Reply(ids, labels, least)


def _signed_block(segment: Segment, weights: Tensor) -> Block:
    return Block(segment.first, pool_sums(segment.load()[None], weights)[:, : segment.count])


def _priced_blocks(segment: Segment, weights: Tensor, labels: Tensor, costs: Tensor) -> Iterator[Block]:
    for first, rows in _in_bytes(segment, costs.shape[-1]):
        yield Block(first, priced_sums(rows[None], weights, labels, costs))


def _in_bytes(segment: Segment, classes: int) -> Iterator[tuple[int, Tensor]]:
    """A segment's hypotheses as uint8 rows, a few at a time, each lot with its first id."""
    hypotheses = max(1, _HISTOGRAM_CELLS // classes**2)
    for piece in segment.split(hypotheses * segment.points // (8 if segment.packed else 1)):
        rows = piece.load()
        if piece.packed:
            rows = piece.labels(torch.arange(piece.count, device=rows.device))
        yield piece.first, rows

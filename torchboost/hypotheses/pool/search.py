"""The search of a pool of labels, which scans its segments in turn."""

import dataclasses
from collections.abc import Iterator

import torch
from torch import Tensor

from torchboost_kernels import fresh
from torchboost_kernels.pool.costs import cost_sums
from torchboost_kernels.pool.rows import copy_bits, copy_labels, pick
from torchboost_kernels.pool.sums import BLOCK, bits_at, packed_shape, pool_sums, transposed
from torchboost_kernels.stumps.histogram import histogram

from ...runtime.memory import Footprint
from ...runtime.sampling import hash31
from ..finite import FiniteSearch
from ..limbs import Limbs, bit_sums
from ..responder import Question, Reply, Responder
from ..scans import Block, Screened
from ..task import Task
from ..working_set import SLOTS, WorkingSet
from . import screens
from .base import PoolBase, PoolVoters
from .segments import Segment, stream

MIN_CACHED = 16 * SLOTS  # hypotheses. A smaller pool is scanned in every round
_HISTOGRAM_CELLS = 2**17  # for one problem, when there are more than two labels


class PoolSearch(FiniteSearch):
    hypotheses: PoolBase

    def __init__(self, pool: PoolBase, task: Task, segments: list[Segment]) -> None:
        super().__init__(pool, task)
        self.by_hypothesis = self.shards
        self.first = segments[0].first
        self.count = sum(segment.count for segment in segments)
        self.resident = all(segment.is_on(pool._device) for segment in segments)
        self._segments = segments
        self._device = pool._device
        self._turned: list[Tensor] = []
        data = segments[0].data
        self._home = data.device if isinstance(data, Tensor) else torch.device("cpu")  # between scans

    def signed_sums(self, weights: Tensor) -> Iterator[Block]:
        for segment in self._loaded():
            yield _signed_block(segment, weights)

    def cost_sums(self, weights: Tensor, costs: Tensor) -> Iterator[Block]:
        for segment in self._loaded():
            yield from self._cost_blocks(segment, weights, costs)

    def sums_by_label(self, values: Tensor) -> Iterator[Block]:
        """Use the histogram kernel: a hypothesis stands in for a feature, and its label for the bin."""
        problems, classes, _ = values.shape
        for segment in self._loaded():
            for first, rows in self._in_bytes(segment):
                sums = histogram(rows, values.flatten(0, 1), None, (1, classes))
                by_pair = sums.view(len(rows), classes, problems, classes)  # the row's label, and the value's
                yield Block(first, by_pair.diagonal(dim1=1, dim2=3).sum(2).T)

    def screened_sums(self, weights: Tensor, costs: Tensor, reach: int) -> Iterator[Block | Screened]:
        for segment in self._loaded():
            screened = screens.screened(segment, weights, self.task.labels, costs, reach)
            if screened is not None:
                yield screened
            elif self.signed:
                yield _signed_block(segment, weights)
            else:
                yield from self._cost_blocks(segment, weights, costs)

    def respond(self, question: Question) -> Reply:
        """Answer one round, in two kernels if the pool is one packed segment."""
        segment, *others = self._segments
        if others or not (self.signed and self.repeatable):
            return super().respond(question)
        bits = segment.load()[None]
        least, ids, labels = pick(bits, pool_sums(bits, question.weights), segment.count, segment.points)
        return Reply(ids, labels, least)

    def labels(self, ids: Tensor) -> Tensor:
        if self.shards.count == 1:
            return self.labels_at(ids)
        nearest = ids.clamp(self.first, self.first + self.count - 1)
        return self.shards.sum(self.labels_at(nearest) * (nearest == ids)[:, None])

    def labels_at(self, ids: Tensor, points: Tensor | None = None) -> Tensor:
        if points is None and len(self._segments) == 1:
            return self._segments[0].labels(ids - self.first if self.first else ids).to(self._device)
        ids = ids.to(self._home)
        if points is None:
            labels = ids.new_empty((len(ids), self.points), dtype=torch.uint8)
            for segment in self._holders(ids):
                copy_labels(segment.load(), segment.ids, ids, labels)
            return labels.to(self._device)
        points = points.to(self._home)
        labels = ids.new_empty((len(ids), len(points)), dtype=torch.uint8)
        for segment in self._holders(ids):
            (own,) = ((ids >= segment.first) & (ids < segment.first + segment.count)).nonzero(as_tuple=True)
            rows, data = ids[own, None] - segment.first, segment.load()
            labels[own] = bits_at(data, rows, points) if segment.packed else data[rows, points]
        return labels.to(self._device)

    def every_total(self, weights: Tensor, costs: Tensor | None = None, limbs: int = 3) -> Tensor:
        if costs is not None or not self.signed or limbs > 2:
            return super().every_total(weights, costs, limbs)
        # Only the mistakes are added up, so that a small loss is not the difference of two large sums.
        labels = self.task.labels
        if_right = torch.where(labels > 0, weights[..., 1], weights[..., 0]).sum(1, keepdim=True)
        signs = 1 - 2 * labels.double()
        sums = []
        for segment in self._loaded():
            rises = (weights[..., 1] - weights[..., 0]).mul_(signs).contiguous()  # which are overwritten
            sums.append(bit_sums(segment.load(), rises, limbs, labels)[:, : segment.count])
        return (sums[0] if len(sums) == 1 else torch.cat(sums, 1)).add_(if_right)

    def every_vote(self, weights: Tensor) -> Tensor:
        """A pool of bits is turned over, and then scanned. One that lies on its device keeps the turned copy."""
        if not all(segment.packed for segment in self._segments):
            return super().every_vote(weights)
        if self.resident and not self._turned:
            self._turned = [self._turn(segment) for segment in self._segments]
        turned = self._turned or (self._turn(segment) for segment in self._loaded())
        total = weights.sum(1, keepdim=True, dtype=torch.float64)
        wrong = fresh.zeros((len(weights), self.points), torch.float64, weights.device)
        for segment, bits in zip(self._segments, turned):
            own = weights[:, segment.first - self.first :][:, : segment.count].to(torch.float64, copy=True)
            wrong += bit_sums(bits, own.contiguous(), Limbs.needed_for(weights.dtype))[:, : self.points]
        votes = fresh.zeros((self.task.classes, *wrong.shape), torch.float64, weights.device)
        right = total - wrong
        torch.where(self.task.labels == 1, wrong, right, out=votes[0])
        torch.where(self.task.labels == 1, right, wrong, out=votes[1])
        return votes.movedim(0, 2)

    def _turn(self, segment: Segment) -> Tensor:
        """Return a segment's bits by point, inverted where the label is 1. With two labels they mark the mistakes."""
        bits = transposed(segment.load())
        flips = bits.new_zeros(len(bits) * BLOCK)
        flips[: self.points] = (self.task.labels == 1) * 255
        return bits.bitwise_xor_(flips.view(-1, 1, BLOCK))

    def keep(self, ids: Tensor) -> PoolVoters:
        return PoolVoters(self.hypotheses.shape[0], self.hypotheses._names_of(ids))

    def responder(self, working_set: bool) -> Responder:
        if working_set and self.hypotheses.shape[0] >= MIN_CACHED:
            return WorkingSet(self, self.top_sums, self._copy_bits, may_shard_rows=False)
        return self

    def footprint(self) -> Footprint:
        widest = max(segment.count for segment in self._segments) + BLOCK
        mapped = [segment.nbytes for segment in self._segments if not isinstance(segment.data, Tensor)]
        shared = 2 * max(mapped, default=0)
        if self.signed:  # the check of the certificates takes a few problems at a time
            return Footprint(shared + 200 * widest, each=12 * self.points + 24 * widest)
        return Footprint(
            shared, each=20 * self.points + 24 * min(_HISTOGRAM_CELLS, widest * self.task.classes**2)
        )

    def digest(self) -> tuple[object, ...]:
        weights = (hash31(torch.arange(self.points, device=self._device), 0) >> 13).int()[None]
        total = torch.zeros(1, dtype=torch.int64, device=self._device)
        for block in self.sums(weights, self.task.costs[:1] / self.task.costs[0].max()):
            ids = block.first + torch.arange(block.sums.shape[1], device=self._device)
            total += (block.sums[0].long() * hash31(ids, 1)).sum()
        return "pool", tuple(self.hypotheses.shape), self.shards.sum(total), self.task.labels

    def _copy_bits(self, ids: Tensor, target: Tensor, slots: Tensor) -> None:
        if self._home == self._device and self.shards.count == 1:
            for segment in self._holders(ids):
                copy_bits(segment.load(), segment.ids, ids, target, slots)
            return
        wanted = ids.to(self._home)
        gathered = wanted.new_zeros(packed_shape(len(ids), self.points), dtype=torch.uint8)
        order = torch.arange(len(ids), device=self._home)
        for segment in self._holders(wanted):
            copy_bits(segment.load(), segment.ids, wanted, gathered, order)
        gathered = self.shards.sum(gathered.to(self._device))
        copy_bits(gathered, range(len(ids)), torch.where(ids < 0, -1, order.to(ids.device)), target, slots)

    def _loaded(self) -> Iterator[Segment]:
        """Yield this rank's segments in turn, each on the pool's device."""
        for segment, data in stream(self._segments, self._device):
            yield dataclasses.replace(segment, data=data)

    def _holders(self, ids: Tensor) -> list[Segment]:
        """Return the segments that may hold any of these. A GPU visits all, which is quicker than waiting to learn."""
        if not ids.is_cpu:
            return self._segments
        firsts = ids.new_tensor([segment.first for segment in self._segments])
        owners = torch.bucketize(ids.contiguous(), firsts, right=True).unique().tolist()
        return [self._segments[owner - 1] for owner in owners if owner]

    def _cost_blocks(self, segment: Segment, weights: Tensor, costs: Tensor) -> Iterator[Block]:
        for first, rows in self._in_bytes(segment):
            yield Block(first, cost_sums(rows[None], weights, self.task.labels, costs))

    def _in_bytes(self, segment: Segment) -> Iterator[tuple[int, Tensor]]:
        """Yield a segment's hypotheses as uint8 rows, a few at a time, each chunk with its first id."""
        hypotheses = max(1, _HISTOGRAM_CELLS // self.task.classes**2)
        for piece in segment.split(hypotheses * segment.points // (8 if segment.packed else 1)):
            rows = piece.load()
            if piece.packed:
                rows = piece.labels(torch.arange(piece.count, device=rows.device))
            yield piece.first, rows


def _signed_block(segment: Segment, weights: Tensor) -> Block:
    return Block(segment.first, pool_sums(segment.load()[None], weights)[:, : segment.count])

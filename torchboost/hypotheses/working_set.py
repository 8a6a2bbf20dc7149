"""Searches a few good hypotheses between full scans of a large pool.

Hedge's weights move slowly, so the leaders of one scan stay near the best for many rounds. Each problem
keeps them in a set-associative cache: a scan offers the best hypothesis of each bucket, which replaces that
bucket's least recently used entry. A problem's cache depends on its own history alone.
"""

from typing import TYPE_CHECKING

import torch
from torch import Tensor

from torchboost_kernels.pool import BLOCK, pack, packed_shape, pool_sums, unpack

from ..runtime.checkpoint import Journal
from .finite import BUCKETS, ScanningOracle

if TYPE_CHECKING:
    from .pool import Pool

WAYS = 8
SLOTS = WAYS * BUCKETS
MIN_POOL = 16 * SLOTS  # a smaller pool is scanned every round


class WorkingSetOracle(ScanningOracle):
    source: "Pool"

    def focus(self, problems: Tensor, costs: Tensor, journal: Journal) -> None:
        super().focus(problems, costs, journal)
        points = self.source._points
        shape = packed_shape(SLOTS, points) if self.signed else (SLOTS, points)
        self._rows = problems.new_empty((len(problems), *shape), dtype=torch.uint8)
        self._ids = problems.new_empty((len(problems), SLOTS))
        self._last_used = torch.zeros_like(self._ids)
        self._used: list[Tensor] = []
        self._scans = 0

    def keep(self, positions: Tensor) -> None:
        self._note_uses()
        super().keep(positions)
        self._rows, self._ids, self._last_used = (
            self._rows[positions],
            self._ids[positions],
            self._last_used[positions],
        )

    def respond(self, weights: Tensor, thorough: bool) -> tuple[Tensor, Tensor, Tensor | None]:
        least = self.least(weights) if thorough else None
        if self.signed:
            slots = pool_sums(self._rows, weights).argmin(1)
            labels = unpack(self._rows, slots, self.source._points)
        else:
            problems = zip(self._rows, weights.split(1), self.costs.split(1))
            slots = torch.cat(
                [self.source._byte_sums(rows, own, self.task.labels, costs) for rows, own, costs in problems]
            ).argmin(1)
            labels = self._rows[torch.arange(len(slots), device=slots.device), slots]
        self._used.append(slots)
        return self._ids.gather(1, slots[:, None])[:, 0], labels, least

    def least(self, weights: Tensor) -> Tensor:
        sums, offered = self.journal.recall(
            lambda: self.source._shortlist(weights, self.task.labels, self.costs), weights.device
        )
        self._note_uses()
        self._admit(offered)
        return sums.amin(1)

    def _note_uses(self) -> None:
        if self._used:
            self._last_used.scatter_(1, torch.stack(self._used, 1), self._scans + 1)
            self._used = []

    def _admit(self, offered: Tensor) -> None:
        """Put `offered [B, BUCKETS]` in the slots `way * BUCKETS + bucket`. The first scan fills every way."""
        bucket = torch.arange(BUCKETS, device=offered.device)
        if self._scans:
            held = self._ids.view(-1, WAYS, BUCKETS) == offered[:, None]
            ways = [torch.where(held, -1, self._last_used.view_as(held)).min(1).indices]
        else:
            ways = [torch.full_like(offered, way) for way in range(WAYS)]
        self._scans += 1
        for problem, ids in enumerate(offered):
            rows = self.source._labels(ids, self.task.classes)
            rows = pack(rows).mT.flatten(0, 1) if self.signed else rows
            for way in ways:
                slots = way[problem] * BUCKETS + bucket
                self._ids[problem, slots] = ids
                self._rows[problem][
                    (slots // BLOCK, slice(None), slots % BLOCK) if self.signed else slots
                ] = rows
        self._last_used.scatter_(1, ways[0] * BUCKETS + bucket, self._scans)

"""Searches a few good hypotheses between full scans of a large pool.

Hedge's weights move slowly, so the leaders of one scan stay near the best for many rounds. Each problem
keeps them in a set-associative cache: a scan offers the best hypothesis of each bucket, which replaces that
bucket's least recently used entry. A problem's cache depends on its own history alone.
"""

import torch
from torch import Tensor

from torchboost_kernels.pool import BLOCK, pack, packed_shape, pool_sums, unpack

from ..runtime.memo import Answer
from .byte_rows import priced_sums
from .finite import BUCKETS, ScanningResponder
from .scans import Leaders
from .seams import Question, Reply

WAYS = 8
SLOTS = WAYS * BUCKETS  # slot `way * BUCKETS + bucket`
MIN_POOL = 16 * SLOTS  # a smaller pool is scanned every round


class WorkingSetResponder(ScanningResponder):
    def respond(self, question: Question, reviewed: bool) -> Reply:
        if question.turn.round == 1:
            self._start(question.turn.problems)
        elif len(question.turn.problems) < len(self._problems):
            self._keep(question.turn.problems)
        least = self.least(question) if reviewed else None
        if self.signed:
            slots = pool_sums(self._rows, question.weights).argmin(1)
            labels = unpack(self._rows, slots, self._source.points)
        else:
            members = zip(self._rows, question.weights.split(1), question.costs.split(1))
            sums = [priced_sums(rows, weights, self._task.labels, costs) for rows, weights, costs in members]
            slots = torch.cat(sums).argmin(1)
            labels = self._rows[torch.arange(len(slots), device=slots.device), slots]
        self._used.append(slots)
        return Reply(self._ids.gather(1, slots[:, None])[:, 0], labels, least)

    def least(self, question: Question) -> Tensor:
        def scan() -> Answer:
            return self._source._leaders(question.weights, self._task.labels, question.costs, BUCKETS)

        leaders = Leaders(*self._memo(question.turn, scan))
        self._note_uses()
        self._admit(leaders.ids)
        return leaders.sums.amin(1)

    def _start(self, problems: tuple[int, ...]) -> None:
        points = self._source.points
        shape = packed_shape(SLOTS, points) if self.signed else (SLOTS, points)
        self._problems = problems
        self._rows = self._task.labels.new_empty((len(problems), *shape))
        self._ids = self._task.labels.new_empty((len(problems), SLOTS), dtype=torch.int64)
        self._last_used = torch.zeros_like(self._ids)  # counted in scans
        self._used: list[Tensor] = []  # the slots played since the last scan
        self._scans = 0

    def _keep(self, problems: tuple[int, ...]) -> None:
        self._note_uses()
        row = {problem: position for position, problem in enumerate(self._problems)}
        rows = [row[problem] for problem in problems]
        self._problems = problems
        self._rows = self._rows[rows]
        self._ids = self._ids[rows]
        self._last_used = self._last_used[rows]

    def _note_uses(self) -> None:
        if self._used:
            self._last_used.scatter_(1, torch.stack(self._used, 1), self._scans + 1)
            self._used = []

    def _admit(self, offered: Tensor) -> None:
        """Put each of `offered [B, BUCKETS]` in a way of its bucket. The first scan fills every way."""
        if self._scans:
            held = self._ids.view(-1, WAYS, BUCKETS) == offered[:, None]
            ways = [torch.where(held, -1, self._last_used.view_as(held)).min(1).indices]
        else:
            ways = [torch.full_like(offered, way) for way in range(WAYS)]
        self._scans += 1
        buckets = torch.arange(BUCKETS, device=offered.device)
        for problem, ids in enumerate(offered):
            rows = self._source._labels(ids, self._task.classes)
            if self.signed:
                rows = pack(rows).mT.flatten(0, 1)
            for way in ways:
                self._store(problem, way[problem] * BUCKETS + buckets, ids, rows)
        self._last_used.scatter_(1, ways[0] * BUCKETS + buckets, self._scans)

    def _store(self, problem: int, slots: Tensor, ids: Tensor, rows: Tensor) -> None:
        self._ids[problem, slots] = ids
        if self.signed:
            self._rows[problem][slots // BLOCK, :, slots % BLOCK] = rows
        else:
            self._rows[problem][slots] = rows

"""Searches a few good hypotheses between full scans of a large class.

Hedge's weights move slowly, so the leaders of one scan stay near the best for many rounds. Each problem
keeps them in a set-associative cache: a scan offers the best hypothesis of each bucket, which replaces that
bucket's least recently used entry. A problem's cache depends on its own history alone.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from torchboost_kernels import MAX_WEIGHT
from torchboost_kernels.pool.priced import priced_sums
from torchboost_kernels.pool.rows import pick
from torchboost_kernels.pool.sums import packed_shape, pool_sums

from ..runtime.devices import sent
from ..runtime.memo import Answer, Memo, Turn
from ..runtime.shards import ALONE
from .finite import BUCKETS, ScanningResponder, Searchable
from .questions import Question, Reply
from .scans import Leaders
from .task import Task

WAYS = 8
SLOTS = WAYS * BUCKETS  # slot `way * BUCKETS + bucket`
MIN_POOL = 16 * SLOTS  # a smaller pool is scanned every round


CopyBits = Callable[[Tensor, Tensor, Tensor], None]


class WorkingSetResponder(ScanningResponder):
    """`copy_bits(ids, target, places)` puts hypotheses of the class in a packed tensor.

    If the class can be sharded `by_row`, the cache is searched in sums that add exactly across the ranks.
    """

    caches = True

    def __init__(
        self, source: Searchable, task: Task, memo: Memo, copy_bits: CopyBits, *, by_row: bool = False
    ) -> None:
        super().__init__(source, task, memo)
        self._by_point = source._shards if by_row else ALONE
        self.repeatable = self._by_point.count == 1  # between scans it needs neither the class nor the memo
        points = sum(self._by_point.share(source.points))
        self._finest_cost = 2.0 ** ((points * MAX_WEIGHT).bit_length() - 53) if by_row else None
        self._copy_bits = copy_bits

    def respond(self, question: Question) -> Reply:
        self._follow(question.turn)
        if self.signed:
            sums = self._by_point.sum(pool_sums(self._rows, question.weights))
            _, slots, labels = pick(self._rows, sums, SLOTS, self._source.points)
        else:
            costs = question.costs
            if self._finest_cost:  # whole numbers, whose sums stay below 2**53
                costs = (costs * (1 / self._finest_cost)).ceil_()
            sums = self._by_point.sum(priced_sums(self._rows, question.weights, self._task.labels, costs))
            slots = sums.argmin(1)
            labels = self._rows[self._members, slots]
        return Reply(slots, labels, None)

    def enrol(self, choices: Tensor) -> Tensor:
        """A choice is a slot."""
        self._last_used.scatter_(1, choices.T, self._scans + 1)
        return self._ids.gather(1, choices.T).T

    def least(self, question: Question) -> Tensor:
        def scan() -> Answer:
            return self._source._leaders(question.weights, self._task.labels, question.costs, BUCKETS)

        if question.turn.round == 1:
            self._start(question.turn.problems)
        self._follow(question.turn)
        leaders = Leaders(*self._memo(question.turn, scan))
        self._admit(leaders.ids)
        return leaders.sums.amin(1)

    def _follow(self, turn: Turn) -> None:
        """Drop the caches of the problems that have retired."""
        if len(turn.problems) < len(self._problems):
            self._keep(turn.problems)

    def _start(self, problems: tuple[int, ...]) -> None:
        points = self._source.points
        shape = packed_shape(SLOTS, points) if self.signed else (SLOTS, points)
        self._problems = problems
        self._rows = self._task.labels.new_empty((len(problems), *shape))
        self._ids = self._task.labels.new_empty((len(problems), SLOTS), dtype=torch.int64)
        self._last_used = torch.zeros_like(self._ids)  # counted in scans
        self._members = torch.arange(len(problems), device=self._ids.device)
        self._scans = 0

    def _keep(self, problems: tuple[int, ...]) -> None:
        row = {problem: position for position, problem in enumerate(self._problems)}
        rows = sent(torch.tensor([row[problem] for problem in problems]), self._ids.device)
        self._problems = problems
        self._rows = self._rows[rows]
        self._ids = self._ids[rows]
        self._last_used = self._last_used[rows]
        self._members = self._members[: len(problems)]

    def _admit(self, offered: Tensor) -> None:
        """Put each of `offered [B, BUCKETS]` in a way of its bucket. The first scan fills every way."""
        buckets = torch.arange(BUCKETS, device=offered.device)
        if self._scans:
            held = self._ids.view(-1, WAYS, BUCKETS) == offered[:, None]
            stamps, ways = torch.where(held, -1, self._last_used.view_as(held)).min(1)
            slots = ways * BUCKETS + buckets
            self._ids.scatter_(1, slots, offered)
            self._store(offered, slots, is_new=stamps >= 0)
        else:
            slots = buckets.expand_as(offered)
            self._ids[:, :BUCKETS] = offered
            self._store(offered, slots, is_new=offered >= 0)
            for tensor in self._ids, self._rows:
                by_way = tensor.view(len(offered), WAYS, -1)
                by_way[:, 1:] = by_way[:, :1]
        self._scans += 1
        self._last_used.scatter_(1, slots, self._scans)

    def _store(self, ids: Tensor, slots: Tensor, is_new: Tensor) -> None:
        places = (slots + SLOTS * self._members[:, None]).flatten()
        rows = self._rows.flatten(0, 1)
        if self.signed:
            self._copy_bits(torch.where(is_new, ids, -1).flatten(), rows, places)
        else:
            rows.index_copy_(0, places, self._source._labels(ids.flatten(), self._task.classes))

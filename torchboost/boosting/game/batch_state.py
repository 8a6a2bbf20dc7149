"""Where every game of a batch stands. Outcomes are written into it in place, so the result is held only once."""

import weakref

import torch
from torch import Tensor

from ...hypotheses.seam import Search
from ..models.ensemble import Ensemble
from .certificate import Outcome, require_sound, verdict_of
from .problems import Problems
from .result import BoostResult, History


class BatchState:
    """The latest outcome of every game, checked as it is recorded. Its bounds are in the user's units."""

    def __init__(self, search: Search, threshold: Tensor) -> None:
        self._search = search
        self._task = task = search.task
        self._threshold = threshold
        self._largest_cost = task.costs.amax((1, 2))
        self._rounds = torch.zeros_like(threshold, dtype=torch.int64)
        self._witness = threshold.new_empty(len(threshold), 0)
        self._ids = self._rounds.new_zeros(len(threshold), 1)
        self._counts = threshold.new_zeros(len(threshold), 1)
        self._lowers = threshold.new_zeros(len(threshold), 1)
        self._uppers = threshold.new_zeros(len(threshold), 1)
        self._latest: weakref.ref[Outcome] | None = None  # weak, so that no old witness is kept alive

    def record(self, problems: Problems, outcome: Outcome) -> None:
        """Check and record the latest outcome of some consecutive problems.

        A check costs a scan, so the outcome that was last recorded is passed over. Never change one in place.
        """
        if self._latest is not None and self._latest() is outcome:
            return
        require_sound(self._search, problems, outcome)
        self.record_unchecked(problems, outcome)
        self._latest = weakref.ref(outcome)

    def record_unchecked(self, problems: Problems, outcome: Outcome) -> None:
        rows = slice(problems.numbers[0], problems.numbers[-1] + 1)
        scale = self._largest_cost[rows, None]
        self._rounds[rows] = outcome.rounds
        self._ids = _written(self._ids, rows, outcome.ids, filler=slice(0, 1))
        self._counts = _written(self._counts, rows, outcome.counts, filler=None)
        self._lowers = _written(self._lowers, rows, outcome.lowers * scale, filler=slice(-1, None))
        self._uppers = _written(self._uppers, rows, outcome.uppers * scale, filler=slice(-1, None))
        if len(problems) == len(self._threshold):
            self._witness = outcome.witness
            return
        if not self._witness.numel():
            self._witness = self._threshold.new_empty(len(self._threshold), outcome.witness.shape[1])
        self._witness[rows] = outcome.witness

    def result(self, *, copy: bool = False) -> BoostResult:
        """Return the result so far. Without `copy` it shares this memory, so nothing may be recorded afterwards."""

        def batched(part: Tensor) -> Tensor:
            shaped = part.reshape((*self._task.batch, *part.shape[1:]))
            return shaped.clone() if copy else shaped

        rounds = int(self._rounds.max())
        voters = int(self._counts.amax(0).count_nonzero())
        ids = self._ids[:, :voters].contiguous()
        used = torch.cat([rows.unique() for rows in ids.split(64)]).unique()
        lower = batched(self._lowers[:, -1].clone())
        upper = batched(self._uppers[:, -1].clone())
        threshold = batched(self._threshold)
        ensemble = Ensemble.from_fields(
            voters=self._search.keep(used),
            ids=batched(ids),
            counts=batched(self._counts[:, :voters].contiguous()),
            costs=batched(self._task.costs),
            upper=upper.clone(),
            coding=self._task.coding,
        )
        return BoostResult(
            verdict=verdict_of(lower, upper, threshold, batched(self._largest_cost)),
            lower=lower,
            upper=upper,
            threshold=threshold,
            witness=batched(self._witness),
            rounds=batched(self._rounds),
            history=History(batched(self._lowers[:, :rounds]), batched(self._uppers[:, :rounds])),
            ensemble=ensemble,
            _costs=batched(self._task.costs),
        )


def _written(table: Tensor, rows: slice, values: Tensor, filler: slice | None) -> Tensor:
    """Write `values` in these rows of `table`. The narrower is first padded with its column `filler`, or zeros."""
    width = max(table.shape[1], values.shape[1])
    table = _padded(table, width, filler)
    table[rows] = _padded(values, width, filler)
    return table


def _padded(table: Tensor, width: int, filler: slice | None) -> Tensor:
    if table.shape[1] == width:
        return table
    column = table.new_zeros(len(table), 1) if filler is None else table[:, filler]
    return torch.cat([table, column.expand(-1, width - table.shape[1])], 1)

"""Every "and" of up to three threshold tests, searched exactly without being written down."""

from typing import Any, Self

import torch
from torch import Tensor
from torch.distributed import ProcessGroup

from torchboost_kernels.pool.rows import copy_bits
from torchboost_kernels.pool.sums import pack

from ...forest.trees import Forest
from ...runtime.inputs import ArrayLike, require_integer
from ...runtime.memo import Answer, Memo, Turn
from ...runtime.memory import Footprint
from ...runtime.shards import Shards
from ..binned_class import BinnedTable, NumberedByLabels, RuleVoters, numeric_table
from ..finite import BUCKETS, SHORTLIST, ScanningResponder
from ..joint import WholeLosses, most_hidden, priced_losses, require_searchable, scan_bytes, splits_of
from ..matrix import MistakeMatrix
from ..questions import Cheapest, Responder, Shortlist
from ..scans import Leaders
from ..seam import as_ids, as_losses
from ..task import Task
from ..working_set import SLOTS, WorkingSetResponder
from .numbering import RuleBook
from .scan import RuleSearch

MAX_TESTS = 3


class Rules(NumberedByLabels):
    """Rules such as "1 if age <= 30 and debt > 5, else 0" on `X [N, D]`, with up to `tests` tests (1 to 3).

    The class has the constants, and every "and" of threshold tests with every pair of labels. Several tests
    may be on one feature. Features are binned and sharded as for `Stumps`. Of equally good rules, the search
    takes one with the fewest tests. It is exact, so it proves lower bounds.

    >>> X = [[0, 0], [0, 1], [1, 0], [1, 1]]
    >>> rules = Rules(X, feature_names=["age", "debt"])
    >>> loss, best = rules.mistakes([0, 0, 0, 1]).argmin([1, 1, 1, 1])
    >>> loss, rules.describe(best)
    (tensor(0., dtype=torch.float64), '1 if age > 0.5 and debt > 0.5, else 0')
    """

    exact = True
    _first = 0
    _resident = True

    def __init__(
        self,
        X: ArrayLike,
        tests: int = 2,
        bins: int = 32,
        *,
        feature_names: list[str] | None = None,
        group: ProcessGroup | None = None,
    ) -> None:
        shards = Shards(group)
        with shards.together():
            self._tests = require_integer(tests, "tests", 1, MAX_TESTS)
        table = numeric_table(X, shards)
        require_searchable(table.shape, "tests", self._tests, bins, shards)
        self._adopt(BinnedTable.of(table, bins, feature_names, group))

    @classmethod
    def _on(cls, table: BinnedTable, tests: int) -> Self:
        rules = cls.__new__(cls)
        rules._tests = tests
        rules._adopt(table)
        return rules

    def mistakes(self, y: ArrayLike, costs: ArrayLike | None = None) -> MistakeMatrix:
        """The matrix `[..., H, N]` of what each rule costs on each point. It is never formed."""
        task = self._task(y, costs)
        return MistakeMatrix(self._for_run(task), task, costs)

    def argmin(self, losses: ArrayLike) -> Tensor:
        """The first rule `[B]` of least total loss under `losses [B, N, k]`, to float64 accuracy."""
        values = as_losses(losses, self)
        self._searched_with.add(values.shape[2])
        return self._ranked(values, 1).ids[:, 0]

    def predict(self, ids: ArrayLike, X: Any = None, *, classes: int | None = None) -> Tensor:
        """The labels `[len(ids), n]` that these rules give to `X [n, D]`, or to the training points.

        What an id means depends on the number of `classes`. By default that is the number with which these
        rules have been searched, or 2.
        """
        classes = self._numbering(classes)
        chosen = as_ids(ids, self._count(classes), self._device)
        return self._book.forest(chosen, classes).labels(self._bins_of(X)).long()

    def __repr__(self) -> str:
        table = f"{self.points} rows x {len(self._bins)} features"
        return f"Rules({table}, {self._count(2):,} rules of up to {self._tests} tests for two labels)"

    def __getstate__(self) -> dict[str, Any]:
        """The book is made afresh, so that a pickle does not hold the kernels' own types."""
        return {name: value for name, value in vars(self).items() if name != "_book"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        self._book = RuleBook(self._cuts, len(self._bins), self._width, self._tests)

    def _adopt(self, table: BinnedTable) -> None:
        super()._adopt(table)
        self._cuts = splits_of(self._bins, self._width, self._shards)
        self._book = RuleBook(self._cuts, len(self._bins), self._width, self._tests)

    @property
    def _search(self) -> RuleSearch:
        return RuleSearch(self._bins, self._book, self._shards)

    def _count(self, classes: int) -> int:
        return self._book.count(classes)

    # The players' questions, in floats.

    def _shortlist(self, losses: Tensor, memo: Memo, turn: Turn) -> Shortlist:
        def search() -> Answer:
            best = self._ranked(losses, SHORTLIST)
            return best.ids, best.sums[:, 0], best.sums

        return Shortlist(*memo(turn, search))

    def _cheapest(self, q: Tensor, labels: Tensor, costs: Tensor) -> Cheapest:
        best = _joined([self._ranked(losses, 1) for losses in priced_losses(q, labels, costs)])
        return Cheapest(best.sums[:, 0], best.ids[:, 0])

    def _least_cost_at_most(self, q: Tensor, labels: Tensor, costs: Tensor) -> Tensor:
        return self._cheapest(q, labels, costs).loss + most_hidden(q, costs, self._shards)

    def _runners_up(self, q: Tensor, labels: Tensor, costs: Tensor, count: int) -> Tensor:
        return torch.cat([self._ranked(losses, count).ids for losses in priced_losses(q, labels, costs)])

    def _every_loss(self, q: Tensor, labels: Tensor, costs: Tensor) -> Tensor:
        return torch.cat([self._every_total(losses) for losses in priced_losses(q, labels, costs)])

    def _every_total(self, values: Tensor) -> Tensor:
        whole = WholeLosses.of(values, self._shards)
        return whole.total(self._search.every_sum(whole.rises))

    def _ranked(self, losses: Tensor, count: int) -> Leaders:
        """Up to `count` of the lists' best rules, the best first, with their losses."""
        whole = WholeLosses.of(losses, self._shards)
        leaders = self._search.leaders(whole.rises)
        sums, order = leaders.sums.sort(dim=1, stable=True)
        return Leaders(whole.total(sums[:, :count]), leaders.ids.gather(1, order[:, :count]))

    # Hedge's questions, in its integer weights.

    def _responder(self, task: Task, memo: Memo, working_set: bool) -> Responder:
        if working_set and self._book.lists >= BUCKETS:
            return WorkingSetResponder(self, task, memo, self._copy_bits, by_row=True)
        return ScanningResponder(self, task, memo)

    def _best(self, weights: Tensor, labels: Tensor, costs: Tensor) -> Cheapest:
        best = self._leaders(weights, labels, costs, 1)
        return Cheapest(best.sums[:, 0], best.ids[:, 0])

    def _leaders(self, weights: Tensor, labels: Tensor, costs: Tensor, buckets: int) -> Leaders:
        """The best of each of some buckets, into which the lists are dealt in turn."""
        if costs.shape[-1] == 2:
            best = _best_in_buckets(self._search.leaders(weights.long()[..., None]), buckets)
            return Leaders(best.sums.double(), best.ids)
        parts = []
        for losses in priced_losses(weights, labels, costs):
            whole = WholeLosses.of(losses, self._shards)
            best = _best_in_buckets(self._search.leaders(whole.rises), buckets)
            parts.append(Leaders(whole.total(best.sums), best.ids))
        return _joined(parts)

    def _copy_bits(self, ids: Tensor, target: Tensor, places: Tensor) -> None:
        """Make `ids [M]` the hypotheses `places [M]` of a packed `target`. A negative id is passed over."""
        for some, own_places in zip(ids.split(BUCKETS), places.split(BUCKETS)):
            rows = torch.where(some < 0, -1, torch.arange(len(some), device=ids.device))
            copy_bits(pack(self._labels(some.clamp(min=0), 2)), range(len(some)), rows, target, own_places)

    # Their labels and their votes.

    def _labels(self, ids: Tensor, classes: int) -> Tensor:
        return self._book.forest(ids, classes).labels(self._bins)

    _own_labels = _labels

    def _voters(self, ids: Tensor, classes: int) -> RuleVoters:
        rules = self._book.forest(ids, classes)
        rows_in_leaf = self._shards.sum(rules.rows_in_leaves(self._bins))
        return RuleVoters(self._binning, ids, Forest.from_leaves(rules.splits, rules.leaves, rows_in_leaf))

    def _footprint(self, classes: int, working_set: bool) -> Footprint:
        shared = scan_bytes(self.points, self._width, self._tests, classes)
        each = 8 * self.points + 64 * self._book.lists
        if working_set and self._book.lists >= BUCKETS:
            each += (SLOTS + 2 * BUCKETS) * self.points // (8 if classes == 2 else 1)
        return Footprint(shared, each)

    def _digest(self, task: Task) -> tuple[object, ...]:
        return self._tests, *super()._digest(task)


def _joined(parts: list[Leaders]) -> Leaders:
    return Leaders(torch.cat([part.sums for part in parts]), torch.cat([part.ids for part in parts]))


def _best_in_buckets(leaders: Leaders, buckets: int) -> Leaders:
    """The last row of buckets is filled up with the best constant, which comes first."""
    spare = -leaders.sums.shape[1] % buckets
    sums, ids = (
        torch.cat([part, part[:, :1].expand(-1, spare)], 1).unflatten(1, (-1, buckets)) for part in leaders
    )
    least, row = sums.min(1)
    return Leaders(least, ids.gather(1, row[:, None])[:, 0])

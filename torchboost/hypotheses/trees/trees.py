"""Decision trees as the oracle: greedy ones, or the best of all."""

import copy
import dataclasses
import functools
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Self

from torch import Tensor
from torch.distributed import ProcessGroup

from torchboost_kernels import nested
from torchboost_kernels.forest.grow import Rules, Table

from ...forest.binning import MAX_BINS
from ...forest.grower import MAX_DEPTH, Grower, Sums, footprint
from ...forest.trees import Forest, Nursery
from ...runtime.inputs import ArrayLike, require_integer
from ...runtime.memo import Memo, Turn, afresh
from ...runtime.memory import Footprint
from ...runtime.shards import Shards
from ..basis import outputs_of
from ..binned_class import BinnedClass, BinnedTable, ForestVoters, numeric_table
from ..joint import EXACT_BINS, most_hidden, priced_losses, require_searchable, scan_bytes
from ..questions import Cheapest, Question, Reply, Responder, Shortlist
from ..seam import as_ids, as_losses
from ..task import Task
from .exact import ExactTreeResponder, ExactTrees
from .scan import TABLE_BYTES, TreeSearch

MAX_EXACT_DEPTH = 3
_LARGEST = 2**30  # of a tree's statistics, which are int32
_FINE = 2**11  # Hedge's weights times this stay below it
_NO_TURN = Turn("tree", (), 0)


class _Voters(NamedTuple):
    """B trees that have no ids yet."""

    splits: Tensor
    labels: Tensor  # uint8 [B, leaves]
    rows: Tensor  # [B, leaves]: of this rank


class Trees(BinnedClass):
    """Trees of at most `depth` levels on `X [N, D]`, binned and sharded as for `Stumps`.

    The search is greedy, so it proves no lower bound: a verdict is BOOSTABLE or UNDECIDED. With `exact=True` it
    finds the best of all trees, to depth 3, and so proves lower bounds too. `bins` is 255 by default, or 32 for
    an exact search.

    Trees are numbered as they are grown. Those that `argmin` grows are kept here, and a vote keeps its own.

    >>> from torchboost import boost
    >>> boost(Trees([[0, 0], [0, 1], [1, 0], [1, 1]], depth=2), [0, 1, 1, 0]).boostable
    tensor(True)
    >>> boost(Trees([[0, 0], [0, 1], [1, 0], [1, 1]], depth=1, exact=True), [0, 1, 1, 0]).verdict
    tensor(-1, dtype=torch.int8)
    """

    def __init__(
        self,
        X: ArrayLike,
        depth: int = 4,
        *,
        bins: int | None = None,
        exact: bool = False,
        feature_names: list[str] | None = None,
        group: ProcessGroup | None = None,
    ) -> None:
        self._depth = require_integer(depth, "depth", 1, MAX_DEPTH)
        if exact not in (True, False):
            raise ValueError(f"exact is {exact!r}; it must be True or False")
        self.exact = bool(exact)
        if bins is None:
            bins = EXACT_BINS if exact else MAX_BINS
        shards = Shards(group)
        table = numeric_table(X, shards)
        if exact:
            require_exact_search(table.shape, self._depth, bins, shards)
        self._adopt(BinnedTable.of(table, bins, feature_names, group))
        if exact:  # now, since it may be refused
            self._search = TreeSearch.of(self._bins, self._width, self._depth, self._shards)

    @classmethod
    def _on(cls, table: BinnedTable, depth: int, exact: bool = False) -> Self:
        trees = cls.__new__(cls)
        trees.exact = exact
        trees._depth = require_integer(depth, "depth", 1, MAX_DEPTH)
        trees._adopt(table)
        return trees

    def argmin(self, losses: ArrayLike) -> Tensor:
        """Grow a tree of low total loss for each of `losses [B, N, k]`, and return their ids `[B]`."""
        values = as_losses(losses, self)
        if self.exact:
            return self._shortlist(values, afresh, _NO_TURN).ids[:, 0]
        return self._grow_for(values, afresh, _NO_TURN)

    def predict(self, ids: ArrayLike, X: Any = None) -> Tensor:
        """The labels `[len(ids), n]` that trees from `argmin` give to `X [n, D]`, or to the training points."""
        chosen = as_ids(ids, len(self._grown), self._device)
        bins = self._bins_of(X)
        return self._grown[chosen].labels(bins).long() if len(chosen) else bins[:0].long()

    def describe(self, id: int) -> str:
        """One tree from `argmin`, in words."""
        tree = self._grown[as_ids([id], len(self._grown), self._device)]
        return tree.in_words(0, self._binning, [str(label) for label in range(int(tree.leaves.max()) + 1)])

    def __repr__(self) -> str:
        exact = ", exact" if self.exact else ""
        return f"Trees({self.points} rows x {len(self._bins)} features, depth {self._depth}{exact})"

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ("_table", "_search")}

    @functools.cached_property
    def _table(self) -> Table:
        return Table.of(self._bins, self._width)

    @functools.cached_property
    def _search(self) -> TreeSearch:
        return TreeSearch.of(self._bins, self._width, self._depth, self._shards)

    @property
    def _exactly(self) -> ExactTrees:
        return ExactTrees(self._search, self._grown.add)

    def _adopt(self, table: BinnedTable) -> None:
        super()._adopt(table)
        self._grown = Nursery()  # its node weights count this rank's rows

    def _for_run(self, task: Task) -> Self:
        trees = copy.copy(self)
        trees._grown = Nursery()
        return trees

    def _responder(self, task: Task, memo: Memo, working_set: bool) -> Responder:
        return (
            ExactTreeResponder(self._exactly, task, memo) if self.exact else _TreeResponder(self, task, memo)
        )

    def _shortlist(self, losses: Tensor, memo: Memo, turn: Turn) -> Shortlist:
        if self.exact:
            return self._found([losses], memo, turn)
        ids = self._grow_for(losses, memo, turn)
        return Shortlist(ids[:, None], self._total_losses(ids, losses))

    def _offers(
        self, q: Tensor, labels: Tensor, costs: Tensor, count: int, memo: Memo, turn: Turn
    ) -> Shortlist:
        return self._found(priced_losses(q, labels, costs), memo, turn)

    def _cheapest(self, q: Tensor, labels: Tensor, costs: Tensor) -> Cheapest:
        found = self._offers(q, labels, costs, 0, afresh, _NO_TURN)
        return Cheapest(found.least, found.ids[:, 0])

    def _least_cost_at_most(self, q: Tensor, labels: Tensor, costs: Tensor) -> Tensor:
        found = self._exactly.find(priced_losses(q, labels, costs), afresh, _NO_TURN)
        return found.least + most_hidden(q, costs, self._shards)

    def _found(self, lots: Iterable[Tensor], memo: Memo, turn: Turn) -> Shortlist:
        found = self._exactly.find(lots, memo, turn)
        return Shortlist(self._exactly.ids(found)[:, None], found.least)

    def _labels(self, ids: Tensor, classes: int) -> Tensor:
        return self._grown[ids].labels(self._bins)

    def _voters(self, ids: Tensor, classes: int) -> ForestVoters:
        forest = self._grown[ids]
        forest = dataclasses.replace(forest, weights=self._shards.sum(forest.weights))
        return ForestVoters(self._binning, ids, forest)

    def _footprint(self, classes: int, working_set: bool) -> Footprint:
        if self.exact:
            shared = (
                scan_bytes(self.points, self._width, self._depth, classes)
                + TABLE_BYTES * self._search.table_entries
            )
            return Footprint(shared, 16 * self.points)
        outputs = outputs_of(classes)
        growing = footprint(self._bins.shape, len(self._bins), self._width, self._depth, outputs)
        return Footprint(growing.shared, growing.each + (16 * outputs + 8) * self.points)

    def _digest(self, task: Task) -> tuple[object, ...]:
        marks = self._depth, *super()._digest(task)
        return ("exact", *marks) if self.exact else marks

    def _grower(self, classes: int) -> Grower:
        return Grower(
            self._table, Rules(self._depth, outputs_of(classes), penalty=1.0, least=1), self._shards
        )

    def _grow_for(self, losses: Tensor, memo: Memo, turn: Turn) -> Tensor:
        """Grow trees, and return their ids. A point weighs as much as its worst label costs beyond its best."""
        classes = losses.shape[2]
        grower = self._grower(classes)
        regrets = losses - losses.amin(2, keepdim=True)
        statistics = grower.new_statistics(len(losses))
        fields = Sums.of(statistics, grower.rules.outputs)
        fields.sizes[:] = self._in_fixed_point(regrets.amax(2, keepdim=True))[..., 0]
        fields.curvatures[:] = fields.sizes[..., None]
        savings = regrets[..., :1] - regrets[..., 1:] if classes == 2 else regrets.neg_()
        fields.gradients[:] = self._in_fixed_point(savings)
        voters, _ = self._grow(grower, statistics, self._features.repeat(len(losses), 1), memo, turn)
        return self._enrol(voters)

    def _in_fixed_point(self, values: Tensor) -> Tensor:
        """Scale each problem's `values [B, N, K]` in place."""
        peak = self._shards.max(values.abs().amax((1, 2), keepdim=True)).clamp(min=1e-290)
        return values.mul_(_LARGEST / peak).round_()

    def _grow(
        self, grower: Grower, statistics: Tensor, features: Tensor, memo: Memo, turn: Turn
    ) -> tuple[_Voters, Tensor]:
        """Trees whose leaves give the label that saves most, and each point's leaf `[B, N]`."""
        grown = grower.grow(statistics, features, memo, turn)
        savings = Sums.of(grown.sums, grower.rules.outputs).gradients
        labels = savings[..., 0] > 0 if grower.rules.outputs == 1 else savings.argmax(2)
        return _Voters(grown.splits, labels.byte(), grown.rows), grown.places

    def _enrol(self, voters: _Voters) -> Tensor:
        return self._grown.add(Forest.from_leaves(voters.splits, voters.labels[..., None], voters.rows))


def require_exact_search(shape: Sequence[int], depth: int, bins: int, shards: Shards) -> None:
    if depth > MAX_EXACT_DEPTH:
        raise ValueError(f"depth is {depth}, but an exact search goes to depth {MAX_EXACT_DEPTH} at most")
    require_searchable(shape, "depth", depth, bins, shards)


class _TreeResponder(Responder):
    """Regresses each label's saving on the features, which for 0-1 costs is Gini's criterion."""

    def __init__(self, source: Trees, task: Task, memo: Memo) -> None:
        self._source = source
        self._grower = source._grower(task.classes)
        self._truth = task.labels.long()
        self._memo = memo
        self._statistics = self._grower.new_statistics(0)
        self.signed = task.classes == 2
        self.repeatable = memo is afresh and source._shards.count == 1

    def respond(self, question: Question) -> Reply:
        problems = len(question.weights)
        if len(self._statistics) != problems:
            self._statistics = self._grower.new_statistics(problems)
            self._features = self._source._features.repeat(problems, 1)
        self._fill(question)
        turn = question.turn._replace(question="tree")
        voters, places = self._source._grow(self._grower, self._statistics, self._features, self._memo, turn)
        return Reply(voters, voters.labels.gather(1, places.long()), None)

    def enrol(self, choices: _Voters) -> Tensor:
        ids = self._source._enrol(nested.mapped(lambda part: part.flatten(0, 1), choices))
        return ids.view(len(choices.splits), -1)

    def _fill(self, question: Question) -> None:
        fields = Sums.of(self._statistics, self._grower.rules.outputs)
        weights = question.weights[..., None]
        if self.signed:
            gradients = weights * -_FINE
            fields.gradients[:] = gradients
            self._statistics[..., 1:3] = gradients.abs_()  # the curvature and the size
        else:  # scaled afresh each round, so that cheap mistakes count once the dear ones are mended
            savings = (-question.costs.mT)[:, self._truth].mul_(weights)
            fields.gradients[:] = self._source._in_fixed_point(savings)
            fields.curvatures[:] = weights * _FINE
            fields.sizes[:] = fields.curvatures[..., 0]

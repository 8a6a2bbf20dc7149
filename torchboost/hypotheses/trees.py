"""Greedy decision trees as the oracle."""

import copy
import dataclasses
import functools
from typing import Any, NamedTuple, Self

from torch import Tensor
from torch.distributed import ProcessGroup

from torchboost_kernels import nested
from torchboost_kernels.grow import Rules, Table

from ..runtime.inputs import ArrayLike, require_integer
from ..runtime.memo import Memo, Turn, afresh
from ..runtime.memory import Footprint
from ..trees.forest import Forest, Nursery
from ..trees.grower import MAX_DEPTH, Grower, Sums, footprint
from .binned import BinnedClass, BinnedTable, ForestVoters
from .oracle import as_ids, as_losses
from .seams import Question, Reply, Responder, Shortlist
from .task import Task

_LARGEST = 2**30  # of a tree's statistics, which are int32
_FINE = 2**11  # Hedge's weights times this stay below it


class _Voters(NamedTuple):
    """B trees that have no ids yet."""

    splits: Tensor
    labels: Tensor  # uint8 [B, leaves]
    rows: Tensor  # [B, leaves]: of this rank


class Trees(BinnedClass):
    """Trees of at most `depth` levels on `X [N, D]`, binned and sharded as for `Stumps`.

    The search is greedy, so it proves no lower bound: a verdict is BOOSTABLE or UNDECIDED. Trees are numbered
    as they are grown. Those that `argmin` grows are kept here, and those of a vote are kept in the vote.

    >>> from torchboost import boost
    >>> boost(Trees([[0, 0], [0, 1], [1, 0], [1, 1]], depth=2), [0, 1, 1, 0]).boostable
    tensor(True)
    """

    def __init__(
        self,
        X: ArrayLike,
        *,
        depth: int = 4,
        bins: int = 255,
        feature_names: list[str] | None = None,
        group: ProcessGroup | None = None,
    ) -> None:
        self._depth = require_integer(depth, "depth", 1, MAX_DEPTH)
        self._adopt(BinnedTable.of(X, bins, feature_names, group))

    @classmethod
    def _on(cls, table: BinnedTable, depth: int) -> Self:
        trees = cls.__new__(cls)
        trees._depth = require_integer(depth, "depth", 1, MAX_DEPTH)
        trees._adopt(table)
        return trees

    def argmin(self, losses: ArrayLike) -> Tensor:
        """Grow a tree of low total loss for each of `losses [B, N, k]`, and return their ids `[B]`."""
        return self._grow_for(as_losses(losses, self), afresh, Turn("tree", (), 0))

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
        return f"Trees({self.points} rows x {len(self._bins)} features, depth {self._depth})"

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_table"}

    @functools.cached_property
    def _table(self) -> Table:
        return Table.of(self._bins, self._width)

    def _adopt(self, table: BinnedTable) -> None:
        super()._adopt(table)
        self._grown = Nursery()  # its node weights count this rank's rows

    def _for_run(self, task: Task) -> Self:
        trees = copy.copy(self)
        trees._grown = Nursery()
        return trees

    def _responder(self, task: Task, memo: Memo, working_set: bool) -> Responder:
        return _TreeResponder(self, task, memo)

    def _shortlist(self, losses: Tensor, memo: Memo, turn: Turn) -> Shortlist:
        ids = self._grow_for(losses, memo, turn)
        return Shortlist(ids[:, None], self._total_losses(ids, losses))

    def _labels(self, ids: Tensor, classes: int) -> Tensor:
        return self._grown[ids].labels(self._bins)

    def _voters(self, ids: Tensor, classes: int) -> ForestVoters:
        forest = self._grown[ids]
        forest = dataclasses.replace(forest, weights=self._shards.sum(forest.weights))
        return ForestVoters(self._binning, ids, forest)

    def _footprint(self, classes: int, working_set: bool) -> Footprint:
        outputs = _outputs(classes)
        growing = footprint(self._bins.shape, len(self._bins), self._width, self._depth, outputs)
        return Footprint(growing.shared, growing.each + (16 * outputs + 8) * self.points)

    def _digest(self, task: Task) -> tuple[object, ...]:
        return self._depth, *super()._digest(task)

    def _grower(self, classes: int) -> Grower:
        return Grower(self._table, Rules(self._depth, _outputs(classes), penalty=1.0, least=1), self._shards)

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


def _outputs(classes: int) -> int:
    return 1 if classes == 2 else classes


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

"""Greedy decision trees as the oracle."""

import copy
import dataclasses
from typing import Any, Self

import torch
from torch import Tensor
from torch.distributed import ProcessGroup

from torchboost_kernels.logistic import channels

from ..runtime.inputs import ArrayLike, require_integer
from ..runtime.memo import Memo, Turn, afresh
from ..runtime.memory import Footprint
from ..trees.forest import Forest, Nursery
from ..trees.grower import MAX_DEPTH, Grower, Sums, histogram_bytes
from .binned import BinnedClass, BinnedTable, ForestVoters
from .oracle import as_ids, as_losses
from .seams import Question, Reply, Responder, Shortlist
from .task import Task

_LARGEST = 2**30  # of a tree's statistics, which are int32
_FINE = 2**11  # Hedge's weights times this stay below it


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
        ids, _ = self._grow_for(as_losses(losses, self), afresh, Turn("tree", (), 0))
        return ids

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
        ids, _ = self._grow_for(losses, memo, turn)
        return Shortlist(ids[:, None], self._total_losses(ids, losses))

    def _labels(self, ids: Tensor, classes: int) -> Tensor:
        return self._grown[ids].labels(self._bins)

    def _voters(self, ids: Tensor, classes: int) -> ForestVoters:
        forest = self._grown[ids]
        forest = dataclasses.replace(forest, weights=self._shards.sum(forest.weights))
        return ForestVoters(self._binning, ids, forest)

    def _footprint(self, classes: int, working_set: bool) -> Footprint:
        grower = self._grower(classes)
        rows = self.points * self._shards.count
        shared = histogram_bytes(rows, len(self._bins), self._width, self._depth, grower.outputs)
        shared += 24 * grower.outputs * self.points
        return Footprint(shared, each=(4 * channels(grower.outputs) + 4) * self.points)

    def _digest(self, task: Task) -> tuple[object, ...]:
        return self._depth, *super()._digest(task)

    def _grower(self, classes: int) -> Grower:
        return Grower(
            bins=self._bins,
            width=self._width,
            depth=self._depth,
            outputs=1 if classes == 2 else classes,
            penalty=1.0,
            least=1,
            shards=self._shards,
        )

    def _grow_for(self, losses: Tensor, memo: Memo, turn: Turn) -> tuple[Tensor, Tensor]:
        """As `_grow`. A point weighs as much as the difference between its worst label and its best."""
        classes = losses.shape[2]
        grower = self._grower(classes)
        statistics = grower.new_statistics(len(losses))
        for own_statistics, own_losses in zip(statistics, losses):
            regrets = own_losses - own_losses.amin(1, keepdim=True)
            stakes = regrets.amax(1)
            savings = regrets[:, :1] - regrets[:, 1:] if classes == 2 else -regrets
            fields = Sums.of(own_statistics.T, grower.outputs)
            fields.gradients[:] = self._in_fixed_point(savings)
            fields.sizes[:] = self._in_fixed_point(stakes)
            fields.curvatures[:] = fields.sizes[:, None]
        return self._grow(grower, statistics, memo, turn)

    def _in_fixed_point(self, values: Tensor) -> Tensor:
        peak = self._shards.max(values.abs().max()).clamp(min=1e-290)
        return (values * (_LARGEST / peak)).round()

    def _grow(self, grower: Grower, statistics: Tensor, memo: Memo, turn: Turn) -> tuple[Tensor, Tensor]:
        """Grow trees whose leaves give the label that saves most. Returns their ids, and their labels `[B, N]`."""
        grown = grower.grow(statistics, self._features.expand(len(statistics), -1), memo, turn)
        savings = grown.leaf_sums.gradients
        leaves = (savings[..., 0] > 0 if grower.outputs == 1 else savings.argmax(2)).byte()
        rows_in_leaf = torch.zeros_like(grown.leaf_sums.sizes)
        labels = torch.empty_like(grown.places, dtype=torch.uint8)
        for tree, places in enumerate(grown.places):
            index = places.long()
            rows_in_leaf[tree].scatter_add_(0, index, index.new_ones(1).expand_as(index))
            labels[tree] = leaves[tree].index_select(0, index)
        return self._grown.add(Forest.from_leaves(grown.splits, leaves[..., None], rows_in_leaf)), labels


class _TreeResponder:
    """Regresses each label's saving on the features, which for 0-1 costs is Gini's criterion."""

    halted = False

    def __init__(self, source: Trees, task: Task, memo: Memo) -> None:
        self._source = source
        self._grower = source._grower(task.classes)
        self._truth = task.labels.long()
        self._memo = memo
        self.signed = task.classes == 2

    def respond(self, question: Question, reviewed: bool) -> Reply:
        statistics = self._grower.new_statistics(len(question.weights))
        for own_statistics, weights, costs in zip(statistics, question.weights, question.costs):
            fields = Sums.of(own_statistics.T, self._grower.outputs)
            fields.sizes[:] = weights.abs() * _FINE
            fields.curvatures[:] = fields.sizes[:, None]
            if self.signed:
                fields.gradients[:, 0] = weights * -_FINE
            else:  # scaled afresh each round, so that cheap mistakes count once the dear ones are mended
                fields.gradients[:] = self._source._in_fixed_point(-costs[:, self._truth] * weights).T
        turn = question.turn._replace(question="tree")
        ids, labels = self._source._grow(self._grower, statistics, self._memo, turn)
        return Reply(ids, labels, None)

    def least(self, question: Question) -> None:
        return None

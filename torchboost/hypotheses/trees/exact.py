"""How the players' questions are put to the exact search of trees.

A tree has no number until it is found, so a checkpoint is given the trees themselves.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from torchboost_kernels import nested

from ...forest.trees import Forest
from ...runtime.memo import Answer, Memo, Turn
from ..joint import WholeLosses, priced_losses
from ..questions import Question, Reply, Responder
from ..task import Task
from .scan import TreeSearch


class Found(NamedTuple):
    """The best tree for each of B problems, and a figure that its loss is hardly above and no tree's is below."""

    splits: Tensor
    labels: Tensor
    least: Tensor


@dataclass(frozen=True)
class ExactTrees:
    """`enrol` keeps some trees, and gives them ids."""

    search: TreeSearch
    enrol: Callable[[Forest], Tensor]

    def find(self, lots: Iterable[Tensor], memo: Memo, turn: Turn) -> Found:
        """For some lots of losses `[b, N, k]`."""

        def search() -> Answer:
            found = []
            for losses in lots:
                whole = WholeLosses.of(losses, self.search.shards)
                splits, labels, sums = self.search.best(whole.rises)
                found.append(Found(splits, labels, whole.total(sums[:, None])[:, 0]))
            return nested.joined(torch.cat, found)

        return Found(*memo(turn, search))

    def ids(self, found: Found) -> Tensor:
        rows = as_forest(found).rows_in_leaves(self.search.bins)
        return self.enrol(Forest.from_leaves(found.splits, found.labels[..., None], rows))


def as_forest(found: Found) -> Forest:
    """Without the weights of its nodes."""
    return Forest.from_leaves(found.splits, found.labels[..., None], torch.zeros_like(found.labels))


class ExactTreeResponder(Responder):
    """Scans every tree in every round."""

    def __init__(self, trees: ExactTrees, task: Task, memo: Memo) -> None:
        self._trees = trees
        self._labels = task.labels
        self._memo = memo
        self.signed = task.classes == 2

    def respond(self, question: Question) -> Reply:
        found = self._find(question)
        return Reply(self._trees.ids(found), as_forest(found).labels(self._trees.search.bins), found.least)

    def least(self, question: Question) -> Tensor:
        return self._find(question).least

    def _find(self, question: Question) -> Found:
        if not self.signed:
            lots = priced_losses(question.weights, self._labels, question.costs)
            return self._trees.find(lots, self._memo, question.turn)

        def search() -> Answer:
            splits, labels, sums = self._trees.search.best(question.weights.long()[..., None])
            return splits, labels, sums.double()

        return Found(*self._memo(question.turn, search))

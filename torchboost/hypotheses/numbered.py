"""Classes whose hypotheses are numbered, so that an exact scan can give every one's loss."""

from abc import ABC, abstractmethod

import torch
from torch import Tensor

from ..runtime.memo import Answer, no_memo
from . import dice
from .built_in import as_ids
from .scans import TopK
from .seam import Question, Reply, Search

_ENTRIES = 2**21  # of the predictions that are held at a time


class NumberedSearch(Search, ABC):
    """The search of a pool, of stumps or of rules. It also serves the mistake matrix."""

    count: int  # of the hypotheses on this rank
    first = 0  # the id of this rank's first hypothesis
    resident = True  # whether they all lie on the device, so that a scan never waits for the host

    @abstractmethod
    def argmin(self, losses: Tensor) -> Tensor:
        """Return the first hypothesis `[B]` of least total loss under `losses [B, N, k]`, to float64 accuracy."""

    @abstractmethod
    def every_total(self, losses: Tensor, limbs: int = 3) -> Tensor:
        """Return this rank's hypotheses' totals `[B, H]` of `losses [B, N, k]`, from at least 19 bits a limb."""

    @abstractmethod
    def every_loss(self, weights: Tensor, costs: Tensor) -> Tensor:
        """Return this rank's hypotheses' losses `[B, H]` under non-negative `weights [B, N]` and `costs [B, k, k]`."""

    @abstractmethod
    def top_sums(self, question: Question, buckets: int) -> TopK:
        """Return the least sum under Hedge's weights in each of some buckets, into which the hypotheses are dealt."""

    def own_labels(self, ids: Tensor) -> Tensor:
        """Return the labels of hypotheses that this rank holds, without asking the others."""
        return self.labels(ids)

    @abstractmethod
    def labels_at(self, ids: Tensor, points: Tensor | None) -> Tensor:
        """Return the labels of hypotheses that this rank holds on some `points`, or on all. It reads no others."""

    def every_vote(self, weights: Tensor) -> Tensor:
        """Return the float64 votes `[B, N, k]` when this rank's hypotheses have `weights [B, H]`, of any sign."""
        classes = self.task.classes
        votes = weights.new_zeros(len(weights), self.points * classes, dtype=torch.float64)
        for ids in weights.any(0).nonzero()[:, 0].split(max(1, _ENTRIES // votes.shape[1])):
            if len(ids):
                votes.addmm_(
                    weights[:, ids].double(),
                    dice.one_hot(self.own_labels(self.first + ids), classes).flatten(1),
                )
        return votes.view(len(weights), self.points, classes)

    @property
    def repeatable(self) -> bool:
        return self.memo is no_memo and self.shards.count == 1 and self.resident

    @property
    def has_ambiguous_ids(self) -> bool:  # type: ignore[override]
        return len(getattr(self.hypotheses, "_searched_with", ())) > 1

    def accept(self, ids: Tensor) -> None:
        as_ids(
            ids.flatten(),
            sum(self.shards.share(self.count)) if self.by_point is not self.shards else self.count,
            None,
        )

    def respond(self, question: Question) -> Reply:
        least, ids = self.memo(question.turn, lambda: self._least_sum(question))
        return Reply(ids, self.labels(ids), least)

    def least(self, question: Question) -> Tensor:
        least, _ = self.memo(question.turn, lambda: self._least_sum(question))
        return least

    def _least_sum(self, question: Question) -> Answer:
        """Return the least sum `[B]`, and the first hypothesis `[B]` that has it."""
        sums, ids = self.top_sums(question, 1)
        return sums[:, 0], ids[:, 0]


def with_runners_up(best: Tensor, ranked: Tensor, count: int) -> Tensor:
    """Return the `best [B]` ids and then `count - 1` of the `ranked [B, c]`, among which the best may be again."""
    return torch.cat([best[:, None], ranked[:, : count - 1]], 1)

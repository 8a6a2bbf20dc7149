"""Classes whose hypotheses are numbered, so that an exact scan can give every one's loss."""

from abc import ABC, abstractmethod

import torch
from torch import Tensor

from ..runtime.memo import Answer, afresh
from .scans import TopK
from .seam import Question, Reply, Search


class NumberedSearch(Search, ABC):
    """The search of a pool, of stumps or of rules. It also serves the mistake matrix."""

    count: int  # of the hypotheses on this rank
    first = 0  # the id of this rank's first hypothesis
    resident = True  # whether they all lie on the device, so that a scan never waits for the host

    @abstractmethod
    def argmin(self, losses: Tensor) -> Tensor:
        """Return the first hypothesis `[B]` of least total loss under `losses [B, N, k]`, to float64 accuracy."""

    @abstractmethod
    def every_total(self, losses: Tensor) -> Tensor:
        """Return each of this rank's hypotheses' totals `[B, H]` of `losses [B, N, k]`."""

    @abstractmethod
    def every_loss(self, weights: Tensor, costs: Tensor) -> Tensor:
        """Return the same for non-negative `weights [B, N]` and `costs [B, k, k]`."""

    @abstractmethod
    def top_sums(self, question: Question, buckets: int) -> TopK:
        """Return the least sum under Hedge's weights in each of some buckets, into which the hypotheses are dealt."""

    def own_labels(self, ids: Tensor) -> Tensor:
        """Return the labels of hypotheses that this rank holds, without asking the others."""
        return self.labels(ids)

    @property
    def repeatable(self) -> bool:
        return self.memo is afresh and self.shards.count == 1 and self.resident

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

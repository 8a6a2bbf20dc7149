"""One search of the class for a batch of committees, and the refit that follows it."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from ...hypotheses.oracle import Oracle
from ...runtime import memory
from ...runtime.memo import Memo, Turn
from .committee import Committee

_BYTES_PER_SCORE = 100  # for each committee, point and label: chances, residuals, their limbs, and copies
_FEWEST_CANDIDATES = 64  # a large committee looks at as many as it has voters
_CATCH_UP = (
    0.2  # a refit closes this far in on the optimum of its members, relative to the class's largest excess
)


class Offer(NamedTuple):
    """What a search found for one committee, under its `balanced` chances."""

    ids: Tensor
    largest_edge: float
    balanced: Tensor


@dataclass(frozen=True)
class Recruiter:
    """Finds new voters for committees, of which none may have more than `max_voters`."""

    oracle: Oracle
    memo: Memo
    max_voters: int | None
    budget: int  # in bytes

    def search(self, committees: list[Committee], turn: Turn) -> list[Offer]:
        """The committees differ only in their weights on the points, so they share one scan."""
        self.require_room(len(committees[0].loss.prior), [len(each.ids) for each in committees])
        balanced = [each.loss.balanced(each.evaluation.chances) for each in committees]
        residuals = torch.stack([each.loss.residuals(chances) for each, chances in zip(committees, balanced)])
        found = self.oracle._shortlist(residuals.mT, self.memo, turn)
        return [
            Offer(ids, -least, own)
            for ids, least, own in zip(found.ids.cpu(), found.least.tolist(), balanced)
        ]

    def strengthen(self, committee: Committee, offer: Offer, penalty: float, precision: float) -> bool:
        """Admit the offer's worthy voters and refit, to no finer than `precision` of the penalty.

        Returns whether anyone was admitted.
        """
        admitted = self.has_room(committee) and self._admit(committee, offer.ids, penalty)
        tolerance = precision * penalty
        if admitted and self.max_voters is None:
            tolerance = max(tolerance, _CATCH_UP * min(offer.largest_edge - penalty, penalty))
        committee.refit(penalty, tolerance)
        committee.dismiss_idle()
        return admitted

    def has_room(self, committee: Committee) -> bool:
        return self.max_voters is None or len(committee.ids) < self.max_voters

    def _admit(self, committee: Committee, ids: Tensor, penalty: float) -> bool:
        device = committee.loss.prior.device
        ids = ids[: max(_FEWEST_CANDIDATES, len(committee.ids))].unique()
        labels = self.oracle._labels(ids.to(device), len(committee.loss.prior))
        rows = committee.worthy(labels, penalty)
        if len(rows) > 1 and self.max_voters is not None:
            rows = rows[committee.most_gainful(labels[rows.to(device)], penalty)]
        committee.admit(ids[rows], labels[rows.to(device)])
        return len(rows) > 0

    def require_room(self, classes: int, voters: list[int]) -> None:
        """For committees of these sizes."""
        scores = _BYTES_PER_SCORE * classes * (len(voters) + 1)
        search = self.oracle._footprint(classes, False)
        held = sum(voters) + 4 * max(_FEWEST_CANDIDATES, *voters)  # voters, candidates and copies
        needed = (scores + held * self.oracle._bytes_a_prediction(classes)) * self.oracle.points
        needed += search.shared + 2 * len(voters) * search.each
        job = f"fitting {len(voters)} vote(s) of up to {max(voters)} voters on {self.oracle.points:,} points"
        with self.oracle._shards.together():
            memory.require(needed, self.budget, job, "raise memory=, or pass a penalty or max_voters")

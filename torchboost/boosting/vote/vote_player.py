"""Column generation at one penalty: add the hypotheses whose edge exceeds it, refit, and repeat."""

import math
from typing import NamedTuple

from ...runtime.memo import Turn
from .committee import Committee
from .search import Offer, Recruiter


class Standing(NamedTuple):
    """No vote of the class has an objective below `lower`, if the class is searched exactly."""

    committee: Committee
    lower: float
    finished: bool


class VotePlayer:
    """Plays each committee until its duality gap is within `tol` of its objective, or it can gain nothing more."""

    def __init__(
        self, recruiter: Recruiter, committees: list[Committee], penalty: float, tol: float, name: str
    ) -> None:
        self.round = 0
        self._recruiter = recruiter
        self._penalty = penalty
        self._tol = tol
        self._name = name
        self._standings = [Standing(committee, 0.0, False) for committee in committees]

    def next_review(self) -> int:
        return self.round + 1

    def advance(self, rounds: int) -> None:
        for _ in range(rounds):
            self.round += 1
            playing = tuple(
                number for number, standing in enumerate(self._standings) if not standing.finished
            )
            committees = [self._standings[number].committee for number in playing]
            offers = self._recruiter.search(committees, Turn(self._name, playing, self.round))
            for number, offer in zip(playing, offers):
                self._standings[number] = self._respond(self._standings[number], offer)

    def review(self) -> bool:
        return all(standing.finished for standing in self._standings)

    def result(self) -> list[Standing]:
        return list(self._standings)

    def _respond(self, standing: Standing, offer: Offer) -> Standing:
        committee = standing.committee
        lower = committee.loss.lower_bound(offer.balanced, offer.largest_edge, self._penalty)
        if self._recruiter.oracle.exact:  # otherwise an old bound says nothing of what later searches find
            lower = max(lower, standing.lower)
        before = committee.objective(self._penalty)
        if before - lower <= self._tol * before or not self._recruiter.has_room(committee):
            return Standing(committee, lower, finished=True)
        self._recruiter.strengthen(committee, offer, self._penalty, precision=self._tol / 4)
        stalled = committee.objective(self._penalty) > before - 4 * math.ulp(before)
        return Standing(committee, lower, finished=stalled)

"""Fits one vote at one penalty, until the duality gap proves it good enough."""

import math
from typing import Literal, NamedTuple

from .admission import ColumnGeneration
from .log_loss import lower_bound
from .solver import Start

_LONGEST_LEAP = 32  # the largest edge over the penalty of a round
_PATIENCE = 4  # rounds in a row that lower neither the objective nor the gap


class Fit(NamedTuple):
    """A vote and its objective. If the class is searched exactly, no vote's objective is below `lower`."""

    vote: Start
    objective: float
    lower: float
    state: Literal["improving", "converged", "stalled"]


class VotePlayer:
    """A round searches the class, bounds the optimum by what it found, and then admits voters and refits."""

    def __init__(self, generation: ColumnGeneration, penalty: float, tol: float, *, exact: bool) -> None:
        self.round = 0
        self._generation = generation
        self._solver = generation.solver
        self._penalty = penalty
        self._tol = tol
        self._exact = exact
        self._lower = 0.0
        self._least_gap = math.inf
        self._idle_rounds = 0
        self._state: Literal["improving", "converged", "stalled"] = "improving"

    def next_review(self) -> int:
        return self.round + 1

    def advance(self, rounds: int) -> None:
        solver = self._solver
        self.round += 1
        found = self._generation.search(self.round)
        intercept_slopes = solver.gradient[0, : solver.outputs]
        largest_edge = float(found.largest_edge)
        lower = lower_bound(
            solver.sample, solver.probabilities[0], intercept_slopes, largest_edge, self._penalty
        )
        # Without an exact search, an old bound says nothing of what later searches find.
        self._lower = max(lower, self._lower) if self._exact else lower

        before = self._objective()
        gap = before - self._lower
        short = self._generation.short
        if gap <= self._tol * before or (short and solver.settled and not short.have_room(solver)):
            self._state = "converged"
            return
        # A tiny penalty is approached in stages, since the scores would otherwise leap far past their optimum.
        # A short vote takes one voter at a time anyway, and its largest edge never comes down.
        penalty = self._penalty if short else max(self._penalty, largest_edge / _LONGEST_LEAP)
        self._generation.improve(found, penalty, self._tol / 4, self.round)

        gained = gap < 0.99 * self._least_gap or self._objective() < before * (1 - 1e-12)
        self._least_gap = min(gap, self._least_gap)
        self._idle_rounds = 0 if gained or solver.set_back else self._idle_rounds + 1
        if self._idle_rounds == _PATIENCE:
            self._state = "stalled"

    def review(self) -> bool:
        return self._state != "improving"

    def result(self) -> Fit:
        return Fit(self._solver.vote(), self._objective(), self._lower, self._state)

    def _objective(self) -> float:
        return float(self._solver.objectives(self._penalty))

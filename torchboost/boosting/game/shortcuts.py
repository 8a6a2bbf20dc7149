"""Turns the shortcuts that a class offers into bounds. Whatever they claim is measured before it is believed."""

import torch
from torch import Tensor

from ...games.solve import solve_game
from ...hypotheses.seam import Search
from ...hypotheses.shortcuts import Separation, Shortcuts
from ...runtime.memo import Turn
from ...runtime.sums import exact_sum
from ..driver import Run
from ..models.ensemble import WHOLE_VOTE, merged_votes
from .certificate import (
    EXACT_GAP,
    Outcome,
    as_witness,
    lower_bounds,
    proves_boostable,
    tightening,
    upper_bounds,
)
from .problems import Problems


class ShortcutProofs:
    """Takes one problem at a time further than the outcome that Hedge left it with."""

    def __init__(self, search: Search, shortcuts: Shortcuts, run: Run) -> None:
        self._search = search
        self._shortcuts = shortcuts
        self._run = run
        self._tests: dict[tuple[int, int], Separation | None] = {}

    def separable(self) -> bool | None:
        """For two labels, return whether some vote gets every row right, or None if the test cannot tell."""
        found = self._test((0, 1))
        return None if found is None else found.vote is not None

    def decide(self, problem: Problems, outcome: Outcome) -> Outcome:
        """Return the outcome with a witness or a vote from the test of its hardest labels, if that proves more."""
        task, shards = self._search.task, self._search.shards
        masses = [
            exact_sum(outcome.witness[0] * (task.labels == label), shards) for label in range(task.classes)
        ]
        first, second = sorted(torch.stack(masses).argsort(descending=True, stable=True)[:2].tolist())
        found = self._test((first, second))
        if found and found.witness:
            witness = found.witness(problem.costs[0])[None]
            lower = lower_bounds(self._search, problem.costs, witness)
            if lower > outcome.lower and shards.max(witness.max()) * problem.slack[0] * sum(task.counts) <= 1:
                return outcome.with_witness(witness, lower)
        if found and found.vote and task.classes == 2:
            ids, counts, upper = self._measured(problem, found.vote(problem.costs[0]))
            if proves_boostable(upper, problem.threshold):
                return outcome.with_vote(ids, counts, upper)
        return outcome

    def solve(self, problem: Problems, start: Outcome) -> Outcome | None:
        """Return the exact optimum, or None if column generation is the better way to it."""
        if self._search.task.classes > 2:
            return None
        if not proves_boostable(start.upper, problem.threshold) and self.separable() is False:
            # No hypothesis beats guessing, so a mixture of the constants is optimal.
            coin = solve_game(problem.costs[0]).row
            tied = self.decide(problem, start).with_vote(*self._measured(problem, coin))
            if _is_closed(problem, tied):
                return tied
        if self._run.should_stop():
            return None
        costs, slack = problem.costs[0] / problem.threshold, problem.slack[0]
        turn = Turn("program", problem.numbers, 1)
        solution = self._shortcuts.solve(costs, slack, start.witness[0], turn, self._run.should_stop)
        if solution is None:
            return None
        shares, duals = solution
        ids, counts, upper = self._measured(problem, shares)
        witness = as_witness(duals, slack)[None]
        lower = lower_bounds(self._search, problem.costs, witness)
        solved = Outcome(ids, counts, witness, ids.new_ones(1), lower[None], upper[None])
        return solved if _is_closed(problem, solved) else None

    def _test(self, pair: tuple[int, int]) -> Separation | None:
        if pair not in self._tests:
            self._tests[pair] = self._shortcuts.separate(pair, self._run.play)
        return self._tests[pair]

    def _measured(self, problem: Problems, shares: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return the vote in which the first hypotheses have these `shares`, and the upper bound that it proves."""
        ids = torch.arange(len(shares), device=shares.device)
        ids, counts = merged_votes(ids[None], (shares * WHOLE_VOTE).round()[None])
        return ids, counts, upper_bounds(self._search, problem, ids, counts)


def _is_closed(problem: Problems, outcome: Outcome) -> bool:
    return bool(
        outcome.upper - outcome.lower <= EXACT_GAP * problem.threshold * tightening(problem.threshold)
    )

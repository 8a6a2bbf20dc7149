"""What stumps allow beyond Hedge and column generation: the separation test, and the sparse linear program."""

import torch
from torch import Tensor

from ...games.solve import solve_game
from ...hypotheses.stumps.stumps import Stumps
from ...hypotheses.task import Task
from ...runtime.sums import exact_sum
from ..driver import Run
from ..models.ballots import Ballots
from .certificate import EXACT_GAP, Outcome, lower_bounds, proves_boostable, tightening, upper_bounds
from .problems import Problems
from .separation import Refutation, SeparatingVote, separate

# Column generation works on the hard points alone, and beats the sparse program while they are under both:
_FEW_POINTS = 1000
_SMALL_SHARE = 0.28


class Shortcuts:
    """Each method takes one problem, and the outcome that Hedge left it with."""

    def __init__(self, stumps: Stumps, task: Task, run: Run) -> None:
        self._stumps = stumps
        self._task = task
        self._run = run
        self._tests: dict[tuple[int, int], Refutation | SeparatingVote | None] = {}

    def separable(self) -> bool | None:
        """For two labels, whether some vote gets every row right, or None if the test cannot tell."""
        found = self._test((0, 1))
        return None if found is None else isinstance(found, SeparatingVote)

    def decide(self, problem: Problems, outcome: Outcome) -> Outcome:
        """The outcome with a witness or a vote from the separation test, if that proves more."""
        found = self._test(self._hardest_pair(outcome.witness[0]))
        if isinstance(found, Refutation):
            witness = found.witness(problem.costs[0])
            lower = lower_bounds(self._stumps, self._task.labels, problem.costs, witness)
            if lower > outcome.lower and self._within_cap(witness, problem):
                return outcome.with_witness(witness, lower)
        if isinstance(found, SeparatingVote) and self._task.classes == 2:
            ballots = found.ballots(problem.costs[0])
            upper = upper_bounds(self._stumps, self._task.labels, problem, ballots)
            if proves_boostable(upper, problem.threshold):
                return outcome.with_vote(ballots, upper)
        return outcome

    def solve(self, problem: Problems, start: Outcome) -> Outcome | None:
        """The exact optimum, or None if column generation is the better way to it."""
        from .stump_program import Unsolved, solve_stump_program  # HiGHS is imported on use

        if self._task.classes > 2:
            return None
        if not proves_boostable(start.upper, problem.threshold) and self.separable() is False:
            tied = self._with_the_best_coin(problem, self.decide(problem, start))
            if _is_closed(problem, tied):
                return tied
        if self._suits_columns(start.witness[0]) or self._run.should_stop():
            return None
        try:
            solved = solve_stump_program(
                self._stumps, self._task.labels, problem, self._run.memo, self._run.should_stop
            )
        except Unsolved:
            return None
        return solved if _is_closed(problem, solved) else None

    def _suits_columns(self, witness: Tensor) -> bool:
        hard_points = 1 / float(
            exact_sum(witness.square(), self._stumps._shards)
        )  # the effective sample size
        return hard_points < min(_FEW_POINTS, _SMALL_SHARE * len(witness))

    def _test(self, pair: tuple[int, int]) -> Refutation | SeparatingVote | None:
        if pair not in self._tests:
            self._tests[pair] = separate(self._stumps, self._task.labels, pair, self._run)
        return self._tests[pair]

    def _hardest_pair(self, witness: Tensor) -> tuple[int, int]:
        labels = self._task.labels
        masses = [
            exact_sum(witness * (labels == label), self._stumps._shards)
            for label in range(self._task.classes)
        ]
        first, second = sorted(torch.stack(masses).argsort(descending=True, stable=True)[:2].tolist())
        return first, second

    def _within_cap(self, witness: Tensor, problem: Problems) -> bool:
        return bool(self._stumps._shards.max(witness.max()) * problem.slack[0] * sum(self._task.counts) <= 1)

    def _with_the_best_coin(self, problem: Problems, outcome: Outcome) -> Outcome:
        """If no stump beats guessing, a mixture of the two constants is an optimal vote."""
        coin = solve_game(problem.costs[0]).row
        ballots = Ballots.of_mixture(torch.arange(2, device=coin.device), coin)
        return outcome.with_vote(ballots, upper_bounds(self._stumps, self._task.labels, problem, ballots))


def _is_closed(problem: Problems, outcome: Outcome) -> bool:
    return bool(
        outcome.upper - outcome.lower <= EXACT_GAP * problem.threshold * tightening(problem.threshold)
    )

"""Chooses the penalty by cross-validation. The folds and the fit on all rows share every pass and every search."""

import math
from typing import NamedTuple

import torch

from ...hypotheses.basis import Candidates
from ...runtime.cautions import UnfinishedWarning, warn
from ..driver import Run
from .admission import ColumnGeneration
from .sample import is_large
from .solver import Solver, Start

_LOWEST = 0.1  # penalty, in units of one row's share
_LONG_STEP = 0.5  # from one penalty to the next, while the held-out loss falls fast
_SHORT_STEP = 0.7
_FAST = 1e-2  # a step's gain, as a share of the held-out loss
_PROGRESS = 1e-3  # the same
_TOLERANCE = 0.05  # the finest of a refit, as a share of the penalty


class StoppingRule(NamedTuple):
    """When the path of penalties ends. The rises are shares of the least held-out loss so far."""

    excess: float  # a penalty has been tried well enough when no edge exceeds it by this share of it
    rise: float  # which ends the path, once its penalty has been tried
    early_rise: float  # which ends the path before that
    patience: int  # steps without progress that end the path


CAREFUL = StoppingRule(excess=0.2, rise=5e-3, early_rise=5e-2, patience=4)
QUICK = StoppingRule(excess=0.5, rise=0, early_rise=5e-4, patience=2)  # where the held-out loss is smooth


class Choice(NamedTuple):
    """A penalty, and where the fit at it starts."""

    penalty: float
    settled: bool  # False if the path was cut short
    start: Start
    stage: str  # names the fit's rounds in a checkpoint, since a path that is resumed may end elsewhere


def choose_penalty(run: Run, generation: ColumnGeneration, rounds: int, *, exact: bool) -> Choice:
    """Follow the path of penalties for `rounds` at most. `exact` is whether the class is searched exactly."""
    run.say("choosing the penalty")
    sample = generation.solver.sample
    stopping = QUICK if exact and is_large(sample.count, sample.classes) else CAREFUL
    player = (ShortPathPlayer if generation.short else PathPlayer)(generation, stopping)
    path = run.play(player, rounds)
    if not (path.over or run.stopped):
        warn(UnfinishedWarning(f"the search for the penalty ran out of its {rounds} rounds; allow more"))
    # A greedy choice of voters is better made again, at the chosen penalty.
    start = path.best_vote if exact and not generation.short else Start.prior(sample)
    stage = f"fit after {player.round} rounds of {len(sample.masses)}"
    return Choice(path.best_penalty, path.over, start, stage)


class Path:
    """Falling penalties, until the held-out loss stops falling with them. It keeps the full fit at the best one."""

    def __init__(self, solver: Solver, start: float, stopping: StoppingRule) -> None:
        self._solver = solver
        self._stopping = stopping
        self._lowest = _LOWEST / solver.sample.count
        self._first_penalty = self.penalty = self.best_penalty = max(start, self._lowest)
        self.best_vote = solver.vote()
        self.over = False
        self._best_loss = math.inf
        self._idle_steps = 0

    def has_tried(self, largest_edge: float) -> bool:
        """Return whether the folds are near enough to their optimum to show which way the held-out loss goes."""
        is_near = largest_edge <= self.penalty * (1 + self._stopping.excess)
        return is_near or self._has_risen(self._stopping.early_rise)

    def step(self) -> None:
        """Note how the folds did at this penalty, and move to the next."""
        gain = self._gain()
        self._idle_steps = 0 if gain > _PROGRESS else self._idle_steps + 1
        self.over = self._idle_steps >= self._stopping.patience or self._has_risen(self._stopping.rise)
        if gain > 0:
            self._best_loss = self._solver.held_out_loss
            self.best_penalty = self.penalty
            self.best_vote = self._solver.vote()
        self.penalty *= _LONG_STEP if gain > _FAST else _SHORT_STEP
        self.over |= self.penalty < self._lowest

    def _gain(self) -> float:
        return 1 - self._solver.held_out_loss / max(self._best_loss, 1e-300)

    def _has_risen(self, share: float) -> bool:
        """Return whether the held-out loss has fallen, and then risen by this share. At first it may rise by chance."""
        return self._gain() < -share and self.best_penalty < self._first_penalty


class PathPlayer:
    """Follows the path from the penalty at which the first voter enters. A round is one search for all fits."""

    def __init__(self, generation: ColumnGeneration, stopping: StoppingRule) -> None:
        self.round = 0
        self._generation = generation
        self._stopping = stopping

    def next_review(self) -> int:
        return self.round + 1

    def advance(self, rounds: int) -> None:
        self.round += 1
        found = self._search()
        if self._path.has_tried(float(found.largest_edge[1:].max())):
            self._path.step()
        if not self._path.over:
            self._generation.improve(found, self._path.penalty, _TOLERANCE, self.round)

    def review(self) -> bool:
        return self._path.over

    def result(self) -> Path:
        return self._path

    def _search(self) -> Candidates:
        found = self._generation.search(self.round)
        if self.round == 1:
            self._path = Path(self._generation.solver, float(found.largest_edge[1:].max()), self._stopping)
        return found


class ShortPathPlayer(PathPlayer):
    """Picks the voters first, and follows the path only to shrink them: a large penalty picks poor short votes."""

    _picking = True

    def advance(self, rounds: int) -> None:
        generation = self._generation
        solver = generation.solver
        assert generation.short is not None
        self.round += 1
        if self._picking:
            admitted = generation.improve(self._search(), 1 / solver.sample.count, _TOLERANCE, self.round)
            self._picking = admitted and bool(generation.short.have_room(solver).any())
        else:
            penalty = self._path.penalty
            generation.refit(penalty, torch.full_like(solver.losses, _TOLERANCE * penalty), self.round)
            self._path.step()

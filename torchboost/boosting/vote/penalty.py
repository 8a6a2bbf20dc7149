"""Chooses the penalty by cross-validation, with the folds as one batch."""

import math
from dataclasses import dataclass

from torch import Tensor

from ...runtime.memo import Turn
from ...runtime.sums import exact_sum
from ..driver import Run
from .committee import Committee
from .log_loss import LogLoss, Points
from .search import Recruiter
from .vote_player import VotePlayer

_STEP = 0.5  # from one penalty to the next
_LOWEST = 0.1  # penalty, in units of one row's share
_PATIENCE = 2  # steps that do not lower the held-out loss by
_PROGRESS = 2e-3  # this share of it
_CLEARLY_WORSE = 5e-3  # a held-out loss this far above the best ends the path at once
_PRECISION = 0.2  # a fold is fitted well enough when no edge exceeds the penalty by this share of it

# Refits get this heavy only with many rows, or with many voters that still pay. Two folds then show the way, and the
# path takes shorter steps and ends at the first idle one, since each takes many times as long as the one before.
_HEAVY_REFIT = 2e7  # operations in a Newton step
_FOLDS_WHEN_HEAVY = 2
_HEAVY_STEP = 0.7


@dataclass(frozen=True)
class Fold:
    committee: Committee
    held_out: Tensor  # [N]: the weights of the rows that it does not train on

    def held_out_loss(self) -> float:
        losses = self.committee.evaluation.losses
        return float(exact_sum(losses * self.held_out, self.committee.loss.points.shards))


def make_folds(points: Points, weights: Tensor, hands: Tensor, count: int) -> list[Fold]:
    """`hands` has each point's fold."""
    return [
        Fold(Committee(LogLoss(points, weights * (hands != fold))), weights * (hands == fold))
        for fold in range(count)
    ]


class Path:
    """Falling penalties, until the held-out loss stops falling with them."""

    def __init__(self, start: float, rows: int) -> None:
        self._lowest = _LOWEST / rows
        self.penalty = self.best_penalty = max(start, self._lowest)
        self.over = False
        self._best_losses: list[float] = []  # of each fold
        self._idle_steps = 0

    def step(self, folds: list[Fold], is_heavy: bool = False) -> None:
        """Note how the folds did at this penalty, and move to the next. The last folds may have dropped out."""
        losses = [fold.held_out_loss() for fold in folds]
        loss = sum(losses)
        best = sum(self._best_losses[: len(folds)]) if self._best_losses else math.inf
        self._idle_steps = 0 if loss < best * (1 - _PROGRESS) else self._idle_steps + 1
        if loss < best:
            self._best_losses = losses
            self.best_penalty = self.penalty
        self.penalty *= _HEAVY_STEP if is_heavy else _STEP
        patience = 1 if is_heavy else _PATIENCE
        clearly_worse = loss > best * (1 + _CLEARLY_WORSE)
        self.over = self._idle_steps >= patience or clearly_worse or self.penalty < self._lowest


class PathPlayer:
    """Follows the path from the penalty at which the first voter enters. A round is one search for all folds."""

    def __init__(self, recruiter: Recruiter, folds: list[Fold], rows: int) -> None:
        self.round = 0
        self._recruiter = recruiter
        self._folds = folds
        self._rows = rows

    def next_review(self) -> int:
        return self.round + 1

    def advance(self, rounds: int) -> None:
        for _ in range(rounds):
            self.round += 1
            voters = len(self._folds[0].committee.ids)
            is_heavy = voters * (self._rows + voters**2) > _HEAVY_REFIT
            if is_heavy:
                del self._folds[_FOLDS_WHEN_HEAVY:]
            committees = [fold.committee for fold in self._folds]
            offers = self._recruiter.search(
                committees, Turn("folds", tuple(range(len(committees))), self.round)
            )
            largest_edge = max(offer.largest_edge for offer in offers)
            if self.round == 1:
                self._path = Path(largest_edge, self._rows)
            if largest_edge <= self._path.penalty * (1 + _PRECISION):
                self._path.step(self._folds, is_heavy)
            for committee, offer in zip(committees, offers):
                if not self._path.over and offer.largest_edge > self._path.penalty * (1 + _PRECISION / 2):
                    self._recruiter.strengthen(committee, offer, self._path.penalty, _PRECISION / 4)

    def review(self) -> bool:
        return self._path.over

    def result(self) -> Path:
        return self._path


def choose_penalty(recruiter: Recruiter, folds: list[Fold], rows: int, rounds: int, run: Run) -> Path:
    """`rows` counts those of positive weight on all ranks."""
    if recruiter.max_voters is None:
        return run.play(PathPlayer(recruiter, folds, rows), rounds)

    # A large penalty picks poor short votes. So the folds pick their voters first, and the path only shrinks those.
    committees = [fold.committee for fold in folds]
    offers = recruiter.search(committees, Turn("start", tuple(range(len(folds))), 1))
    path = Path(max(offer.largest_edge for offer in offers), rows)
    run.play(VotePlayer(recruiter, committees, 1 / rows, _PRECISION / 10, "folds"), rounds)
    while not path.over:
        for committee in committees:
            committee.refit(path.penalty, _PRECISION / 4 * path.penalty)
        path.step(folds)
    return path

"""The exact game by column generation. With slack, this is LPBoost.

The points' weights are the dual values of a restricted linear program. It gains the hypotheses that those
weights favour, and the points that its mixture serves worst, until the two bounds meet.
"""

import math

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from ...games.verdict import Verdict
from ...hypotheses.seam import Search
from ...runtime.cautions import UnfinishedWarning, warn
from ...runtime.memo import Turn
from ..models.ensemble import WHOLE_VOTE, merged_votes
from .certificate import (
    EXACT_GAP,
    ROUNDING,
    Outcome,
    as_witness,
    mean_of_worst,
    tightening,
    verdict_of,
)
from .problems import Problems
from .restricted_lp import RestrictedGame

_NEGLIGIBLE = 1e-9  # an improvement that HiGHS would not act on
_WIDEST_SPAN = 1e6  # of the costs, beyond which its tolerances may hide the verdict
_FIRST = 192  # hypotheses, and points
_NEW_HYPOTHESES = 48
_NEW_POINTS = 64


class LinearProgramPlayer:
    """Plays one problem, from where Hedge left it. Losses here are in units of the threshold."""

    def __init__(self, search: Search, problem: Problems, start: Outcome) -> None:
        self.round = 0
        labels = search.task.labels
        self._search = search
        self._problem = problem
        self._threshold = float(problem.threshold)
        self._costs = problem.costs / self._threshold
        self._cost_table = self._costs[0].cpu().numpy()
        self._truth = labels.cpu().numpy()
        self._given_up = problem.slack[0] * len(labels)

        self._program = RestrictedGame(cap=1 / self._given_up if self._given_up > 1 else None)
        self._ids = np.empty(0, np.int64)  # the program's hypotheses,
        self._points = np.empty(0, np.int64)  # and its points

        self._lower = 0.0
        self._upper = math.inf
        self._witness = start.witness[0]
        self._history: list[tuple[float, float]] = []
        self._stuck = False

        ids, predictions = self._fetch(start.ids[0, :_FIRST])
        self._predictions = predictions[:0]  # of its hypotheses on every point: labels, or dice
        self._add_hypotheses(ids, predictions)
        hardest = np.argsort(-self._witness.cpu().numpy(), kind="stable")
        self._add_points(hardest[: _FIRST + math.ceil(self._given_up)])
        self._solve()

    def next_review(self) -> int:
        return self.round + 1

    def advance(self, rounds: int) -> None:
        for _ in range(rounds):
            self.round += 1
            ids, predictions = self._better_hypotheses()
            self._stuck = not len(ids) or self._program.is_failing
            if not self._stuck and not self._closed():
                self._add_hypotheses(ids, predictions)
                self._solve()
            self._history.append((self._lower, self._upper))

    def review(self) -> bool:
        over = self._stuck or self._closed()
        if over and (trouble := self._trouble()):
            warn(UnfinishedWarning(trouble))
        return over

    def result(self) -> Outcome:
        lowers, uppers = self._witness.new_tensor(self._history).T * self._threshold
        ids = torch.from_numpy(self._voters).to(self._witness.device)
        return Outcome(
            *merged_votes(ids[None], self._witness.new_tensor(self._votes)[None]),
            witness=self._witness[None].clone(),
            rounds=ids.new_tensor([self.round]),
            lowers=lowers[None],
            uppers=uppers[None],
        )

    def _trouble(self) -> str | None:
        """Return why the program has ended without an exact answer, if it has."""
        gap = self._upper - self._lower
        lower, upper, threshold = self._costs.new_tensor([self._lower, self._upper, 1])
        is_undecided = verdict_of(lower, upper, threshold, self._costs.max()) == Verdict.UNDECIDED
        span = self._cost_table.max() / self._cost_table[self._cost_table > 0].min()
        if span > _WIDEST_SPAN and (is_undecided or gap > EXACT_GAP):
            return (
                f"the costs span a factor of {span:.0e}, so the value and the threshold differ by less than the "
                f"linear program can resolve. Its bounds still hold. Costs within a factor of {_WIDEST_SPAN:.0e} "
                "avoid this"
            )
        if gap > EXACT_GAP:
            return f"the linear program stalled at a gap of {gap:.1e} of the threshold; its bounds still hold"
        return None

    def _closed(self) -> bool:
        return self._upper - self._lower <= EXACT_GAP / 2 * float(tightening(self._threshold))

    def _better_hypotheses(self) -> tuple[ndarray, ndarray]:
        """Ask the oracle for hypotheses that beat the restricted game. Its answer may raise the lower bound."""
        q = self._duals
        turn = Turn("prices", self._problem.numbers, self.round)
        least, offered, _ = self._search.best(q[None], self._costs, count=1 + _NEW_HYPOTHESES, turn=turn)
        lower = float(least) * (1 - ROUNDING)
        if lower >= self._lower:
            self._lower = lower
            self._witness = q
        ids, predictions = self._fetch(offered[0])
        losses = (self._losses(predictions, self._points) * q.cpu().numpy()[self._points]).sum(1)
        better = losses < self._value - _NEGLIGIBLE
        return ids[better], predictions[better]

    def _solve(self) -> None:
        """Solve, adding points until the mixture is as good on all of them as on those in the program."""
        while True:
            solution = self._program.solve()
            scores = self._try_mixture(solution.mixture)
            level = np.sort(scores[self._points])[-max(1, math.ceil(self._given_up))]
            worst_first = np.argsort(-scores, kind="stable")
            is_missed = (scores[worst_first] > level + _NEGLIGIBLE) & ~np.isin(worst_first, self._points)
            if not is_missed.any() or self._program.is_failing:
                break
            self._add_points(worst_first[is_missed][: _NEW_POINTS + math.ceil(self._given_up / 4)])
        self._value = solution.value
        duals = np.zeros(len(scores))
        duals[self._points] = solution.duals
        self._duals = as_witness(self._witness.new_tensor(duals), self._problem.slack[0])

    def _try_mixture(self, mixture: ndarray) -> ndarray:
        """Return every point's score under this mixture, which is kept if it is the best so far."""
        votes = np.round(mixture * WHOLE_VOTE)
        used = np.flatnonzero(votes)
        scores = np.zeros(len(self._truth))
        for part in np.array_split(used, 1 + len(used) * len(self._truth) // 2**22):
            scores += np.einsum("h,hx->x", votes[part], self._losses(self._predictions[part], slice(None)))
        scores /= votes.sum()

        descending = torch.from_numpy(scores).sort(descending=True).values
        upper = float(mean_of_worst(descending[None], descending.new_tensor([self._given_up])))
        upper *= 1 + ROUNDING + (len(used) + self._given_up) * 2.0**-52
        if upper < self._upper:
            self._upper = upper
            self._voters = self._ids[used]
            self._votes = votes[used]
        return scores

    def _fetch(self, ids: Tensor) -> tuple[ndarray, ndarray]:
        """Return those of `ids` that the program lacks, and their labels."""
        fresh = np.setdiff1d(ids.cpu().numpy(), self._ids)
        if not len(fresh):
            return fresh, self._predictions[:0]
        predictions = self._search.labels(torch.from_numpy(fresh).to(ids.device))
        return fresh, predictions.cpu().numpy()

    def _losses(self, predictions: ndarray, points: ndarray | slice) -> ndarray:
        if predictions.ndim == 3:
            return np.einsum("hxl,lx->hx", predictions[:, points], self._cost_table[:, self._truth[points]])
        cells = predictions[:, points] * np.int32(len(self._cost_table)) + self._truth[points]
        return self._cost_table.take(cells)

    def _add_hypotheses(self, ids: ndarray, predictions: ndarray) -> None:
        self._program.add_hypotheses(self._losses(predictions, self._points))
        self._ids = np.append(self._ids, ids)
        self._predictions = np.vstack([self._predictions, predictions])

    def _add_points(self, points: ndarray) -> None:
        self._program.add_points(self._losses(self._predictions, points).T)
        self._points = np.append(self._points, points)

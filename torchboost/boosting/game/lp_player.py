"""The exact game by column generation, as a rule for the loop.

The points' weights are the prices of a restricted linear program. It gains the hypotheses that those
weights favour, and the points that its mixture serves worst, until the two bounds meet.
"""

import math
import warnings

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from ...hypotheses.base import Task
from ...hypotheses.finite import FiniteClass
from ...hypotheses.mistakes import MistakeMatrix
from ...runtime.checkpoint import Journal
from .certificate import ROUNDING, Outcome, dilution, fineness, mean_of_worst, merged
from .restricted_lp import RestrictedGame

GAP = 1e-7  # of the threshold
_NEGLIGIBLE = 1e-9  # an improvement that HiGHS would not act on
_VOTES = 2.0**48  # the mixture is rounded to whole votes, which add exactly
_NEW_HYPOTHESES, _NEW_POINTS, _FIRST = 48, 64, 192


class LinearProgramRule:
    """One problem, started from Hedge's `ids`, heaviest first, and its `witness`. Losses are in thresholds."""

    def __init__(
        self,
        source: FiniteClass,
        task: Task,
        costs: Tensor,
        threshold: float,
        slack: float,
        ids: Tensor,
        witness: Tensor,
        journal: Journal,
    ) -> None:
        self._source, self._task, self._journal = source, task, journal
        self._mistakes, self._costs, self._threshold = (
            MistakeMatrix(source, task),
            costs[None] / threshold,
            threshold,
        )
        self._table, self._truth = self._costs[0].cpu().numpy(), task.labels.cpu().numpy()
        self._slack, self._count = slack, slack * len(witness)
        self._game = RestrictedGame(1 / self._count if self._count > 1 else None)
        self._ids, self._labels = np.empty(0, np.int64), np.empty((0, len(witness)), np.uint8)
        self._points = np.empty(0, np.int64)
        self._lower, self._upper, self._witness = 0.0, math.inf, witness
        self._history: list[tuple[float, float]] = []
        self._add_hypotheses(*self._fetch(ids[:_FIRST]))
        self._add_points(np.argsort(-witness.cpu().numpy(), kind="stable")[: _FIRST + math.ceil(self._count)])
        self._solve()

    def weights(self) -> Tensor:
        return self._weights

    def respond(self, q: Tensor) -> tuple[ndarray, ndarray]:
        """The oracle: new hypotheses that beat the restricted game under `q`. It also raises the lower bound."""
        scaled = self._mistakes._rounded(q[None], self._costs)
        sums, ids = self._journal.recall(
            lambda: self._source._shortlist(scaled, self._task.labels, self._costs), q.device
        )
        loss, best = self._journal.recall(lambda: self._mistakes._argmin(q[None], self._costs), q.device)
        if (lower := float(loss) * (1 - ROUNDING)) >= self._lower:
            self._lower, self._witness = lower, q
        ranked = ids[0, sums[0].argsort(stable=True)[: min(_NEW_HYPOTHESES, int(sums.isfinite().sum()))]]
        fresh, labels = self._fetch(torch.cat([best, ranked]))
        losses = (self._losses(labels, self._points) * q.cpu().numpy()[self._points]).sum(1)
        useful = losses < self._value - _NEGLIGIBLE
        return fresh[useful], labels[useful]

    def update(self, answer: tuple[ndarray, ndarray]) -> None:
        self._stuck = not len(answer[0])
        if not self._stuck and not self._closed():
            self._add_hypotheses(*answer)
            self._solve()
        self._history.append((self._lower, self._upper))

    def due(self) -> bool:
        return True

    def review(self) -> bool:
        if self._stuck and (gap := self._upper - self._lower) > GAP:
            warnings.warn(
                f"the linear program stalled at a gap of {gap:.1e} of the threshold; its bounds still hold",
                stacklevel=2,
            )
        return self._stuck or self._closed()

    def outcome(self) -> Outcome:
        device = self._witness.device
        lowers, uppers = (
            torch.tensor(self._history, dtype=torch.float64, device=device).T[:, None] * self._threshold
        )
        ids, counts = (torch.from_numpy(part).to(device)[None] for part in self._vote)
        return Outcome(
            *merged(ids, counts), self._witness[None], ids.new_tensor([len(self._history)]), lowers, uppers
        )

    def _closed(self) -> bool:
        return self._upper - self._lower <= GAP / 2 * float(fineness(self._threshold))

    def _solve(self) -> None:
        """Solve, adding points until the mixture is as good on all of them as on those in the program."""
        while True:
            self._value, mixture, prices = self._game.solve()
            used = np.flatnonzero(votes := np.round(mixture * _VOTES))
            parts = np.array_split(used, 1 + len(used) * len(self._truth) // 2**22)
            scores = (
                sum(
                    np.einsum("h,hx->x", votes[part], self._losses(self._labels[part], slice(None)))
                    for part in parts
                )
                / votes.sum()
            )
            order = np.argsort(-scores, kind="stable")
            upper = float(mean_of_worst(torch.from_numpy(scores[order])[None], self._count))
            upper *= 1 + ROUNDING + (len(used) + self._count) * 2.0**-52
            if upper < self._upper:
                self._upper, self._vote = upper, (self._ids[used], votes[used])
            level = np.sort(scores[self._points])[-max(1, math.ceil(self._count))]
            missed = order[(scores[order] > level + _NEGLIGIBLE) & ~np.isin(order, self._points)]
            if not len(missed):
                break
            self._add_points(missed[: _NEW_POINTS + math.ceil(self._count / 4)])
        weights = np.zeros(len(scores))
        weights[self._points] = prices / prices.sum() if prices.any() else 1 / len(prices)
        self._weights = torch.from_numpy(weights).to(self._witness.device)
        if self._slack:
            share = dilution(self._weights.max(), self._slack, len(weights))
            self._weights = (1 - share) * self._weights + share / len(weights)

    def _fetch(self, ids: Tensor) -> tuple[ndarray, ndarray]:
        fresh = np.setdiff1d(ids.cpu().numpy(), self._ids)
        labels = self._source._labels(torch.from_numpy(fresh).to(ids.device), self._task.classes)
        return fresh, labels.cpu().numpy()

    def _losses(self, labels: ndarray, points: ndarray | slice) -> ndarray:
        return self._table.take(labels[:, points] * np.int32(len(self._table)) + self._truth[points])

    def _add_hypotheses(self, ids: ndarray, labels: ndarray) -> None:
        self._game.add_hypotheses(self._losses(labels, self._points))
        self._ids, self._labels = np.append(self._ids, ids), np.vstack([self._labels, labels])

    def _add_points(self, points: ndarray) -> None:
        self._game.add_points(self._losses(self._labels, points).T)
        self._points = np.append(self._points, points)

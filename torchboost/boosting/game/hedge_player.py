"""Hedge as the player of the points. It keeps the best bounds, and retires each problem when it is done."""

from typing import NamedTuple

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from torchboost_kernels import nested
from torchboost_kernels.gpu.graphs import Repeater
from torchboost_kernels.hedge.points import Rounds

from ...games.verdict import Verdict
from ...hypotheses.questions import Question, Responder
from ...hypotheses.seam import Oracle
from ...runtime.devices import fetched, sent
from ...runtime.memo import Turn
from ..models.ballots import Ballots
from .certificate import ROUNDING, Outcome, proves_boostable, verdict_of
from .point_weights import PointWeights, Weights
from .problems import Problems
from .witnesses import Evidence, Witnesses

_EARLY_REVIEWS = 1, 4, 16
_SHORTEST_PERIOD = 32
_REVIEWS_PER_DOUBLING = 8
_LONGEST_GRAPH = 256  # rounds


def review_after(round: int) -> int:
    """The next round with a review: a few early ones, then every 32nd, and from 512 on eight to a doubling."""
    for early in _EARLY_REVIEWS:
        if round < early:
            return early
    last_doubling = 2 ** (round.bit_length() - 1)
    period = max(_SHORTEST_PERIOD, last_doubling // _REVIEWS_PER_DOUBLING)
    return (round // period + 1) * period


class _Candidate(NamedTuple):
    """Weights that a review tries as witnesses, and the least sum under them if that is known."""

    weights: Weights
    least: Tensor | None


class HedgePlayer:
    """Plays a batch of problems until each is decided to within `tol`.

    Once a vote is below the threshold, the ensemble is the prefix of the rounds with the least upper bound.
    Until then it is all of them: on noisy data the least bound is that of a few constants that tie
    everywhere. Witnesses are tried at reviews: the round's own weights, and the average so far.

    Rounds run on the device and never wait for it. A review fetches what they left, and keeps the books in NumPy.
    """

    def __init__(
        self, oracle: Oracle, responder: Responder, labels: Tensor, problems: Problems, tol: float
    ) -> None:
        self.round = 0
        self._oracle = oracle
        self._responder = responder
        self._device = labels.device
        self._tol = tol
        self._threshold = problems.threshold.cpu().numpy()
        self._points = PointWeights(
            labels, problems.costs, responder.signed, problems.slack, oracle._by_point
        )
        self._witnesses = Witnesses(self._points, problems)
        self._repeat = Repeater(labels.device, repeatable=responder.repeatable)

        self._playing = problems  # those that are not yet retired,
        self._rows = np.arange(len(problems))  # and their rows in the batch
        self._rounds = np.zeros_like(self._rows)
        self._upper = np.full_like(self._threshold, np.inf)

        self._new_ids: list[Tensor] = []  # these two have the blocks [rounds, B] since the last review
        self._new_worst: list[Tensor] = []
        self._ids: list[ndarray] = []  # these three grow by a block [B, rounds] at each review
        self._lowers: list[ndarray] = []
        self._uppers: list[ndarray] = []

    def next_review(self) -> int:
        return self.round + 1 if self._oracle._costly else review_after(self.round)

    def advance(self, rounds: int) -> None:
        if self._points.make_room(self.next_review()):
            self._repeat.forget()
        goal = self.round + rounds
        must_scan = self._responder.caches and goal == self.next_review()
        last_plain_round = goal - 1 if must_scan else goal
        while self.round < last_plain_round:
            self._record(self._play_quickly(min(_LONGEST_GRAPH, last_plain_round - self.round)))
        if must_scan:
            self._record(self._play(1, scanning=True))

    def review(self) -> bool:
        candidates = self._candidates()
        evidence = tuple(Evidence.of(self._points, *candidate) for candidate in candidates)
        ids, worst, evidence = fetched((torch.cat(self._new_ids), torch.cat(self._new_worst), evidence))
        self._new_ids = []
        self._new_worst = []
        lower_before = self._witnesses.lower.copy()
        for candidate, its_evidence in zip(candidates, evidence):
            self._witnesses.offer(self._rows, candidate.weights.values, its_evidence)
        self._extend_history(ids.numpy(), worst.numpy(), lower_before)

        (going,) = (~self._finished()).nonzero()
        if 0 < len(going) < len(self._playing):
            self._playing = self._playing.select(going.tolist())
            self._rows = self._rows[going]
            self._points.keep(sent(torch.from_numpy(going), self._device))
            self._repeat.forget()
        return not len(going) or self._responder.halted

    def result(self) -> Outcome:
        ids, lowers, uppers = (
            np.concatenate(blocks, 1) for blocks in (self._ids, self._lowers, self._uppers)
        )
        boostable = proves_boostable(self._upper, self._threshold)
        last_voter = np.where(boostable, uppers.argmin(1), self._rounds - 1)
        voting = np.arange(ids.shape[1]) <= last_voter[:, None]
        ballots = Ballots.merged(torch.from_numpy(ids), torch.from_numpy(voting).double())
        return Outcome(
            ballots=sent(ballots, self._device),
            witness=self._witnesses.distributions(),
            rounds=sent(torch.tensor(self._rounds), self._device),
            lowers=sent(torch.from_numpy(lowers), self._device),
            uppers=sent(torch.from_numpy(uppers), self._device),
        )

    def _play_quickly(self, count: int) -> Rounds:
        played = None if self._points.has_slack else self._responder.play_alone(self._points.points, count)
        return played or self._repeat(count, lambda: self._play(count))

    def _play(self, count: int, *, scanning: bool = False) -> Rounds:
        """Without `scanning` it changes nothing but tensors in place, so a GPU can replay it as a graph."""
        choices = []
        worst = []
        last = self.round + count
        for round in range(self.round + 1, last + 1):
            weights = self._points.weigh()
            question = self._question("round", round, weights)
            scanned = self._responder.least(question) if scanning else None
            reply = self._responder.respond(question)
            if round == last:
                mass = weights.mass.clone()
            choices.append(reply.choices)
            worst.append(self._points.update(reply.predictions))
        least = scanned if scanning else reply.least
        return Rounds(nested.joined(torch.stack, choices), torch.stack(worst), mass, least)

    def _record(self, played: Rounds) -> None:
        self._new_ids.append(self._responder.enrol(played.choices))
        self._new_worst.append(played.worst)
        self._last_round = _Candidate(Weights(self._points.points.weights, played.mass), played.least)
        self.round += len(played.worst)

    def _question(self, name: str, round: int, weights: Weights) -> Question:
        turn = Turn(name, self._playing.numbers, round)
        return Question(weights.values, self._playing.costs, self._playing.stated_costs, turn)

    def _candidates(self) -> list[_Candidate]:
        own = [] if self._last_round.least is None else [self._last_round]
        if own and self.round == 1:  # the average is that round's weights
            return own
        average = self._points.average()
        least = self._responder.least(self._question("average", self.round, average))
        return [*own, _Candidate(average, least)]

    def _extend_history(self, new_ids: ndarray, worst: ndarray, lower_before: ndarray) -> None:
        count = len(worst)
        rounds = np.arange(self.round - count + 1.0, self.round + 1)

        # A float sum can round at each addition: of the points given up, and of the rounds unless they are counted.
        additions = self._witnesses.slack[self._rows, None] * self._points.count
        if not self._points.signed:
            additions = rounds + additions
        uppers = self._upper[:, None].repeat(count, 1)
        uppers[self._rows] = worst.T / rounds * (1 + ROUNDING + additions * 2.0**-52)
        best = np.minimum(np.minimum.accumulate(uppers, 1), self._upper[:, None])
        uppers = np.where(proves_boostable(best, self._threshold[:, None]), best, uppers)

        lowers = lower_before[:, None].repeat(count, 1)
        lowers[:, -1] = self._witnesses.lower
        ids = np.zeros(uppers.shape, np.int64)
        ids[self._rows] = new_ids.T
        self._uppers.append(uppers)
        self._lowers.append(lowers)
        self._ids.append(ids)
        self._upper = uppers[:, -1]
        self._rounds[self._rows] = self.round

    def _finished(self) -> ndarray:
        lower = self._witnesses.lower[self._rows]
        upper = self._upper[self._rows]
        threshold = self._threshold[self._rows]
        if self._tol == 0:
            return upper == 0
        verdict = verdict_of(*map(torch.from_numpy, (lower, upper, threshold))).numpy()
        if not self._oracle.exact:
            return verdict == Verdict.BOOSTABLE
        return (verdict != Verdict.UNDECIDED) & (upper - lower <= self._tol * threshold)

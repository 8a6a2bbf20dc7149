"""Hedge as the player of the points. It keeps the best bounds, and retires each problem when it is done."""

import torch
from torch import Tensor

from ...games.verdict import Verdict
from ...hypotheses.oracle import Oracle
from ...hypotheses.seams import Question, Responder
from ...runtime.memo import Turn
from ..ballots import Ballots
from .certificate import ROUNDING, Outcome, proves_boostable, uniform_share, verdict_of
from .point_weights import PointWeights, Weights
from .problems import Problems

_EARLY_REVIEWS = 1, 4, 16
_SHORTEST_PERIOD = 32
_REVIEWS_PER_DOUBLING = 8


def review_after(round: int) -> int:
    """The next round with a review: a few early ones, then every 32nd, and from 512 on eight to a doubling."""
    for early in _EARLY_REVIEWS:
        if round < early:
            return early
    last_doubling = 2 ** (round.bit_length() - 1)
    period = max(_SHORTEST_PERIOD, last_doubling // _REVIEWS_PER_DOUBLING)
    return (round // period + 1) * period


class HedgePlayer:
    """Plays a batch of problems until each is decided to within `tol`.

    Once a vote is below the threshold, the ensemble is the prefix of the rounds with the least upper bound.
    Until then it is all of them: on noisy data the least bound is that of a few constants that tie
    everywhere. Witnesses are tried at reviews: the round's own weights, and the average so far.
    """

    def __init__(
        self, oracle: Oracle, responder: Responder, labels: Tensor, problems: Problems, tol: float
    ) -> None:
        self.round = 0
        self._oracle = oracle
        self._responder = responder
        self._problems = problems
        self._tol = tol
        self._points = PointWeights(
            labels, problems.costs, responder.signed, problems.slack, oracle._by_point
        )
        self._witnesses = _Witnesses(self._points, problems, len(labels))

        self._playing = problems  # those that are not yet retired,
        self._rows = torch.arange(len(problems), device=labels.device)  # and their rows in the batch
        self._rounds = torch.zeros_like(self._rows)
        self._upper = torch.full_like(problems.threshold, torch.inf)

        self._reviewed = 0  # the round of the last review
        self._clear_buffers()
        self._ids: list[Tensor] = []  # these three grow by a block [B, rounds] at each review
        self._lowers: list[Tensor] = []
        self._uppers: list[Tensor] = []

    def next_review(self) -> int:
        return self.round + 1 if self._oracle._costly else review_after(self.round)

    def advance(self, rounds: int) -> None:
        for _ in range(rounds):
            self._played = self._points.weigh()
            question = self._question("round", self.round + 1, self._played)
            self._reply = self._responder.respond(question, reviewed=self.round + 1 == self.next_review())
            self._new_ids[self.round - self._reviewed] = self._reply.ids
            self._new_worst[self.round - self._reviewed] = self._points.update(self._reply.predictions)
            self.round += 1

    def review(self) -> bool:
        lower_before = self._witnesses.lower.clone()
        self._try_witnesses()
        self._extend_history(lower_before)
        going = (~self._finished()).nonzero()[:, 0]
        if 0 < len(going) < len(self._playing):
            self._playing = self._playing.select(going.tolist())
            self._rows = self._rows[going]
            self._points.keep(going)
        self._reviewed = self.round
        self._clear_buffers()
        return not len(going) or self._responder.halted

    def result(self) -> Outcome:
        ids = torch.cat(self._ids, 1)
        uppers = torch.cat(self._uppers, 1)
        boostable = proves_boostable(self._upper, self._problems.threshold)
        last_voter = torch.where(boostable, uppers.argmin(1), self._rounds - 1)
        voting = torch.arange(ids.shape[1], device=ids.device) <= last_voter[:, None]
        return Outcome(
            ballots=Ballots.merged(ids, voting.double()),
            witness=self._witnesses.distributions(),
            rounds=self._rounds.clone(),
            lowers=torch.cat(self._lowers, 1),
            uppers=uppers,
        )

    def _clear_buffers(self) -> None:
        """Room for each round's hypothesis and worst cumulative loss, until the next review."""
        shape = self.next_review() - self.round, len(self._playing)
        self._new_ids = self._rows.new_empty(shape)
        self._new_worst = self._upper.new_empty(shape)

    def _question(self, name: str, round: int, weights: Weights) -> Question:
        turn = Turn(name, self._playing.numbers, round)
        return Question(weights.values, self._playing.costs, self._playing.stated_costs, turn)

    def _try_witnesses(self) -> None:
        least = self._reply.least
        if least is not None:
            self._witnesses.offer(self._rows, self._played, least)
        if least is None or self.round > 1:  # after one round, the average is that round's weights
            average = self._points.average()
            least = self._responder.least(self._question("average", self.round, average))
            self._witnesses.offer(self._rows, average, least)

    def _extend_history(self, lower_before: Tensor) -> None:
        count = self.round - self._reviewed
        rounds = torch.arange(
            self._reviewed + 1, self.round + 1, dtype=torch.float64, device=self._rows.device
        )

        # A float sum can round at each addition: of the points given up, and of the rounds unless they are counted.
        additions = self._witnesses.slack[self._rows, None] * self._points.points
        if not self._points.signed:
            additions = rounds + additions
        uppers = self._upper[:, None].repeat(1, count)
        uppers[self._rows] = self._new_worst[:count].T / rounds * (1 + ROUNDING + additions * 2.0**-52)
        best = torch.minimum(uppers.cummin(1).values, self._upper[:, None])
        uppers = torch.where(proves_boostable(best, self._problems.threshold[:, None]), best, uppers)

        self._uppers.append(uppers)
        self._lowers.append(
            torch.where(rounds == self.round, self._witnesses.lower[:, None], lower_before[:, None])
        )
        self._ids.append(
            self._rows.new_zeros(uppers.shape).index_copy_(0, self._rows, self._new_ids[:count].T)
        )
        self._upper = uppers[:, -1]
        self._rounds[self._rows] = self.round

    def _finished(self) -> Tensor:
        lower = self._witnesses.lower[self._rows]
        upper = self._upper[self._rows]
        threshold = self._playing.threshold
        if self._tol == 0:
            return upper == 0
        verdict = verdict_of(lower, upper, threshold)
        if not self._oracle.exact:
            return verdict == Verdict.BOOSTABLE
        return (verdict != Verdict.UNDECIDED) & (upper - lower <= self._tol * threshold)


class _Witnesses:
    """Each problem's best weights so far, kept as integers, and the `lower` bound that they prove."""

    def __init__(self, points: PointWeights, problems: Problems, own_points: int) -> None:
        self.lower = torch.zeros_like(problems.threshold)
        self.slack = self.lower.new_tensor(problems.slack)
        self._points = points
        self._any_slack = any(problems.slack)
        self._unit = points.unit.clone()
        self._values = self.lower.new_empty((len(problems), own_points), dtype=torch.int32)
        self._total = torch.ones_like(self.lower)
        self._uniform = torch.zeros_like(self.lower)  # the share that is spread evenly, to respect the cap

    def offer(self, rows: Tensor, weights: Weights, least: Tensor | None) -> None:
        """Keep these weights where they prove more. If nothing can be proved, keep the latest."""
        total = self._points.total(weights)
        uniform = torch.zeros_like(total)
        if self._any_slack:
            uniform = uniform_share(
                self._points.heaviest(weights) / total, self.slack[rows], self._points.points
            )
        lower = torch.zeros_like(total)
        if least is not None:
            # A signed sum leaves out the loss of labelling every point 0.
            loss = least + weights.mass_of_label_1 if self._points.signed else least
            lower = loss / total * (1 - uniform) * (1 - ROUNDING)

        better = (lower >= self.lower[rows]).nonzero()[:, 0]
        kept = rows[better]
        self.lower[kept] = lower[better]
        self._total[kept] = total[better]
        self._uniform[kept] = uniform[better]
        self._values.index_copy_(
            0, kept, weights.values if len(better) == len(rows) else weights.values[better]
        )

    def distributions(self) -> Tensor:
        scale = (1 - self._uniform[:, None]) / (self._unit * self._total[:, None])
        witness = self._values.double()
        if self._points.signed:  # a few rows at a time, to spare a copy
            for rows, sides in zip(witness.split(4), scale.split(4)):
                torch.maximum(rows * sides[:, :1], rows * -sides[:, 1:], out=rows).abs_()
        else:
            witness *= scale[:, :1]
        if self._any_slack:
            witness += self._uniform[:, None] / self._points.points
        return witness

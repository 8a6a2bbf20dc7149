"""Hedge as a rule for the loop: it keeps the best bounds, and retires each problem when it is done."""

import torch
from torch import Tensor

from ...games.verdict import Verdict
from ...hypotheses.base import Oracle
from ...runtime.shards import Shards
from .certificate import ROUNDING, Outcome, dilution, merged, proves_boostable, verdict_of
from .point_weights import PointWeights


class HedgeRule:
    """Plays the problems that `oracle` is focused on. `threshold [B]` is in the units of its costs.

    Once a vote is below the threshold, the ensemble is the prefix of the rounds with the least upper bound.
    Until then it is all of them: on noisy data the least bound is that of a few constants that tie
    everywhere. Witnesses are tried at reviews: the round's own weights, and the average so far.
    """

    def __init__(
        self,
        oracle: Oracle,
        labels: Tensor,
        threshold: Tensor,
        tol: float,
        slack: float,
        shards: Shards,
        costly: bool = False,
    ) -> None:
        self._oracle, self._labels, self._threshold = oracle, labels, threshold
        self._tol, self._slack, self._costly = tol, slack, costly
        self._points = PointWeights(labels, oracle.costs, oracle.signed, slack, shards)
        self._unit = self._points.unit.clone()
        self._active = torch.arange(len(threshold), device=labels.device)
        self._lower, self._upper = torch.zeros_like(threshold), torch.full_like(threshold, torch.inf)
        self._witness = labels.new_empty((len(threshold), len(labels)), dtype=torch.int32)
        self._witness_total, self._diluted = torch.ones_like(threshold), torch.zeros_like(threshold)
        self._rounds = torch.zeros_like(self._active)
        self._pending: list[tuple[Tensor, Tensor]] = []  # since the last review: ids and worst losses
        self._least: Tensor | None = None
        self._ids: list[Tensor] = []  # these three in blocks [B, rounds between reviews]
        self._lowers: list[Tensor] = []
        self._uppers: list[Tensor] = []

    @property
    def round(self) -> int:
        return self._points.round

    def weights(self) -> tuple[Tensor, bool]:
        self._played = self._points.weigh()
        return self._played[0], self._is_review(self.round + 1)

    def update(self, answer: tuple[Tensor, Tensor, Tensor | None]) -> None:
        ids, predictions, self._least = answer
        self._pending.append((ids, self._points.charge(predictions)))

    def due(self) -> bool:
        return self._is_review(self.round)

    def review(self) -> bool:
        before = self._lower.clone()
        if self._least is not None:
            self._try_witness(*self._played, self._least)
        if self._least is None or self.round > 1:
            weights, mass = self._points.average()
            self._try_witness(weights, mass, self._oracle.least(weights))
            del weights
        self._record(before)

        lower, upper, threshold = (part[self._active] for part in (self._lower, self._upper, self._threshold))
        verdict = verdict_of(lower, upper, threshold)
        if self._least is None:
            settled = verdict == Verdict.BOOSTABLE
        else:
            settled = (verdict != Verdict.UNDECIDED) & (upper - lower <= self._tol * threshold)
        going = (~((settled & (self._tol > 0)) | (upper == 0))).nonzero()[:, 0]
        if 0 < len(going) < len(self._active):
            self._active = self._active[going]
            self._points.keep(going)
            self._oracle.keep(going)
        return not len(going) or self._oracle.halted

    def outcome(self) -> Outcome:
        if self._pending:
            self.review()
        ids, lowers, uppers = (torch.cat(blocks, 1) for blocks in (self._ids, self._lowers, self._uppers))
        last = torch.where(proves_boostable(self._upper, self._threshold), uppers.argmin(1), self._rounds - 1)
        voting = torch.arange(ids.shape[1], device=ids.device) <= last[:, None]
        scale = (1 - self._diluted[:, None]) / (self._unit * self._witness_total[:, None])
        witness = self._witness.double()
        if self._points.signed:  # a few rows at a time, to spare a copy
            for rows, units in zip(witness.split(4), scale.split(4)):
                torch.maximum(rows * units[:, :1], rows * -units[:, 1:], out=rows).abs_()
        else:
            witness *= scale[:, :1]
        if self._slack:
            witness += self._diluted[:, None] / self._points.points
        return Outcome(*merged(ids, voting.double()), witness, self._rounds, lowers, uppers)

    def _is_review(self, round: int) -> bool:
        """Early, then every 32 rounds, and from round 512 on eight times for each doubling."""
        return self._costly or round % max(32, 1 << round.bit_length() >> 4) == 0 or round in (1, 4, 16)

    def _try_witness(self, weights: Tensor, mass: Tensor, least: Tensor | None) -> None:
        """Keep these weights where they prove more. If nothing can be proved, keep the latest."""
        points, active = self._points, self._active
        total = points.total(mass)
        diluted = (
            dilution(points.heaviest(weights) / total, self._slack, points.points)
            if self._slack
            else 0 * total
        )
        lower = (
            0 * total
            if least is None
            else (least + points.signed * mass[:, 1]) / total * (1 - diluted) * (1 - ROUNDING)
        )
        better = (lower >= self._lower[active]).nonzero()[:, 0]
        kept = active[better]
        self._lower[kept], self._witness_total[kept], self._diluted[kept] = (
            lower[better],
            total[better],
            diluted[better],
        )
        self._witness.index_copy_(0, kept, weights if len(better) == len(active) else weights[better])

    def _record(self, lower_before: Tensor) -> None:
        ids, worst = (torch.stack(column, 1) for column in zip(*self._pending))
        self._pending = []
        rounds = (
            torch.arange(self.round - ids.shape[1], self.round, dtype=torch.float64, device=ids.device) + 1
        )
        additions = rounds * (not self._points.signed) + self._slack * self._points.points  # each can round
        uppers = self._upper[:, None].repeat(1, len(rounds))
        uppers[self._active] = worst / rounds * (1 + ROUNDING + additions * 2.0**-52)
        best = torch.minimum(uppers.cummin(1).values, self._upper[:, None])
        self._uppers.append(torch.where(proves_boostable(best, self._threshold[:, None]), best, uppers))
        self._upper, self._rounds[self._active] = self._uppers[-1][:, -1], self.round
        self._lowers.append(torch.where(rounds == self.round, self._lower[:, None], lower_before[:, None]))
        self._ids.append(ids.new_zeros(uppers.shape).index_copy_(0, self._active, ids))

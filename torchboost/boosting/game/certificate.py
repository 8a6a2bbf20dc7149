"""What the bounds prove. Costs here are scaled to a maximum of 1."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from ...games.verdict import verdicts

ALLOWANCE = 1e-6  # a lower bound this close to the threshold, relatively, refutes boostability
ROUNDING = 2.0**-44  # each bound is weakened by this share of itself, more than its arithmetic can err


@dataclass(frozen=True)
class Outcome:
    """The end of a game for B problems. Hypothesis `ids[b, t]` has `counts[b, t]` votes, a whole number."""

    ids: Tensor
    counts: Tensor
    witness: Tensor
    rounds: Tensor
    lowers: Tensor  # [B, rounds]: the bounds after each round, so the last are the final ones
    uppers: Tensor


def proves_boostable(upper: Tensor, threshold: Tensor) -> Tensor:
    return upper < threshold * (1 - ROUNDING)


def fineness(threshold: Tensor | float) -> Tensor:
    """How much to tighten tolerances. Real edges shrink with the threshold, as the costs grow lopsided."""
    return (1000 * torch.as_tensor(threshold, dtype=torch.float64)).clamp(1e-6, 1)


def verdict_of(lower: Tensor, upper: Tensor, threshold: Tensor, scale: Tensor | float = 1.0) -> Tensor:
    """`scale` is the largest cost."""
    refuted = lower >= threshold * (1 - ALLOWANCE * fineness(threshold / scale))
    return verdicts(proves_boostable(upper, threshold), refuted)


def mean_of_worst(descending: Tensor, count: float) -> Tensor:
    """The mean of the first `count` scores in each row, where `count` may be a fraction."""
    whole = math.floor(count)
    if whole < 1:
        return descending[:, 0]
    return (descending[:, :whole].cumsum(1)[:, -1] + (count - whole) * descending[:, whole]) / count


def dilution(peak: Tensor, slack: float, points: int) -> Tensor:
    """The share of the uniform distribution to mix in, so that a weight `peak` falls to the slack's cap."""
    over = peak * points * (1 + ROUNDING) - 1 / slack
    return torch.where(over > 0, over / (over + 1 / slack - 1), 0)


def merged(ids: Tensor, counts: Tensor) -> tuple[Tensor, Tensor]:
    """Each row's distinct hypotheses with their summed counts, heaviest first. Padding has no votes."""
    ids, order = ids.sort(dim=1)
    place = torch.nn.functional.pad((ids.diff(dim=1) != 0).cumsum(1), (1, 0))
    totals = torch.zeros_like(counts).scatter_add_(1, place, counts.gather(1, order))
    totals, order = totals.sort(dim=1, descending=True, stable=True)
    width = int((totals > 0).sum(1).max())
    distinct, totals = (
        torch.zeros_like(ids).scatter_(1, place, ids).gather(1, order[:, :width]),
        totals[:, :width],
    )
    return torch.where(totals > 0, distinct, distinct[:, :1]), totals.contiguous()


def stacked(rows: list[Tensor], repeat_last: bool) -> Tensor:
    """Blocks of rows as one matrix. Short rows repeat their last entry, or end in zeros."""
    width = max(block.shape[1] for block in rows)
    fillers = (block[:, -1:] if repeat_last else torch.zeros_like(block[:, -1:]) for block in rows)
    return torch.cat(
        [
            torch.cat([block, filler.expand(-1, width - block.shape[1])], 1)
            for block, filler in zip(rows, fillers)
        ]
    )

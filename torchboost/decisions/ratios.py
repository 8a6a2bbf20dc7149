"""Cost ratios for a sweep of two classes, which span the range where a model's decisions change."""

import math

import torch
from numpy import ndarray

from ..runtime.shards import Shards

_RATIOS = 17
_TAIL = 0.05  # the ends of the range flag this share of the positives' number, and pass this share of the negatives'
_NARROWEST = 2.5  # doublings in the range, so that the ratios still differ once they are rounded
_TICKS = 8  # in a doubling, to which the ends are rounded


def spanning_ratios(
    probabilities: ndarray, counts: list[int], positive: int, shards: Shards
) -> list[tuple[float, float]]:
    """Return costs (FP, FN), from where nearly every row is flagged to where nearly none is. One pair is (1, 1).

    `probabilities [n]` are those of the positive class, and `counts` are the rows of each class.
    A row is flagged while the ratio is below its odds.
    """
    prior = counts[positive] / sum(counts)

    # The ends are two quantiles of the log odds, in doublings, from a histogram that ranks can add up. They stay near
    # the odds of the classes, since few rows cannot tell long odds apart.
    reach = min(max(min(counts).bit_length() - 4, 4), 8)
    first = math.log2(prior / (1 - prior)) - reach
    log_odds = torch.from_numpy(probabilities).logit() / math.log(2)
    ticks = ((log_odds - first).clamp(0, 2 * reach) * _TICKS).round().long()
    below = shards.sum(ticks.bincount(minlength=2 * reach * _TICKS + 1)).cumsum(0).double()
    shares = below.new_tensor([_TAIL * (1 - prior), 1 - _TAIL * prior])
    low, high = (first + tick / _TICKS for tick in torch.searchsorted(below, shares * below[-1]).tolist())
    widening = max(0, _NARROWEST - (high - low)) / 2
    low -= widening
    high += widening

    step = (high - low) / (_RATIOS - 1)
    if low - step < 0 < high + step:
        exponents = [step * (int(low / step) + index) for index in range(_RATIOS)]
    else:
        exponents = sorted([0, *torch.linspace(low, high, _RATIOS - 1).tolist()])
    return [(_two_digits(2 ** max(0, power)), _two_digits(2 ** max(0, -power))) for power in exponents]


def _two_digits(cost: float) -> float:
    return float(f"{cost:.2g}")

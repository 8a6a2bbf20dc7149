"""The costs that a sweep takes when it is given none."""

import math

import torch
from torch import Tensor

from .. import binary_costs
from ..runtime.shards import Shards
from .costs import Costs, oriented
from .tables import Labelled

_RATIOS = 17
_TAIL = 0.05  # the ends of the range flag this share of the positives' number, and pass this share of the negatives'
_NARROWEST = 2.5  # doublings in the range, so that the ratios still differ once they are rounded
_TICKS = 8  # in a doubling, to which the ends are rounded


def equal_costs(table: Labelled) -> Costs:
    """Every mistake costs 1."""
    return Costs(1 - torch.eye(len(table.classes), dtype=torch.float64)[None], table.classes.tolist())


def spanning_costs(table: Labelled, probabilities: Tensor) -> Costs:
    """Ratios from where nearly every row is flagged to where nearly none is, of which one is 1:1.

    `probabilities [n]` are those of the positive class. A row is flagged while the ratio is below its odds.
    """
    counts = table.data.counts()
    low, high = _range_of_log_odds(
        probabilities, counts[table.positive] / sum(counts), min(counts), table.shards
    )
    step = (high - low) / (_RATIOS - 1)
    if low - step < 0 < high + step:
        exponents = [step * (int(low / step) + number) for number in range(_RATIOS)]
    else:
        exponents = sorted([0, *torch.linspace(low, high, _RATIOS - 1).tolist()])
    fp, fn = ([_readable(2 ** max(0, sign * exponent)) for exponent in exponents] for sign in (1, -1))
    return Costs(oriented(binary_costs(fp, fn), table.positive), table.classes.tolist())


def _range_of_log_odds(
    probabilities: Tensor, prior: float, rarest: int, shards: Shards
) -> tuple[float, float]:
    """Two quantiles of the logarithms to base 2, some way apart.

    They stay within some doublings of the odds of the classes, since few rows cannot tell long odds apart.
    """
    reach = min(max(rarest.bit_length() - 4, 4), 8)
    first = math.log2(prior / (1 - prior)) - reach
    ticks = ((probabilities.logit() / math.log(2) - first).clamp(0, 2 * reach) * _TICKS).round().long()
    below = shards.sum(ticks.bincount(minlength=2 * reach * _TICKS + 1)).cumsum(0).double()
    shares = below.new_tensor([_TAIL * (1 - prior), 1 - _TAIL * prior])
    low, high = (first + tick / _TICKS for tick in torch.searchsorted(below, shares * below[-1]).tolist())
    widening = max(0, _NARROWEST - (high - low)) / 2
    return low - widening, high + widening


def _readable(cost: float) -> float:
    return float(f"{cost:.2g}")

"""Searches for the hypotheses whose sums are near the least.

Both kernels give each problem's least sum `[B]`, and list the sums that are within `reach` of it.

The list is two tensors of one length, the problems and the hypotheses, in ascending order of both.
"""

import torch
from torch import Tensor

from ..sums.reference import pool_sums

MAX_CLASSES = 16  # a byte shuffle's table has this many entries
QUARTERS = 4  # in a unit of weight


class TooManyTies(Exception):
    """Raised by `near_least_signed` when it rules out so few hypotheses that a full scan is cheaper."""


def near_least_signed(bits: Tensor, count: int, weights: Tensor, reach: int) -> tuple[Tensor, Tensor, Tensor]:
    """Screen the first `count` hypotheses of a packed pool, by the int64 sums of `pool_sums`."""
    return _near_least(pool_sums(bits[None], weights)[:, :count], reach)


def near_least_cost(
    rows: Tensor, weights: Tensor, labels: Tensor, costs: Tensor, reach: int
) -> tuple[Tensor, Tensor, Tensor]:
    """Screen uint8 `rows [H, N]`, under int32 `weights [B, N]` >= 0 and `costs [B, k, k]` in [0, 1].

    A row's float64 sum is that of `weights * costs[row, labels]`, with each term rounded to a quarter so that
    they add exactly. k is at most MAX_CLASSES.
    """
    sums = []
    for some in rows.split(max(1, 2**22 // weights.numel())):
        terms = QUARTERS * costs[:, some.long(), labels.long()] * weights[:, None]
        sums.append((terms + 0.5).long().sum(2).double() / QUARTERS)
    return _near_least(torch.cat(sums, 1), reach)


def _near_least(sums: Tensor, reach: int) -> tuple[Tensor, Tensor, Tensor]:
    least = sums.amin(1)
    problems, hypotheses = (sums <= least[:, None] + reach).nonzero(as_tuple=True)
    return least, problems, hypotheses

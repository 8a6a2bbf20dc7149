"""The projection, in relative entropy, onto the distributions that give no point more than 1 / m.

It is min(1, exp(eta * (loss - level))) / m, at the level where those add up to 1. Call the ceil(m)-th largest
loss the pivot, and let z = exp(eta * (pivot - level)). The sum is concave and piecewise linear in z, so Newton's
method reaches it from below in a few steps, and ends when a step caps no further point. No path needs a sort.

Terms of at most 1 are added in fixed point, with 61 bits, so that their order cannot matter.
"""

import torch
from torch import Tensor

from ...arithmetic.reference import exp, log
from ..points.reference import LEVEL, RATE

SCALE = 2.0**30


def count_totals(totals: Tensor, labels: Tensor, room: int) -> Tensor:
    """Return how many points `[B, 2, room]` of each label, 0 or 1, have each of the integer `totals [B, N]`."""
    cells = totals + room * labels.long()
    return (
        cells.new_zeros(len(totals), 2 * room)
        .scatter_add_(1, cells, torch.ones_like(cells))
        .unflatten(1, (2, room))
    )


def cap(losses: Tensor, counts: Tensor | None, given_up: Tensor, state: Tensor, worst: Tensor) -> None:
    """Set Hedge's level, and replace each problem's largest loss `worst [B]` by the mean of its m largest.

    `losses [B, M]` are not negative, and each stands for `counts [B, M]` points, or for one. m is `given_up [B]`,
    which is less than the number of points. A problem with m = 0 is left as it is.
    """
    counts = torch.ones_like(losses, dtype=torch.int64) if counts is None else counts
    rate = state[:, RATE]
    descending, order = losses.sort(1, descending=True)
    reached = counts.gather(1, order).cumsum(1) >= given_up.ceil().clamp(min=1)[:, None]
    pivot = descending.gather(1, reached.byte().argmax(1, keepdim=True))
    above = losses > pivot
    powers = exp(rate[:, None] * (losses - pivot))
    base = _sum(powers, counts, ~above)

    capped = (counts * above).sum(1)
    z = (given_up - capped) / base
    capped = torch.full_like(capped, -1)
    while True:
        terms = z[:, None] * powers
        now_capped = (counts * (above & (terms >= 1))).sum(1)
        going = (now_capped > capped) & (given_up > 0)
        if not going.any():
            break
        stepped = z * ((given_up - now_capped) / (z * base + _sum(terms, counts, above & (terms < 1))))
        z = torch.where(going, stepped, z)
        capped = torch.where(going, now_capped, torch.iinfo(torch.int64).max)

    excess = _sum((losses - pivot) / worst[:, None], counts, above & (counts > 0)) * worst
    state[:, LEVEL] = torch.where(given_up > 0, pivot[:, 0] - log(z) / rate, state[:, LEVEL])
    worst.copy_(torch.where(given_up > 0, pivot[:, 0] + excess / given_up, worst))


def _sum(terms: Tensor, counts: Tensor, chosen: Tensor) -> Tensor:
    scaled = torch.where(chosen, terms, 0) * SCALE
    wholes = (counts * scaled.long()).sum(1)
    fractions = (counts * (scaled.frac() * 2**31).long()).sum(1)
    return (wholes.double() + fractions.double() * 2.0**-31) * (1 / SCALE)

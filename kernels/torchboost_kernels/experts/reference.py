import math

import torch
from torch import Tensor

from ..ordered import ordered_sum


def suffer(
    behind: Tensor, weights: Tensor, regret: Tensor, gap: Tensor, losses: Tensor, eta: float | None
) -> bool:
    """Update the first four in place for `losses [..., n]` or `[n]`. All are float64.

    `behind [..., n]` is each expert's cumulative loss less the leader's, and `weights [..., n]` is what was
    played. With no `eta` the rate is AdaHedge's, and `gap [...]` is the sum of the mixability gaps.
    Returns False, and changes nothing, if a loss is not finite.
    """
    if not math.isfinite(losses.sum()) and not losses.isfinite().all():  # the sum is the quicker test
        return False
    expected = ordered_sum(weights * losses)
    after = behind + losses
    lead = after.amin(-1)
    after -= lead[..., None]
    regret += expected - lead
    if eta is None:
        # The mix loss is the rise of the soft minimum of the cumulative losses.
        mix = lead + _softness(behind, gap) - _softness(after, gap)
        gap += (expected - mix).clamp(min=0)
        powers = _powers(after, gap)
    else:
        powers = (after * -eta).exp()
    behind.copy_(after)
    torch.div(powers, ordered_sum(powers)[..., None], out=weights)
    return True


def _temperature(gap: Tensor, experts: int) -> Tensor:
    return gap / math.log(max(2, experts))


def _powers(behind: Tensor, gap: Tensor) -> Tensor:
    temperature = _temperature(gap, behind.shape[-1])
    return torch.where(behind > 0, -behind / temperature[..., None], 0).exp()


def _softness(behind: Tensor, gap: Tensor) -> Tensor:
    """How far the soft minimum of the cumulative losses is below the least of them."""
    return _temperature(gap, behind.shape[-1]) * ordered_sum(_powers(behind, gap)).log()

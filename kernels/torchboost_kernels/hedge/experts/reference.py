"""The weights are never stored. An update reads the losses and the cumulative losses, and writes only the latter."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from ...arithmetic.reference import EXP_LIMIT, ordered_sum


class ExpertState(NamedTuple):
    """The state of a batch of learners, as contiguous float64 tensors. The first four change in place."""

    behind: Tensor  # [..., n]: each expert's cumulative loss less the least, which keeps it precise
    regret: Tensor  # [...]
    gap: Tensor  # [...]: the sum of the mixability gaps
    refused: Tensor  # []: 1 once a loss has not been finite. Nothing then changes until it is cleared
    prior: Tensor  # [..., n] or [n], with a largest entry of 1
    eta: Tensor  # [...]. With 0 the rate is AdaHedge's, which is the diameter over the gap
    diameter: Tensor  # [...]: minus the logarithm of the prior's least share


def update_experts(state: ExpertState, losses: Tensor, played: Tensor | None) -> None:
    """Update the learners with float32 or float64 `losses [..., n]` or `[n]`.

    If `played [T, ..., n]` is given, the losses have a leading axis of T rounds, and it receives each round's weights.
    """
    behind, regret, gap, refused, prior, eta, diameter = state
    refused.copy_((refused > 0) | ~losses.isfinite().all())
    for round, given in enumerate(losses[None] if played is None else losses):
        own = torch.where(refused > 0, 0, given.double())
        rate = _rate(state)
        powers = _powers(behind, rate, prior)
        total = ordered_sum(powers)
        if played is not None:
            played[round] = powers / total[..., None]
        expected = ordered_sum(powers * own) / total
        lead = behind.add_(own).amin(-1)
        behind -= lead[..., None]
        regret += expected - lead
        mix = lead + (total / ordered_sum(_powers(behind, rate, prior))).log() * (gap / diameter)
        gap += (expected - mix).clamp(min=0) * (eta == 0)  # the mix loss is the rise of the soft minimum


def expert_weights(state: ExpertState) -> Tensor:
    """Return the distributions `[..., n]` to play next. They are NaN while an update stands refused."""
    powers = _powers(state.behind, _rate(state), state.prior)
    return powers.div_(torch.where(state.refused > 0, math.nan, ordered_sum(powers))[..., None])


def _rate(state: ExpertState) -> Tensor:
    return torch.where(state.eta > 0, state.eta, state.diameter / state.gap)


def _powers(behind: Tensor, rate: Tensor, prior: Tensor) -> Tensor:
    """Return the unnormalised weights. At an infinite rate the best expert's exponent is 0 * inf, which counts as 0."""
    exponents = (behind * -rate[..., None]).nan_to_num_(0, neginf=-math.inf)
    return exponents.masked_fill_(exponents <= -EXP_LIMIT, -math.inf).exp_().mul_(prior)

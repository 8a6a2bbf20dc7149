import math
from typing import NamedTuple

import torch
from torch import Tensor

from ...arithmetic.reference import ordered_sum


class Learners(NamedTuple):
    """The state of a batch of learners, as contiguous float64 tensors. The first four change in place."""

    behind: Tensor  # [..., n]: each expert's cumulative loss less the least, which keeps it precise
    weights: Tensor  # [..., n]: what is played next
    regret: Tensor  # [...]
    gap: Tensor  # [...]: the sum of the mixability gaps
    prior: Tensor  # [..., n] or [n], with a largest entry of 1
    eta: Tensor  # [...]. With 0 the rate is AdaHedge's, which is the diameter over the gap
    diameter: Tensor  # [...]: minus the logarithm of the prior's least share


def suffer(learners: Learners, losses: Tensor, played: Tensor | None) -> bool:
    """Update the learners with float64 `losses [..., n]` or `[n]`.

    If `played [T, ..., n]` is given, the losses have a leading axis of T rounds, and it receives each round's weights.

    Returns False, and changes nothing, if a loss is not finite.
    """
    if not math.isfinite(losses.sum()) and not losses.isfinite().all():  # the sum is the quicker test
        return False
    if played is None:
        _update_once(learners, losses)
        return True
    for own_losses, weights in zip(losses, played):
        weights.copy_(learners.weights)
        _update_once(learners, own_losses)
    return True


def _update_once(learners: Learners, losses: Tensor) -> None:
    behind, weights, regret, gap, prior, eta, diameter = learners
    is_fixed = eta > 0
    expected = ordered_sum(weights * losses)
    temperature = gap / diameter
    softmin_gap = _softmin_gap(behind, temperature, prior)
    lead = behind.add_(losses).amin(-1)
    behind -= lead[..., None]
    regret += expected - lead
    mix = lead + softmin_gap - _softmin_gap(behind, temperature, prior)  # the rise of the soft minimum
    gap += (expected - mix).clamp(min=0) * ~is_fixed
    powers = _powers(behind, torch.where(is_fixed, 1 / eta, gap / diameter), prior)
    torch.div(powers, ordered_sum(powers)[..., None], out=weights)


def _powers(behind: Tensor, temperature: Tensor, prior: Tensor) -> Tensor:
    """Return the unnormalised weights. At temperature 0 the best expert's exponent is 0 / 0, which counts as 0."""
    return (behind / -temperature[..., None]).nan_to_num_(0, neginf=-math.inf).exp_().mul_(prior)


def _softmin_gap(behind: Tensor, temperature: Tensor, prior: Tensor) -> Tensor:
    """Return how far the soft minimum of the cumulative losses is below the least of them."""
    return temperature * ordered_sum(_powers(behind, temperature, prior)).log()

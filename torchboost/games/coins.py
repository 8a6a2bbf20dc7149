"""The (FP, FN) plane: which guarantees a coin attains, and the costs that best expose the others.

FP and FN are joint probabilities, P(predicted 1, true 0) and P(predicted 0, true 1).
"""

from enum import IntEnum
from typing import NamedTuple

import torch
from torch import Tensor

from ..runtime.inputs import ArrayLike, as_float64, first_true, member, refuse_entries, require_non_negative

ROUNDING = 1e-12  # a point this close to the coins' boundary counts as on it


class Zone(IntEnum):
    """The region of the (FP, FN) plane in which a guarantee lies. `coin_zone` returns these as int8 codes.

    >>> coin_zone([[0.25, 0.25], [0.1, 0.1]]) == Zone.COIN
    tensor([ True, False])
    """

    COIN = 0
    """A coin attains it, so it cannot be boosted."""
    BOTH_BOUNDS = 1
    """It is boostable, but only by using the two bounds separately."""
    TOTAL_ERROR = 2
    """FP + FN is below 1/2, so plain boosting is enough."""


class Scalarization(NamedTuple):
    """The result of `best_scalarization`.

    `alpha [...]` is the cost of a false positive, and a false negative costs 1 - alpha. `margin [...]` is how much less
    the learner pays than the best coin under those costs.

    >>> bool(best_scalarization([0.1, 0.1]).margin > 0)
    True
    """

    alpha: Tensor
    margin: Tensor


def as_error_pairs(z: ArrayLike, name: str = "z") -> Tensor:
    """Check pairs (FP, FN) of probabilities, and return them as float64 `[..., 2]`."""
    points = as_float64(z, name)
    if points.shape[-1:] != (2,):
        raise ValueError(
            f"{name} has shape {list(points.shape)}; expected pairs (FP, FN) along the last axis"
        )
    require_non_negative(points, name, 1)
    refuse_entries(points, points > 1, name, 1, "it is a probability, so it must be at most 1")
    return points


def coin_attainable(z: ArrayLike) -> Tensor:
    """Return whether some coin keeps within the guarantee `z [..., 2]` on each label distribution, as bool `[...]`.

    >>> coin_attainable([[0.25, 0.25], [0.6, 0.01]])
    tensor([ True, False])
    """
    return as_error_pairs(z).sqrt().sum(-1) >= 1 - ROUNDING


def coin_zone(z: ArrayLike) -> Tensor:
    """Return the `Zone` of each guarantee (FP, FN) in `z [..., 2]`, as int8 `[...]`.

    >>> Zone(int(coin_zone([0.6, 0.01])))
    <Zone.BOTH_BOUNDS: 1>
    """
    boostable = torch.where(as_error_pairs(z).sum(-1) < 0.5, Zone.TOTAL_ERROR, Zone.BOTH_BOUNDS)
    return torch.where(coin_attainable(z), Zone.COIN, boostable).to(torch.int8)


def attaining_coin(z: ArrayLike, *, positives: ArrayLike) -> Tensor:
    """Return the probability `[...]` of predicting 1 with which a coin keeps within `z [..., 2]`.

    `positives [...]` is the share of the labels that are 1. A ValueError says if there is no such coin.

    >>> attaining_coin([0.25, 0.25], positives=0.5)
    tensor(0.5000, dtype=torch.float64)
    """
    fp, fn = as_error_pairs(z).unbind(-1)
    share = as_float64(positives, "positives", fp.device)
    refuse_entries(share, ~((share >= 0) & (share <= 1)), "positives", 0, "it must lie between 0 and 1")
    least = torch.where(share > 0, 1 - fn / share, 0).clamp(min=0)
    most = torch.where(share < 1, fp / (1 - share), 1).clamp(max=1)
    shortfall = (least - most) * share * (1 - share)  # in the units of z, where ROUNDING applies
    if (index := first_true(shortfall > 2 * ROUNDING)) is not None:
        raise ValueError(
            f"no coin attains z{member(index)} against these labels: FN needs a probability of at least "
            f"{least[index]:.4g} of predicting 1, and FP at most {most[index]:.4g}"
        )
    return (least + most) / 2


def best_scalarization(region: ArrayLike) -> Scalarization:
    """Return the costs that most favour a learner that keeps within some point of `region [..., points, 2]`.

    The margin is alpha * (1 - alpha), which a coin pays, less the most that the learner pays. It is
    positive exactly when the region is boostable. A single point may be given as `[2]`.

    >>> alpha, margin = best_scalarization([0.6, 0.01])
    >>> round(float(alpha), 6), round(float(margin), 6)
    (0.205, 0.032025)
    """
    fp, fn = torch.atleast_2d(as_error_pairs(region, "region")).unbind(-1)
    if not fp.shape[-1]:
        raise ValueError("region holds no point")
    slope = fp - fn  # at each point, the learner pays fn + alpha * slope
    alpha = torch.full_like(fp[..., :1], 0.5)
    for bit in range(2, 54):  # the margin is concave, so bisect on its slope, down to float64's last bit
        costliest = (fn + alpha * slope).argmax(-1, keepdim=True)
        margin_slope = 1 - 2 * alpha - slope.gather(-1, costliest)
        alpha = alpha + margin_slope.sign() * 2.0**-bit
    margins = alpha * (1 - alpha) - fn - alpha * slope
    return Scalarization(alpha[..., 0], margins.amin(-1))

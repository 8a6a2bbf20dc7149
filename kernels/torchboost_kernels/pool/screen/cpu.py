"""A coarse scan bounds every sum from below. Only the hypotheses that can still win are added up exactly."""

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from .cpu_bits import SignedSums
from .cpu_bytes import PricedSums

_PROBLEMS = 32  # at a time, so that their running sums stay in L1


def near_least_signed(bits: Tensor, count: int, weights: Tensor, reach: int) -> tuple[Tensor, Tensor, Tensor]:
    found = []
    for first in range(0, len(weights), _PROBLEMS):
        sums = SignedSums(bits.numpy(), count, weights.numpy()[first : first + _PROBLEMS])
        found.append(_near_least(sums, first, reach))
    return _joined(found)


def near_least_priced(
    rows: Tensor, weights: Tensor, labels: Tensor, costs: Tensor, reach: int
) -> tuple[Tensor, Tensor, Tensor]:
    found = []
    for first in range(0, len(weights), _PROBLEMS):
        some = slice(first, first + _PROBLEMS)
        sums = PricedSums(rows.numpy(), weights.numpy()[some], labels.numpy(), costs.numpy()[some])
        found.append(_near_least(sums, first, reach))
    return _joined(found)


def _near_least(sums: SignedSums | PricedSums, first: int, reach: int) -> tuple[ndarray, ndarray, ndarray]:
    """The answer for the problems from number `first` on."""
    bounds = sums.lower_bounds()
    batch, count = bounds.shape
    least = sums.exact(np.arange(batch), bounds.argmin(1))  # so far
    ceilings = (least + reach).astype(np.float32)  # rounding cannot take one below a float32 bound
    survivors = np.flatnonzero(bounds <= ceilings[:, None])
    problems, hypotheses = np.divmod(survivors, count)
    exact = sums.exact(problems, hypotheses)
    np.minimum.at(least, problems, exact)
    near = exact <= least[problems] + reach
    return least, first + problems[near], hypotheses[near]


def _joined(found: list[tuple[ndarray, ndarray, ndarray]]) -> tuple[Tensor, Tensor, Tensor]:
    least, problems, hypotheses = found[0] if len(found) == 1 else map(np.concatenate, zip(*found))
    return torch.from_numpy(least), torch.from_numpy(problems), torch.from_numpy(hypotheses)

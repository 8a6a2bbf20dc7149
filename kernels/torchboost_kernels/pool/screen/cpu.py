"""A coarse scan bounds every sum from below. Only the hypotheses that can still win are added up exactly."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from .cpu_bits import SignedSums
from .cpu_bytes import CostSums

_PROBLEMS = 64  # at a time, so that their running sums stay in L1
_BOUNDS_PER_SUM = 12  # what an exact sum costs
_PROBLEMS_PER_READ = 4  # what reading the pool costs a scan


def near_least_signed(bits: Tensor, count: int, weights: Tensor, reach: int) -> tuple[Tensor, Tensor, Tensor]:
    return _near_least(
        lambda some: SignedSums(bits.numpy(), count, weights.numpy()[some]), len(weights), reach
    )


def near_least_cost(
    rows: Tensor, weights: Tensor, labels: Tensor, costs: Tensor, reach: int
) -> tuple[Tensor, Tensor, Tensor]:
    def sums_of(some: slice) -> CostSums:
        return CostSums(rows.numpy(), weights.numpy()[some], labels.numpy(), costs.numpy()[some])

    return _near_least(sums_of, len(weights), reach)


def _near_least(
    sums_of: Callable[[slice], SignedSums | CostSums], batch: int, reach: int
) -> tuple[Tensor, Tensor, Tensor]:
    found = []
    for first in range(0, batch, _PROBLEMS):
        sums = sums_of(slice(first, first + _PROBLEMS))
        for bounds in sums.lower_bounds():  # none is looser than the last
            least = sums.one_each(bounds.argmin(1))  # so far
            ceilings = (least + reach).astype(np.float32)  # rounding cannot take one below a float32 bound
            survivors = np.flatnonzero(bounds <= ceilings[:, None])
            if len(survivors) * _BOUNDS_PER_SUM <= (len(bounds) + _PROBLEMS_PER_READ) * bounds.shape[1]:
                break
        problems, hypotheses = np.divmod(survivors, bounds.shape[1])
        exact = sums.exact(problems, hypotheses)
        np.minimum.at(least, problems, exact)
        near = exact <= least[problems] + reach
        found.append((least, first + problems[near], hypotheses[near]))
    least, problems, hypotheses = found[0] if len(found) == 1 else map(np.concatenate, zip(*found))
    return torch.from_numpy(least), torch.from_numpy(problems), torch.from_numpy(hypotheses)

"""Tensors come in by address: for a hundred experts, making arrays of them takes longer than the update."""

import math
from typing import Any

import numpy as np
from numba import carray, types
from numba.extending import intrinsic
from numpy import ndarray
from torch import Tensor

from ...arithmetic.cpu import ordered_sum
from ...dispatch import Unsuited
from ...threads import inline, jit, spread
from .reference import Learners

_MAX_EXPERTS = 2**14  # beyond this torch's vector exponentials, on all threads, outweigh its overhead


@intrinsic
def _pointer(_: Any, address: Any) -> Any:
    pointer = types.CPointer(types.float64)
    return pointer(address), lambda context, builder, _, args: builder.inttoptr(
        args[0], context.get_value_type(pointer)
    )


@jit
def _floats(address: int, first: int, count: int) -> ndarray:
    """Return an array that views part of the contiguous float64 tensor at `address`."""
    return carray(_pointer(address + 8 * first), count)


@inline
def _fill_powers(behind: ndarray, temperature: float, prior: ndarray, powers: ndarray) -> None:
    for i in range(len(behind)):
        powers[i] = prior[i] * (math.exp(-behind[i] / temperature) if behind[i] > 0 else 1.0)


@inline
def _softmin_gap(behind: ndarray, temperature: float, prior: ndarray, scratch: ndarray) -> float:
    _fill_powers(behind, temperature, prior, scratch)
    return temperature * math.log(ordered_sum(scratch))


@jit
def _all_finite(address: int, count: int) -> bool:
    finite = True
    for value in _floats(address, 0, count):
        finite &= abs(value) < math.inf
    return finite


@jit
def _update(
    state_at: tuple[int, ...],
    losses_at: int,
    played_at: int,
    sizes: tuple[int, int, int],
    strides: tuple[int, int, int],
    start: int,
    stop: int,
) -> None:
    """Play the rounds of some learners.

    `strides` are those of the priors and of the losses between learners, and of the losses between rounds.
    """
    behind_at, weights_at, regret_at, gap_at, prior_at, eta_at, diameter_at = state_at
    rounds, learners, experts = sizes
    regret = _floats(regret_at, 0, stop)
    gap = _floats(gap_at, 0, stop)
    scratch = np.empty(experts)
    for learner in range(start, stop):
        behind = _floats(behind_at, learner * experts, experts)
        weights = _floats(weights_at, learner * experts, experts)
        prior = _floats(prior_at, learner * strides[0], experts)
        eta = _floats(eta_at, learner, 1)[0]
        diameter = _floats(diameter_at, learner, 1)[0]
        for turn in range(rounds):
            if played_at:
                played = _floats(played_at, (turn * learners + learner) * experts, experts)
                for i in range(experts):
                    played[i] = weights[i]
            losses = _floats(losses_at, learner * strides[1] + turn * strides[2], experts)
            temperature = gap[learner] / diameter
            softmin_gap = 0.0 if eta else _softmin_gap(behind, temperature, prior, scratch)
            lead = math.inf
            for i in range(experts):
                scratch[i] = weights[i] * losses[i]
                behind[i] += losses[i]
                lead = behind[i] if behind[i] < lead else lead
            expected = ordered_sum(scratch)
            regret[learner] += expected - lead
            for i in range(experts):
                behind[i] -= lead
            if not eta:
                excess = expected - (lead + softmin_gap - _softmin_gap(behind, temperature, prior, scratch))
                gap[learner] += 0.0 if excess < 0 else excess
            _fill_powers(behind, 1 / eta if eta else gap[learner] / diameter, prior, weights)
            for i in range(experts):
                scratch[i] = weights[i]
            total = ordered_sum(scratch)
            for i in range(experts):
                weights[i] /= total


def suffer(learners: Learners, losses: Tensor, played: Tensor | None) -> bool:
    count = learners.regret.numel()
    experts = learners.behind.shape[-1]
    losses_at = losses.data_ptr()  # 0 for a tensor with no memory of its own
    if experts > _MAX_EXPERTS or not losses_at:
        raise Unsuited
    if not _all_finite(losses_at, losses.numel()):
        return False
    rounds = 1 if played is None else played.shape[0]
    in_a_round = losses.numel() // rounds
    strides = experts * (learners.prior.ndim > 1), experts * (in_a_round > experts), in_a_round
    addresses = tuple(map(Tensor.data_ptr, learners)), losses_at, 0 if played is None else played.data_ptr()
    spread(_update, count, 50 * rounds * count * experts, *addresses, (rounds, count, experts), strides)
    return True

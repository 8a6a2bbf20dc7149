"""Tensors come in by address: for a hundred experts, making arrays of them takes longer than the update."""

import math
from typing import Any

import numpy as np
from numba import carray, types
from numba.extending import intrinsic
from numpy import ndarray
from torch import Tensor

from ..dispatch import Unsuited
from ..ordered.cpu import ordered_sum
from ..threads import inline, jit, spread

_MAX_EXPERTS = 2**14  # beyond this torch's vector exponentials, on all threads, outweigh its overhead


@intrinsic
def _pointer(_: Any, address: Any) -> Any:
    pointer = types.CPointer(types.float64)
    return pointer(address), lambda context, builder, _, args: builder.inttoptr(
        args[0], context.get_value_type(pointer)
    )


@jit
def _floats(address: int, first: int, count: int) -> ndarray:
    """Part of a contiguous float64 tensor."""
    return carray(_pointer(address + 8 * first), count)


@inline
def _fill_powers(behind: ndarray, temperature: float, powers: ndarray) -> None:
    for i in range(len(behind)):
        powers[i] = math.exp(-behind[i] / temperature) if behind[i] > 0 else 1.0


@inline
def _softness(behind: ndarray, temperature: float, scratch: ndarray) -> float:
    _fill_powers(behind, temperature, scratch)
    return temperature * math.log(ordered_sum(scratch))


@jit
def _all_finite(address: int, count: int) -> bool:
    finite = True
    for value in _floats(address, 0, count):
        finite &= abs(value) < math.inf
    return finite


@jit
def _suffer(
    behind_at: int,
    weights_at: int,
    regret_at: int,
    gap_at: int,
    losses_at: int,
    stride: int,
    experts: int,
    eta: float,
    start: int,
    stop: int,
) -> None:
    """The learners' losses are `stride` apart. An `eta` of 0 stands for AdaHedge's."""
    regret = _floats(regret_at, 0, stop)
    gap = _floats(gap_at, 0, stop)
    log_experts = math.log(max(2, experts))
    scratch = np.empty(experts)
    for learner in range(start, stop):
        behind = _floats(behind_at, learner * experts, experts)
        weights = _floats(weights_at, learner * experts, experts)
        losses = _floats(losses_at, learner * stride, experts)
        temperature = gap[learner] / log_experts
        softness = 0.0 if eta else _softness(behind, temperature, scratch)
        lead = math.inf
        for i in range(experts):
            scratch[i] = weights[i] * losses[i]
            behind[i] += losses[i]
            lead = behind[i] if behind[i] < lead else lead
        expected = ordered_sum(scratch)
        regret[learner] += expected - lead
        for i in range(experts):
            behind[i] -= lead
        if eta:
            for i in range(experts):
                weights[i] = math.exp(behind[i] * -eta)
        else:
            excess = expected - (lead + softness - _softness(behind, temperature, scratch))
            gap[learner] += 0.0 if excess < 0 else excess
            _fill_powers(behind, gap[learner] / log_experts, weights)
        for i in range(experts):
            scratch[i] = weights[i]
        total = ordered_sum(scratch)
        for i in range(experts):
            weights[i] /= total


def suffer(
    behind: Tensor, weights: Tensor, regret: Tensor, gap: Tensor, losses: Tensor, eta: float | None
) -> bool:
    learners = regret.numel()
    experts = behind.shape[-1]
    losses_at = losses.data_ptr()  # 0 for a tensor with no memory of its own
    if experts > _MAX_EXPERTS or not losses_at:
        raise Unsuited
    if not _all_finite(losses_at, losses.numel()):
        return False
    state = behind.data_ptr(), weights.data_ptr(), regret.data_ptr(), gap.data_ptr()
    stride = experts if losses.ndim > 1 else 0
    spread(_suffer, learners, 50 * learners * experts, *state, losses_at, stride, experts, eta or 0.0)
    return True

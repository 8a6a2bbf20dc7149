"""Hedge's round in three launches. A program takes 2,048 points of one problem, whose weights fit int32.

Fused multiply-adds are turned off, so that the weights have the same bits as on the CPU.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from .. import exp2 as constants
from ..exp2.triton import exp2
from . import reference

_POINTS = tl.constexpr(2048)
_RATE = tl.constexpr(reference.RATE)
_GAP = tl.constexpr(reference.GAP)
_LEVEL = tl.constexpr(reference.LEVEL)
_TOP = tl.constexpr(reference.TOP)
_UNIT = tl.constexpr(reference.UNIT)
_LOG_UNIT = tl.constexpr(reference.LOG_UNIT)
_COLUMNS = tl.constexpr(reference.COLUMNS)
_PEAK = tl.constexpr(reference.PEAK)
_MAX_RATE = tl.constexpr(reference.MAX_RATE)
_DIAMETER = tl.constexpr(reference.DIAMETER)
_LOG2_E = tl.constexpr(constants.LOG2_E)


@triton.jit
def _place(points):
    tiles = tl.cdiv(points, _POINTS)
    point = (tl.program_id(0) % tiles).to(tl.int64) * _POINTS + tl.arange(0, _POINTS)
    return (tl.program_id(0) // tiles).to(tl.int64), point, point < points


@triton.jit
def _weigh(totals, labels, state, weights, mass, points, COUNTING: tl.constexpr):
    problem, point, inside = _place(points)
    own = state + problem * _COLUMNS
    rate = tl.load(own + _RATE) * tl.full((), _LOG2_E, tl.float64)
    level = tl.load(own + _LEVEL)
    unit0 = tl.load(own + _UNIT)
    unit1 = tl.load(own + _UNIT + 1)
    log0 = tl.load(own + _LOG_UNIT)
    log1 = tl.load(own + _LOG_UNIT + 1)
    shift = tl.full((), _PEAK, tl.float64) - tl.maximum(
        tl.minimum((tl.load(own + _TOP) * unit0 - level) * rate, 0.0) + log0,
        tl.minimum((tl.load(own + _TOP + 1) * unit1 - level) * rate, 0.0) + log1,
    )
    side = tl.load(labels + point, inside, 0) > 0
    total = tl.load(totals + problem * points + point, inside, 0).to(tl.float64)
    exponent = tl.minimum((total * tl.where(side, unit1, unit0) - level) * rate, 0.0)
    exponent += tl.where(side, log1 + shift, log0 + shift)
    size = tl.where(inside, exp2(exponent.to(tl.float32)) + 0.5, 0.0).to(tl.int32)
    tl.store(weights + problem * points + point, tl.where(side, -size, size) if COUNTING else size, inside)
    tl.atomic_add(mass + 2 * problem, tl.sum(tl.where(side, 0, size)).to(tl.int64), sem="relaxed")
    tl.atomic_add(mass + 2 * problem + 1, tl.sum(tl.where(side, size, 0)).to(tl.int64), sem="relaxed")


def weigh(totals: Tensor, labels: Tensor, state: Tensor, weights: Tensor) -> Tensor:
    problems, points = totals.shape
    mass = totals.new_zeros((problems, 2), dtype=torch.int64)
    grid = (problems * triton.cdiv(points, _POINTS.value),)
    _weigh[grid](
        totals,
        labels,
        state,
        weights,
        mass,
        points,
        COUNTING=not totals.is_floating_point(),
        num_warps=8,
        enable_fp_fusion=False,
    )
    return mass


@triton.jit(do_not_specialize=["emphasis"])
def _charge(
    totals,
    labels,
    predictions,
    costs,
    weights,
    mass,
    average,
    confusion,
    top,
    emphasis,
    points,
    classes,
    COUNTING: tl.constexpr,
):
    problem, point, inside = _place(points)
    at = problem * points + point
    label = tl.load(labels + point, inside, 0).to(tl.int32)
    predicted = tl.load(predictions + at, inside, 0).to(tl.int32)
    weight = tl.load(weights + at, inside, 0)
    cell = predicted * classes + label
    whole = (tl.load(mass + 2 * problem) + tl.load(mass + 2 * problem + 1)).to(tl.float64)
    factor = (emphasis.to(tl.float64) / whole).to(tl.float32)
    tl.store(average + at, tl.load(average + at, inside, 0) + weight.to(tl.float32) * factor, inside)
    total = tl.load(totals + at, inside, 0)
    cells = problem * classes * classes
    if COUNTING:
        total += (predicted != label).to(total.dtype)
        for each in tl.static_range(4):
            size = tl.sum(tl.where(cell == each, tl.abs(weight), 0))
            tl.atomic_add(confusion + cells + each, size.to(tl.int64), sem="relaxed")
    else:
        total += tl.load(costs + cells + cell, inside, 0)
        tl.atomic_add(confusion + cells + cell, weight.to(tl.int64), weight != 0, sem="relaxed")
    tl.store(totals + at, total, inside)
    for side in tl.static_range(2):
        largest = tl.max(tl.where(inside & (tl.minimum(label, 1) == side), total, -1))
        tl.atomic_max(top + 2 * problem + side, largest.to(tl.float64), largest >= 0, sem="relaxed")


def charge(
    totals: Tensor,
    labels: Tensor,
    predictions: Tensor,
    costs: Tensor,
    weights: Tensor,
    mass: Tensor,
    average: Tensor,
    emphasis: int,
) -> tuple[Tensor, Tensor]:
    problems, points = totals.shape
    classes = costs.shape[1]
    confusion = mass.new_zeros((problems, classes**2))
    top = costs.new_full((problems, 2), -torch.inf)
    _charge[(problems * triton.cdiv(points, _POINTS.value),)](
        totals,
        labels,
        predictions,
        costs,
        weights,
        mass,
        average,
        confusion,
        top,
        emphasis,
        points,
        classes,
        COUNTING=not totals.is_floating_point(),
        num_warps=8,
        enable_fp_fusion=False,
    )
    return confusion, top


@triton.jit
def _adapt(state, confusion, losses, top, levels, cells, CELLS: tl.constexpr):
    problem = tl.program_id(0).to(tl.int64)
    own = state + problem * _COLUMNS
    lane = tl.arange(0, CELLS)
    rate = tl.load(own + _RATE)
    unit0 = tl.load(own + _UNIT)
    unit1 = tl.load(own + _UNIT + 1)
    worsts = tl.zeros((CELLS,), tl.float64)
    for start in range(0, cells, CELLS):
        at = problem * cells + start + lane
        inside = start + lane < cells
        worsts = tl.maximum(worsts, tl.load(losses + at, tl.load(confusion + at, inside, 0) > 0, 0))
    worst = tl.max(worsts)
    shares = worsts * 0
    paid = worsts * 0
    tilted = worsts * 0
    for start in range(0, cells, CELLS):
        at = problem * cells + start + lane
        inside = start + lane < cells
        share = tl.load(confusion + at, inside, 0).to(tl.float64) / tl.where(lane % 2 > 0, unit1, unit0)
        loss = tl.load(losses + at, inside, 0)
        shares += share
        paid += share * loss
        tilted += share * tl.exp(rate * tl.minimum(loss - worst, 0.0))
    total = tl.sum(shares)
    diameter = tl.load(own + _DIAMETER)
    mix = worst + tl.log(tl.sum(tilted) / total) / rate
    top0 = tl.load(top + 2 * problem)
    top1 = tl.load(top + 2 * problem + 1)
    level = tl.maximum(top0 * unit0, top1 * unit1)
    rise = level - tl.maximum(tl.load(own + _TOP) * unit0, tl.load(own + _TOP + 1) * unit1) - diameter / rate
    gap = tl.load(own + _GAP) + tl.maximum(tl.maximum(mix, rise) - tl.sum(paid) / total, 0.0).to(tl.float32)
    tl.debug_barrier()  # every thread has read the state before one of them writes it
    tl.store(own + _GAP, gap)
    tl.store(own + _RATE, tl.minimum(diameter / gap, tl.full((), _MAX_RATE, tl.float64)))
    tl.store(own + _LEVEL, level)
    tl.store(own + _TOP, top0)
    tl.store(own + _TOP + 1, top1)
    tl.store(levels + problem, level)


def adapt(state: Tensor, confusion: Tensor, losses: Tensor, top: Tensor) -> Tensor:
    levels = state.new_empty(state.shape[0])
    _adapt[levels.shape](
        state, confusion, losses, top, levels, losses.shape[1], CELLS=128, num_warps=1, enable_fp_fusion=False
    )
    return levels

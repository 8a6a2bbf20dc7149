"""Each kernel is one pass over the points, written so that LLVM vectorises it.

An item of work is one part of one problem's points. Sums run in int32 over slabs of 4,096 weights.
"""

import math

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from .. import MAX_WEIGHT
from ..exp2 import LOG2_E
from ..exp2.cpu import exp2
from ..threads import inline, jit, spread, thread_count
from .reference import DIAMETER, GAP, LEVEL, LOG_UNIT, MAX_RATE, PEAK, RATE, TOP, UNIT

_SLAB = 4096


@inline
def _item(item: int, parts: int, points: int) -> tuple[int, int, int, int]:
    problem, part = divmod(item, parts)
    return problem, part, points * part // parts, points * (part + 1) // parts


def _parts(problems: int, points: int) -> int:
    threads = thread_count(2 * problems * points)
    return threads // math.gcd(threads, problems)


def _merged(parts: ndarray, operation: np.ufunc = np.add) -> Tensor:
    return torch.from_numpy(parts[0] if len(parts) == 1 else operation.reduce(parts))


@jit
def _weigh(totals: ndarray, labels: ndarray, state: ndarray, weights: ndarray, mass: ndarray, start: int, stop: int) -> None:
    sign = np.int32(-1 if totals.itemsize == 4 else 1)
    for item in range(start, stop):
        problem, part, begin, end = _item(item, len(mass), len(labels))
        own = state[problem]
        rate, level, unit0, unit1 = own[RATE] * LOG2_E, own[LEVEL], own[UNIT], own[UNIT + 1]
        shift = PEAK - max(
            min((own[TOP] * unit0 - level) * rate, 0.0) + own[LOG_UNIT],
            min((own[TOP + 1] * unit1 - level) * rate, 0.0) + own[LOG_UNIT + 1],
        )
        offset0, offset1 = own[LOG_UNIT] + shift, own[LOG_UNIT + 1] + shift
        for first in range(begin, end, _SLAB):
            slab = slice(first, min(first + _SLAB, end))
            total, label, weight = totals[problem, slab], labels[slab], weights[problem, slab]
            everywhere = on_side = np.int32(0)
            for i in range(len(total)):
                side = label[i] > 0
                exponent = (total[i] * (unit1 if side else unit0) - level) * rate
                exponent = (exponent if exponent < 0 else 0.0) + (offset1 if side else offset0)
                size = np.int32(exp2(np.float32(exponent)) + np.float32(0.5))
                weight[i] = size * sign if side else size
                everywhere = np.int32(everywhere + size)
                on_side = np.int32(on_side + (size if side else np.int32(0)))
            mass[part, problem, 0] += everywhere - on_side
            mass[part, problem, 1] += on_side


def weigh(totals: Tensor, labels: Tensor, state: Tensor, weights: Tensor) -> Tensor:
    problems, points = totals.shape
    mass = np.zeros((_parts(problems, points), problems, 2), np.int64)
    arrays = totals.numpy(), labels.numpy(), state.numpy(), weights.numpy()
    spread(_weigh, len(mass) * problems, 2 * problems * points, *arrays, mass)
    return _merged(mass)


@inline
def _count_mistakes(total: ndarray, label: ndarray, predicted: ndarray, weight: ndarray, _: ndarray, confusion: ndarray, top: ndarray) -> None:
    zero, top0, top1 = np.int32(0), np.int32(-1), np.int32(-1)
    all0 = all1 = wrong0 = wrong1 = zero
    for i in range(len(total)):
        side, wrong = label[i] > 0, predicted[i] != label[i]
        count = np.int32(total[i] + wrong)
        total[i] = count
        top0 = max(top0, np.int32(-1) if side else count)
        top1 = max(top1, count if side else np.int32(-1))
        size0, size1 = max(weight[i], zero), max(np.int32(-weight[i]), zero)
        all0, all1 = np.int32(all0 + size0), np.int32(all1 + size1)
        wrong0 = np.int32(wrong0 + (size0 if wrong else zero))
        wrong1 = np.int32(wrong1 + (size1 if wrong else zero))
    confusion[0] += all0 - wrong0
    confusion[1] += wrong1
    confusion[2] += wrong0
    confusion[3] += all1 - wrong1
    if top0 >= 0:
        top[0] = max(top[0], top0)
    if top1 >= 0:
        top[1] = max(top[1], top1)


@inline
def _add_costs(total: ndarray, label: ndarray, predicted: ndarray, weight: ndarray, costs: ndarray, confusion: ndarray, top: ndarray) -> None:
    top0, top1 = top[0], top[1]
    for i in range(len(total)):
        loss = total[i] + costs[predicted[i], label[i]]
        total[i] = loss
        confusion[np.uint64(predicted[i] * len(costs) + label[i])] += weight[i]
        top0 = max(top0, -np.inf if label[i] else loss)
        top1 = max(top1, loss if label[i] else -np.inf)
    top[0], top[1] = top0, top1


@jit
def _charge(totals: ndarray, labels: ndarray, predictions: ndarray, costs: ndarray, weights: ndarray, mass: ndarray, average: ndarray, emphasis: int, confusion: ndarray, top: ndarray, start: int, stop: int) -> None:
    for item in range(start, stop):
        problem, part, begin, end = _item(item, len(top), len(labels))
        factor = np.float32(emphasis / (mass[problem, 0] + mass[problem, 1]))
        top[part, problem] = -np.inf
        for first in range(begin, end, _SLAB):
            slab = slice(first, min(first + _SLAB, end))
            weight, mean = weights[problem, slab], average[problem, slab]
            for i in range(len(weight)):
                mean[i] += np.float32(weight[i]) * factor
            arguments = totals[problem, slab], labels[slab], predictions[problem, slab], weight, costs[problem]
            if isinstance(totals[0, 0], np.int32):
                _count_mistakes(*arguments, confusion[part, problem], top[part, problem])
            else:
                _add_costs(*arguments, confusion[part, problem], top[part, problem])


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
    parts = _parts(problems, points)
    confusion = np.zeros((parts, problems, costs.shape[1] ** 2), np.int64)
    top = np.empty((parts, problems, 2))
    arrays = [tensor.numpy() for tensor in (totals, labels, predictions, costs, weights, mass, average)]
    spread(_charge, parts * problems, 2 * problems * points, *arrays, emphasis, confusion, top)
    return _merged(confusion), _merged(top, np.maximum)


@jit
def _adapt(state: ndarray, confusion: ndarray, losses: ndarray, top: ndarray) -> ndarray:
    levels = np.empty(len(state))
    for problem in range(len(state)):
        own, mass, loss = state[problem], confusion[problem], losses[problem]
        rate, worst, total, expected, tilted = own[RATE], 0.0, 0.0, 0.0, 0.0
        for cell in range(len(mass)):
            if mass[cell]:
                worst = max(worst, loss[cell])
        for cell in range(len(mass)):
            if mass[cell]:
                share = mass[cell] / own[UNIT + cell % 2]
                total += share
                expected += share * loss[cell]
                tilted += share * math.exp(rate * (loss[cell] - worst))
        mix = worst + math.log(tilted / total) / rate
        level = max(top[problem, 0] * own[UNIT], top[problem, 1] * own[UNIT + 1])
        rise = level - max(own[TOP] * own[UNIT], own[TOP + 1] * own[UNIT + 1]) - own[DIAMETER] / rate
        own[GAP] += np.float32(max(max(mix, rise) - expected / total, 0.0))
        own[RATE] = min(own[DIAMETER] / own[GAP], MAX_RATE)
        own[LEVEL] = levels[problem] = level
        own[TOP], own[TOP + 1] = top[problem, 0], top[problem, 1]
    return levels


def adapt(state: Tensor, confusion: Tensor, losses: Tensor, top: Tensor) -> Tensor:
    return torch.from_numpy(_adapt(state.numpy(), confusion.numpy(), losses.numpy(), top.numpy()))


@jit
def _peak(bits: ndarray, peaks: ndarray, start: int, stop: int) -> None:
    for problem in range(start, stop):
        largest = np.int32(0)
        for i in range(bits.shape[1]):  # magnitudes order as their bits do, and integer maxima vectorise
            largest = max(largest, np.int32(bits[problem, i] & 0x7FFFFFFF))
        peaks[problem] = largest


def peak(average: Tensor) -> Tensor:
    peaks = np.empty(average.shape[0], np.int32)
    spread(_peak, len(peaks), average.numel(), average.numpy().view(np.int32), peaks)
    return torch.from_numpy(peaks.view(np.float32))


@jit
def _quantize(average: ndarray, labels: ndarray, peak: ndarray, weights: ndarray, mass: ndarray, start: int, stop: int) -> None:
    for item in range(start, stop):
        problem, part, begin, end = _item(item, len(mass), len(labels))
        scale = np.float32(MAX_WEIGHT) / peak[problem]
        mean, label, weight = average[problem, begin:end], labels[begin:end], weights[problem, begin:end]
        everywhere = on_side = 0
        for i in range(len(mean)):
            rounded = np.int32(np.rint(mean[i] * scale))
            weight[i] = rounded
            everywhere += abs(rounded)
            on_side += abs(rounded) if label[i] else 0
        mass[part, problem, 0], mass[part, problem, 1] = everywhere - on_side, on_side


def quantize(average: Tensor, labels: Tensor, peak: Tensor) -> tuple[Tensor, Tensor]:
    problems, points = average.shape
    weights = np.empty((problems, points), np.int32)
    mass = np.empty((_parts(problems, points), problems, 2), np.int64)
    arrays = average.numpy(), labels.numpy(), peak.numpy()
    spread(_quantize, len(mass) * problems, 2 * problems * points, *arrays, weights, mass)
    return torch.from_numpy(weights), _merged(mass)

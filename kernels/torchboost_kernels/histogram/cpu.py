"""Histograms with the problems in the vector lanes.

Work goes by slabs of points. A slab's values are transposed once to `[points, 8]`, which stays in L2, and
then added to int32 histograms of three features at a time, which stay in L1. A lone problem needs neither
step. A job is some problems, some features and some points, and each span of points has its own output.
"""

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from .. import simd
from ..threads import inline, jit, spread, thread_count

# An int32 sum is moved to int64 once it reaches 2**29, which leaves room for 3,072 * MAX_WEIGHT more.
_SLAB = 3072
_FLUSH_BIT = 29
_LANES = 8
NO_GROUPS = np.empty(0, np.uint8)
_SPAN, _PROBLEM, _LOW, _HIGH = range(4)  # a job's fields


def histogram(bins: Tensor, values: Tensor, groups: Tensor | None, shape: tuple[int, int]) -> Tensor:
    count, width = shape
    features, points = bins.shape
    problems = len(values)
    tiles = range(0, problems, _LANES)
    cycles = len(tiles) * features * (points + 2 * count * width)
    threads = thread_count(cycles)

    # Threads take whole tiles of problems if those divide evenly. Otherwise they share each tile: by
    # points, into copies of the output, if that is small, or else by features.
    shares = 1 if len(tiles) % threads == 0 else threads
    spans, parts = (shares, 1) if points > 16 * shares * count * width else (1, shares)
    jobs = [
        (span, problem, features * part // parts, features * (part + 1) // parts)
        for span in range(spans)
        for part in range(parts)
        for problem in tiles
    ]
    sums = np.zeros((spans, count, features, width, problems), np.int64)
    grouping = NO_GROUPS if groups is None else groups.numpy()
    function = _one_problem if problems == 1 else _many_problems
    spread(function, len(jobs), cycles, bins.numpy(), values.numpy(), grouping, np.array(jobs), sums)
    for copy in sums[1:]:
        sums[0] += copy
    return torch.from_numpy(sums[0])


@jit
def _one_problem(
    bins: ndarray, values: ndarray, groups: ndarray, jobs: ndarray, sums: ndarray, start: int, stop: int
) -> None:
    points = bins.shape[1]
    for job in range(start, stop):
        span = jobs[job, _SPAN]
        end = points * (span + 1) // len(sums)
        for first in range(points * span // len(sums), end, _SLAB):
            weights = values[0, first : min(first + _SLAB, end)]
            add_one_problem(bins, weights, groups, first, jobs[job, _LOW], jobs[job, _HIGH], sums[span])


@inline
def add_one_problem(
    bins: ndarray, weights: ndarray, groups: ndarray, first: int, low: int, high: int, sums: ndarray
) -> None:
    """Add the points from `first` on to `sums [G, D, width, 1]`, for the features from `low` up to `high`."""
    _, features, width, _ = sums.shape
    labels = groups[first:]
    whole = high - (high - low) % 3
    for feature in range(low, whole, 3):
        a = bins[feature, first:]
        b = bins[feature + 1, first:]
        c = bins[feature + 2, first:]
        for i in range(len(weights)):
            at = (feature + (labels[i] * features if len(groups) else 0)) * width
            value = simd.splat(np.int64(weights[i]), 1)
            simd.add_to(sums, at + a[i], value)
            simd.add_to(sums, at + width + b[i], value)
            simd.add_to(sums, at + 2 * width + c[i], value)
    for feature in range(whole, high):
        a = bins[feature, first:]
        for i in range(len(weights)):
            sums[labels[i] if len(groups) else np.uint8(0), feature, a[i], 0] += weights[i]


@jit
def _many_problems(
    bins: ndarray, values: ndarray, groups: ndarray, jobs: ndarray, sums: ndarray, start: int, stop: int
) -> None:
    spans, count, _, width, _ = sums.shape
    points = bins.shape[1]
    plane = count * width * _LANES
    lanes = simd.aligned(_SLAB * _LANES, values)
    for job in range(start, stop):
        span = jobs[job, _SPAN]
        problem = jobs[job, _PROBLEM]
        low = jobs[job, _LOW]
        high = jobs[job, _HIGH]
        narrow = simd.aligned((high - low) * plane, values)
        tile = values[problem : problem + _LANES]
        end = points * (span + 1) // spans
        for first in range(points * span // spans, end, _SLAB):
            size = min(_SLAB, end - first)
            _transpose(tile, first, size, lanes)
            for feature in range(low, high, 3):
                some = bins[feature : min(feature + 3, high)]
                _add_slab(some, groups, first, size, lanes, narrow[(feature - low) * plane :], width, plane)
                for own in range(feature, feature + len(some)):
                    cells = narrow[(own - low) * plane : (own - low + 1) * plane]
                    if first + size == end or _nearly_full(cells):
                        _flush(cells, sums[span], own, problem, len(tile))


@inline
def _transpose(tile: ndarray, first: int, size: int, lanes: ndarray) -> None:
    whole = size // 8 * 8 if len(tile) == _LANES else 0
    for i in range(0, whole, 8):
        simd.transpose_into(lanes, _LANES * i, tile, first + i, tile.shape[1])
    for lane in range(_LANES):
        source = tile[min(lane, len(tile) - 1), first:]  # the spare lanes repeat the last, and are dropped
        for i in range(whole, size):
            lanes[np.uint64(_LANES * i + lane)] = source[np.uint64(i)]


@inline
def _add_slab(
    bins: ndarray,
    groups: ndarray,
    first: int,
    size: int,
    lanes: ndarray,
    sums: ndarray,
    width: int,
    plane: int,
) -> None:
    """Add a slab to the histograms `[G, width, 8]` of up to three features, which lie `plane` apart."""
    labels = groups[first:]
    if len(bins) == 3:
        a = bins[0, first:]
        b = bins[1, first:]
        c = bins[2, first:]
        for i in range(size):
            at = labels[i] * width * _LANES if len(groups) else 0
            value = simd.load(lanes, _LANES * i, 8)
            simd.add_to(sums, at + _LANES * np.int64(a[i]), value)
            simd.add_to(sums, at + plane + _LANES * np.int64(b[i]), value)
            simd.add_to(sums, at + 2 * plane + _LANES * np.int64(c[i]), value)
        return
    for feature in range(len(bins)):
        a = bins[feature, first:]
        for i in range(size):
            at = labels[i] * width * _LANES if len(groups) else 0
            simd.add_to(sums, at + feature * plane + _LANES * np.int64(a[i]), simd.load(lanes, _LANES * i, 8))


@inline
def _nearly_full(narrow: ndarray) -> bool:
    seen = np.int32(0)
    for i in range(len(narrow)):
        seen = np.int32(seen | np.int32(narrow[i] + (1 << _FLUSH_BIT)))
    return (seen >> (_FLUSH_BIT + 1)) != 0


@inline
def _flush(narrow: ndarray, sums: ndarray, feature: int, problem: int, lanes: int) -> None:
    """Move one feature's int32 sums `[G, width, 8]` into `sums [G, D, width, B]`."""
    count, features, width, problems = sums.shape
    for group in range(count):
        for cell in range(width):
            source = (group * width + cell) * _LANES
            if lanes == _LANES:
                target = ((group * features + feature) * width + cell) * problems + problem
                simd.add_to(sums, target, simd.convert(simd.load(narrow, source, 8), np.int64))
            else:
                for lane in range(lanes):
                    sums[group, feature, cell, problem + lane] += narrow[source + lane]
            simd.store(narrow, source, simd.splat(np.int32(0), 8))

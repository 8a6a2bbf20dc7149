"""Histograms with the problems in the vector lanes.

Work goes by slabs of points. A slab's values are transposed once to `[points, lanes]`, which stays in L2,
and then added to int32 histograms of three features at a time, which stay in L1. A lone problem needs neither
step. A job is some problems, some features and some points, and each span of points has its own output.
"""

import math

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from ... import fresh, simd
from ...compiler import inline, jit, out_of_line
from ...threads import spread, thread_count

# An int32 sum is moved to int64 once it reaches 2**29, which leaves room for 3,072 * MAX_WEIGHT more.
_SLAB = 3072
_FLUSH_BIT = 29
_NO_GROUPS = np.empty(0, np.uint8)
_SPAN, _PROBLEM, _LOW, _HIGH = range(4)  # a job's fields


def histogram(bins: Tensor, values: Tensor, groups: Tensor | None, shape: tuple[int, int]) -> Tensor:
    count, width = shape
    features, points = bins.shape
    problems = len(values)
    lanes = _lanes(problems)
    tiles = range(0, problems, lanes)
    cycles = len(tiles) * features * (points + 2 * count * width)
    threads = thread_count(cycles)

    # Threads take whole tiles of problems if those divide evenly. Otherwise they share each tile: by points, into
    # copies of the output, if that is small, and then by features. A budget has room for two copies of a batch's.
    shares = 1 if len(tiles) % threads == 0 else threads
    copies = shares if problems == 1 else math.gcd(shares, 2)
    spans = copies if points > 16 * copies * count * width else 1
    parts = shares // spans
    jobs = [
        (span, problem, features * part // parts, features * (part + 1) // parts)
        for span in range(spans)
        for part in range(parts)
        for problem in tiles
    ]
    sums = fresh.aligned(np.zeros, (spans, count, features, width, problems))
    grouping = _NO_GROUPS if groups is None else groups.numpy()
    arrays = bins.numpy(), values.numpy(), grouping, np.array(jobs), sums
    if problems == 1:
        spread(_one_problem, len(jobs), cycles, *arrays)
    else:
        spread(_many_problems, len(jobs), cycles, *arrays, (np.int32(0),) * lanes)
    for copy in sums[1:]:
        sums[0] += copy
    return torch.from_numpy(sums[0])


def _lanes(problems: int) -> int:
    """Return the problems to a vector: 16, which fill a cache line, if each thread then gets as many whole tiles."""
    threads = torch.get_num_threads()
    return 16 if problems >= 16 * threads and math.ceil(problems / 16) % threads == 0 else 8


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
    for feature in range(low, high, 3):
        some = bins[feature : min(feature + 3, high)]
        like = simd.splat(np.int64(0), 1)
        _add_slab(some, groups, first, len(weights), weights, sums[0, feature:], features * width, like)


@jit
def _many_problems(
    bins: ndarray,
    values: ndarray,
    groups: ndarray,
    jobs: ndarray,
    sums: ndarray,
    each_lane: tuple,
    start: int,
    stop: int,
) -> None:
    """Do some jobs. `each_lane` has an int32 for each lane, so that its type tells the compiler their number."""
    spans, count, _, width, _ = sums.shape
    points = bins.shape[1]
    like = simd.zeros_like(each_lane)
    lanes = len(each_lane)
    plane = count * width * lanes
    by_point = simd.aligned(_SLAB * lanes, values)
    for job in range(start, stop):
        span = jobs[job, _SPAN]
        problem = jobs[job, _PROBLEM]
        low = jobs[job, _LOW]
        high = jobs[job, _HIGH]
        narrow = simd.aligned((high - low) * plane, values).reshape(high - low, plane)
        tile = values[problem : problem + lanes]
        end = points * (span + 1) // spans
        for first in range(points * span // spans, end, _SLAB):
            size = min(_SLAB, end - first)
            _transpose(tile, first, size, by_point, lanes)
            for feature in range(low, high, 3):
                some = bins[feature : min(feature + 3, high)]
                if len(some) == 3 and size == _SLAB and not len(groups):
                    _add_by_words(some, first, by_point, narrow[feature - low :], like)
                else:
                    _add_slab(some, groups, first, size, by_point, narrow[feature - low :], width, like)
                for own in range(feature, feature + len(some)):
                    cells = narrow[own - low]
                    if first + size == end or _nearly_full(cells, like, lanes):
                        _flush(cells, sums[span], own, problem, like, lanes)


@inline
def _transpose(tile: ndarray, first: int, size: int, by_point: ndarray, lanes: int) -> None:
    """Write `size` points of `tile [problems, N]` to `by_point [size, lanes]`. The spare lanes' sums are dropped."""
    points = tile.shape[1]
    for lane in range(0, len(tile) - 7, 8):
        for i in range(0, size - 7, 8):
            simd.transpose_into(by_point, lanes * i + lane, lanes, tile, lane * points + first + i, points)
    for lane in range(len(tile)):
        for i in range(size // 8 * 8 if lane < len(tile) // 8 * 8 else 0, size):
            by_point[np.uint64(lanes * i + lane)] = simd.item(tile, lane * points + first + i)


@out_of_line
def _add_slab(
    bins: ndarray,
    groups: ndarray,
    first: int,
    size: int,
    values: ndarray,
    sums: ndarray,
    group_step: int,
    like: object,
) -> None:
    """Add `values [size, lanes]` to the histograms `sums[:3]` of up to three features.

    `like` is a vector of the sums' type, and a group's cells lie `group_step` vectors after the last group's.
    """
    a = bins[0, first:]
    labels = groups[first:] if len(groups) else a
    if len(bins) == 3:
        b = bins[1, first:]
        c = bins[2, first:]
        three = sums[0], sums[1], sums[2]
        if len(groups):
            for i in range(size):
                start = labels[i] * group_step
                _add_three(three, start + a[i], start + b[i], start + c[i], simd.load_row(values, i, like))
        else:
            for i in range(size):
                _add_three(three, a[i], b[i], c[i], simd.load_row(values, i, like))
        return
    group_step = group_step if len(groups) else 0
    for feature in range(len(bins)):
        column = bins[feature, first:]
        for i in range(size):
            simd.add_to_row(sums[feature], labels[i] * group_step + column[i], simd.load_row(values, i, like))


@out_of_line
def _add_by_words(bins: ndarray, first: int, values: ndarray, sums: ndarray, like: object) -> None:
    """Add a whole slab for three features, reading eight bins at a time and fetching those of the next three."""
    three = sums[0], sums[1], sums[2]
    stride = bins.shape[1]
    for point in range(0, _SLAB, 8):
        for feature in range(3, 6):
            simd.prefetch(bins, feature * stride + first + point)
        a = simd.word(bins, first + point)
        b = simd.word(bins, stride + first + point)
        c = simd.word(bins, 2 * stride + first + point)
        for i in range(8):
            value = simd.load_row(values, point + i, like)
            _add_three(three, a >> 8 * i & 255, b >> 8 * i & 255, c >> 8 * i & 255, value)


@inline
def _add_three(sums: tuple, a: int, b: int, c: int, value: object) -> None:
    """Add a value to three histograms. With a pointer to each, an address takes one shift and no addition."""
    simd.add_to_row(sums[0], a, value)
    simd.add_to_row(sums[1], b, value)
    simd.add_to_row(sums[2], c, value)


@inline
def _nearly_full(narrow: ndarray, like: object, lanes: int) -> bool:
    """Return whether any int32 sum needs a flush. `like` is a vector of zeros."""
    seen = like
    for cell in range(len(narrow) // lanes):
        seen = simd.bit_or(seen, simd.add(simd.load_row(narrow, cell, like), 1 << _FLUSH_BIT))
    return simd.total(simd.to_floats(simd.shift_right(seen, _FLUSH_BIT + 1))) > 0


@inline
def _flush(narrow: ndarray, sums: ndarray, feature: int, problem: int, like: object, lanes: int) -> None:
    """Move one feature's int32 sums `[G, width, lanes]` into `sums [G, D, width, B]`."""
    count, features, width, problems = sums.shape
    for group in range(count):
        for cell in range(width):
            source = group * width + cell
            if problem + lanes <= problems:
                target = ((group * features + feature) * width + cell) * problems + problem
                simd.add_to(sums, target, simd.convert(simd.load_row(narrow, source, like), np.int64))
            else:
                for lane in range(problems - problem):
                    sums[group, feature, cell, problem + lane] += narrow[source * lanes + lane]
            simd.store(narrow, source * lanes, like)

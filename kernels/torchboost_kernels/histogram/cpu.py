"""Histograms with the channels in the vector lanes.

Work goes by slabs of points. A slab's values are transposed once to `[points, lanes]`, which stays in
L2, and then added to the histograms of three features at a time, which stay in L1.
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
_NO_GROUPS = np.empty(0, np.int16)
_INT64 = np.empty(0, np.int64)


@inline
def _transpose(values: ndarray, groups: ndarray, first: int, last: int, step: int, slab: tuple) -> int:
    """Fill a slab from the points first..last that are in a group, and return how many they are."""
    lanes, rows, cells = slab
    size = last - first
    if len(groups):
        size = 0
        for row in range(first, last):
            group = groups[np.uint64(row)]
            rows[np.uint64(size)] = row - first
            cells[np.uint64(size)] = group * step
            size += group >= 0
    elif len(values) == 8:
        for i in range(0, size - 7, 8):
            simd.transpose_into(lanes, 8 * i, values, first + i, values.shape[1])
        for i in range(size // 8 * 8, size):
            for lane in range(8):
                lanes[i, lane] = values[lane, first + i]
        return size
    for lane in range(len(values)):
        source = values[lane, first:last]
        if len(groups):
            for i in range(size):
                lanes[i, lane] = source[rows[i]]
        else:
            for i in range(size):
                lanes[i, lane] = source[i]
    return size


@inline
def _add_slab(
    columns: tuple, slab: tuple, size: int, grouped: bool, sums: ndarray, at: tuple, stride: int, like: object
) -> None:
    """Add a slab to the histograms that start at the offsets `at`; `like` is a vector of the lanes' type."""
    lanes, rows, cells = slab
    a, b, c = columns
    if grouped:
        for i in range(size):
            value = simd.load_row(lanes, i, like)
            row = rows[i]
            cell = cells[i]
            simd.add_to(sums, at[0] + (cell + a[row]) * stride, value)
            simd.add_to(sums, at[1] + (cell + b[row]) * stride, value)
            simd.add_to(sums, at[2] + (cell + c[row]) * stride, value)
    else:
        for i in range(size):
            value = simd.load_row(lanes, i, like)
            simd.add_to(sums, at[0] + np.int64(a[i]) * stride, value)
            simd.add_to(sums, at[1] + np.int64(b[i]) * stride, value)
            simd.add_to(sums, at[2] + np.int64(c[i]) * stride, value)


@inline
def _add_one(
    column: ndarray, slab: tuple, size: int, grouped: bool, sums: ndarray, at: int, stride: int, like: object
) -> None:
    lanes, rows, cells = slab
    for i in range(size):
        cell = cells[i] + column[rows[i]] if grouped else np.int64(column[i])
        simd.add_to(sums, at + cell * stride, simd.load_row(lanes, i, like))


@inline
def _add_features(
    bins: ndarray,
    features: ndarray,
    first: int,
    slab: tuple,
    size: int,
    grouped: bool,
    sums: ndarray,
    at: int,
    step: int,
    stride: int,
    like: object,
) -> None:
    """Add a slab to up to three features' histograms, which lie `step` apart."""
    if len(features) == 3:
        columns = bins[features[0], first:], bins[features[1], first:], bins[features[2], first:]
        _add_slab(columns, slab, size, grouped, sums, (at, at + step, at + 2 * step), stride, like)
    else:
        for i in range(len(features)):
            _add_one(bins[features[i], first:], slab, size, grouped, sums, at + i * step, stride, like)


@inline
def _flush(narrow: ndarray, sums: ndarray, feature: int, channel: int, lanes: int) -> None:
    """Move one feature's int32 sums `[G, width, 8]` into `sums [G, F, width, C]`."""
    count, features, width, channels = sums.shape
    for group in range(count):
        for cell in range(width):
            source = (group * width + cell) * 8
            target = (group * features + feature) * width + cell
            if lanes == 8:
                simd.add_to(
                    sums, target * channels + channel, simd.convert(simd.load(narrow, source, 8), np.int64)
                )
            else:
                for lane in range(lanes):
                    sums[group, feature, cell, channel + lane] += narrow[source + lane]
    narrow[:] = 0


@inline
def _nearly_full(narrow: ndarray) -> bool:
    seen = np.int32(0)
    for i in range(len(narrow)):
        seen = np.int32(seen | np.int32(narrow[i] + (1 << _FLUSH_BIT)))
    return (seen >> (_FLUSH_BIT + 1)) != 0


@jit
def _new_slab(lanes: int, like: ndarray) -> tuple:
    return (
        simd.aligned(_SLAB * lanes, like).reshape(_SLAB, lanes),
        np.empty(_SLAB, np.uint16),
        np.empty(_SLAB, np.int64),
    )


@jit
def _in_int32(
    bins: ndarray,
    features: ndarray,
    values: ndarray,
    groups: ndarray,
    jobs: ndarray,
    out: ndarray,
    start: int,
    stop: int,
) -> None:
    """Eight channels at a time, in int32 sums of the thread's own."""
    count = out.shape[1]
    width = out.shape[3]
    step = count * width * 8
    slab = _new_slab(8, values)
    like = simd.splat(np.int32(0), 8)
    for copy, channel, low, high, begin, end in jobs[start:stop]:
        narrow = simd.aligned((high - low) * step, values)
        tile = values[channel : channel + 8]
        slab[0][:] = 0
        for first in range(begin, end, _SLAB):
            last = min(first + _SLAB, end)
            size = _transpose(tile, groups, first, last, width, slab)
            for feature in range(low, high, 3):
                three = features[feature : min(feature + 3, high)]
                at = (feature - low) * step
                _add_features(bins, three, first, slab, size, len(groups) > 0, narrow, at, step, 8, like)
                for i in range(len(three)):
                    own = narrow[at + i * step : at + (i + 1) * step]
                    if last == end or _nearly_full(own):
                        _flush(own, out[copy], feature + i, channel, len(tile))


@inline
def _in_place(
    bins: ndarray,
    features: ndarray,
    values: ndarray,
    groups: ndarray,
    job: ndarray,
    out: ndarray,
    slab: tuple,
    stride: int,
    like: object,
) -> None:
    copy, channel, low, high, begin, end = job
    sums = out[copy]
    width = out.shape[3]
    tile = values[channel : channel + slab[0].shape[1]]
    for first in range(begin, end, _SLAB):
        size = _transpose(tile, groups, first, min(first + _SLAB, end), len(features) * width, slab)
        for feature in range(low, high, 3):
            three = features[feature : min(feature + 3, high)]
            at = feature * width * stride + channel
            _add_features(
                bins, three, first, slab, size, len(groups) > 0, sums, at, width * stride, stride, like
            )


@jit
def _one_lane(
    bins: ndarray,
    features: ndarray,
    values: ndarray,
    groups: ndarray,
    jobs: ndarray,
    out: ndarray,
    start: int,
    stop: int,
) -> None:
    slab = _new_slab(1, out)
    like = simd.splat(np.int64(0), 1)
    for job in jobs[start:stop]:
        if len(values) == 1:  # a constant stride saves a multiplication in the inner loop
            _in_place(bins, features, values, groups, job, out, slab, 1, like)
        else:
            _in_place(bins, features, values, groups, job, out, slab, len(values), like)


@jit
def _four_lanes(
    bins: ndarray,
    features: ndarray,
    values: ndarray,
    groups: ndarray,
    jobs: ndarray,
    out: ndarray,
    start: int,
    stop: int,
) -> None:
    slab = _new_slab(4, out)
    like = simd.splat(np.int64(0), 4)
    for job in jobs[start:stop]:
        if len(values) == 4:
            _in_place(bins, features, values, groups, job, out, slab, 4, like)
        else:
            _in_place(bins, features, values, groups, job, out, slab, len(values), like)


def histogram(
    bins: Tensor, features: Tensor, values: Tensor, groups: Tensor | None, shape: tuple[int, int], small: bool
) -> Tensor:
    count, width = shape
    channels, points = values.shape
    chosen = features.shape[0]
    if small and channels > 1:
        function = _in_int32
        lanes = 8
    else:
        function, lanes = (_one_lane, 1) if channels % 4 else (_four_lanes, 4)
    tiles = range(0, channels, lanes)
    cycles = len(tiles) * chosen * (points + 2 * count * width)
    threads = thread_count(cycles)

    # Threads take whole tiles of channels if those divide evenly. Otherwise they share each tile: by
    # points, into copies of the output, if that is small, or else by features.
    shares = 1 if len(tiles) % threads == 0 else threads
    copies, parts = (shares, 1) if points > 16 * shares * count * width else (1, shares)
    jobs = [
        (
            copy,
            channel,
            chosen * part // parts,
            chosen * (part + 1) // parts,
            points * copy // copies,
            points * (copy + 1) // copies,
        )
        for copy in range(copies)
        for part in range(parts)
        for channel in tiles
    ]
    out = simd.aligned.py_func(
        copies * count * chosen * width * channels, _INT64
    )  # NumPy zeroes pages lazily
    out = out.reshape(copies, count, chosen, width, channels)
    grouping = _NO_GROUPS if groups is None else groups.numpy()
    spread(
        function,
        len(jobs),
        cycles,
        bins.numpy(),
        features.numpy(),
        values.numpy(),
        grouping,
        np.array(jobs),
        out,
    )
    for copy in out[1:]:
        out[0] += copy
    return torch.from_numpy(out[0])

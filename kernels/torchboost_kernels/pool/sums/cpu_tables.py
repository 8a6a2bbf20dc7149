"""Pool sums for many problems: five or six bits of the pool look up their points' weights for a vector of problems.

A word of 32 points has six tables, which stay in L1. They are applied to a tile of hypotheses, whose sums stay in L2.
Those are int32 or float32, as the weights are. They are widened after 4,096 points, which cannot overflow an int32.
"""

from typing import Any

import numpy as np
from numpy import ndarray

from ... import simd
from ...compiler import inline, jit, out_of_line
from ...threads import spread
from .reference import BLOCK

_BLOCKS = 128  # of a tile
_WORDS = 128  # of a tile
_TABLES = 6
_ENTRIES = 64


@out_of_line
def _copy_words(columns: ndarray, flips: ndarray, tile: ndarray, row: int) -> None:
    """Join a block's `columns` in fours, so that each of its hypotheses has one word for 32 points."""
    for word in range(len(columns) // 4):
        joined = simd.splat(np.uint32(0), BLOCK)
        for i in range(4):
            byte = simd.bit_xor(simd.load(columns, (4 * word + i) * BLOCK, BLOCK), flips[4 * word + i])
            joined = simd.bit_or(joined, simd.shift_left(simd.convert(byte, np.uint32), 8 * i))
        simd.store(tile, word * tile.shape[1] + row, joined)


@inline
def _first_point(table: int) -> int:
    return 32 * table // _TABLES


@inline
def _build(tables: ndarray, weights: ndarray, zero: Any) -> None:
    """Fill the tables from the first 32 points of `weights [points, lanes]`. Entry 0 of each stays zero."""
    for table in range(_TABLES):
        bit = 1
        for point in range(_first_point(table), _first_point(table + 1)):
            weight = simd.load_row(weights, point, zero)
            for entry in range(table * _ENTRIES, table * _ENTRIES + bit):
                total = simd.add(simd.load_row(tables, entry, zero), weight)
                simd.store(tables, (entry + bit) * weights.shape[1], total)
            bit *= 2


@out_of_line
def _apply(words: ndarray, tables: ndarray, narrow: ndarray, zero: Any) -> None:
    for row in range(len(narrow)):
        word = np.int64(simd.item(words, row))
        total = simd.load_row(narrow, row, zero)
        for table in range(_TABLES):
            entry = (word & (1 << _first_point(table + 1)) - 1) >> _first_point(table)
            total = simd.add(total, simd.load_row(tables, table * _ENTRIES + entry, zero))
        simd.store(narrow, row * narrow.shape[1], total)


@out_of_line
def _widen(narrow: ndarray, sums: ndarray, first: int, adding: bool, zero: Any) -> None:
    """Move `narrow [rows, lanes]` to the rows from `first` of `sums [problems, H]`, a block at a time."""
    lanes = narrow.shape[1]
    for left in range(0, len(narrow), BLOCK):
        for problem in range(min(len(sums), lanes)):
            own = sums[problem, first + left :]
            for i in range(BLOCK):
                own[i] = simd.item(narrow, (left + i) * lanes + problem) + (own[i] if adding else 0)
        for row in range(left, left + BLOCK):
            simd.store(narrow, row * lanes, zero)


@jit
def _all_tiles(
    bits: ndarray, weights: ndarray, flips: ndarray, sums: ndarray, each_lane: tuple, start: int, stop: int
) -> None:
    """Write some blocks' `sums` under `weights [groups, points, lanes]`."""
    groups, _, lanes = weights.shape
    zero = simd.zeros_like(each_lane)
    most_rows = min(_BLOCKS, stop - start) * BLOCK
    tile = np.empty(
        (_WORDS, most_rows + BLOCK), np.uint32
    )  # rows a power of two apart would evict each other
    tables = simd.aligned(_TABLES * _ENTRIES * lanes, weights)
    room = simd.aligned(most_rows * lanes, weights).reshape(most_rows, lanes)
    for first in range(start, stop, _BLOCKS):
        blocks = min(_BLOCKS, stop - first)
        narrow = room[: blocks * BLOCK]
        for left in range(0, bits.shape[1], 4 * _WORDS):
            right = min(left + 4 * _WORDS, bits.shape[1])
            for block in range(blocks):
                _copy_words(bits[first + block, left:right], flips[left:], tile, block * BLOCK)
            for group in range(groups):
                for word in range((right - left) // 4):
                    _build(tables, weights[group, 8 * left + 32 * word :], zero)
                    _apply(tile[word], tables, narrow, zero)
                _widen(narrow, sums[group * lanes :], first * BLOCK, left > 0, zero)


def sums_by_tables(bits: ndarray, weights: ndarray, flips: ndarray, dtype: type) -> ndarray:
    """Return the sums over one pool, in whose every hypothesis the bits `flips [columns]` are inverted."""
    problems, points = weights.shape
    lanes = 16 if problems > 8 else 8
    by_point = np.zeros((-(-problems // lanes), 8 * bits.shape[1], lanes), weights.dtype)
    for group, own in enumerate(by_point):
        some = weights[group * lanes : (group + 1) * lanes]
        own[:points, : len(some)] = some.T
    sums: ndarray = np.empty((problems, len(bits) * BLOCK), dtype)
    each_lane = tuple(np.zeros(lanes, weights.dtype))
    spread(_all_tiles, len(bits), problems * bits.size / 8, bits, by_point, flips, sums, each_lane)
    return sums

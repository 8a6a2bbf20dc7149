"""Pool sums for many problems: five or six bits of the pool look up their points' weights for a vector of problems.

The pool is copied a tile at a time, as uint32 `[words, hypotheses]`. A word holds 32 points, and has six tables that
stay in L1. The tile's *narrow* sums stay in L2. They are int32 or float32, as the weights are, and are widened at
the end of the tile.
"""

from typing import Any

import numpy as np
from numpy import ndarray

from ... import simd
from ...compiler import inline, jit, out_of_line
from ...threads import spread
from .reference import BLOCK

_BLOCKS = 128  # of a tile
_WORDS = 128  # of a tile. The weights of more than 4,096 points could overflow an int32
_MOST_PROBLEMS = 64  # that share a copy of each tile, and whose weights are turned over at once
_TABLES = 6  # of a word
_ENTRIES = 64  # of a table of six points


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
    """Return where in a word a table's points begin. The tables have 5, 5, 6, 5, 5 and 6."""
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
    """Add to each row of `narrow [hypotheses, lanes]` the entries that its word selects."""
    for row in range(len(narrow)):
        word = np.int64(simd.item(words, row))
        total = simd.load_row(narrow, row, zero)
        for table in range(_TABLES):
            entry = (word & ((1 << _first_point(table + 1)) - 1)) >> _first_point(table)
            total = simd.add(total, simd.load_row(tables, table * _ENTRIES + entry, zero))
        simd.store(narrow, row * narrow.shape[1], total)


@out_of_line
def _widen(narrow: ndarray, sums: ndarray, first: int, adding: bool, zero: Any) -> None:
    """Move `narrow` to the hypotheses from `first` of `sums [problems, H]`, a block at a time."""
    lanes = narrow.shape[1]
    for left in range(0, len(narrow), BLOCK):
        for problem in range(len(sums)):
            own = sums[problem, first + left :]
            for i in range(BLOCK):
                own[i] = simd.item(narrow, (left + i) * lanes + problem) + (own[i] if adding else 0)
        for row in range(left, left + BLOCK):
            simd.store(narrow, row * lanes, zero)


@jit
def _all_tiles(
    bits: ndarray, weights: ndarray, flips: ndarray, sums: ndarray, each_lane: tuple, start: int, stop: int
) -> None:
    """Write some blocks' `sums` under `weights [groups, points, lanes]`. `each_lane` gives a vector's type."""
    groups, _, lanes = weights.shape
    zero = simd.zeros_like(each_lane)
    most_rows = min(_BLOCKS, stop - start) * BLOCK
    # Without the spare block, the words would lie a power of two apart and evict each other.
    tile = np.empty((min(_WORDS, bits.shape[1] // 4), most_rows + BLOCK), np.uint32)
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
                _widen(narrow, sums[group * lanes : (group + 1) * lanes], first * BLOCK, left > 0, zero)


def _sum_in_lanes(bits: ndarray, weights: ndarray, flips: ndarray, sums: ndarray, lanes: int) -> None:
    by_point = np.zeros((-(-len(weights) // lanes), 8 * bits.shape[1], lanes), weights.dtype)
    for group, own in enumerate(by_point):
        some = weights[group * lanes : (group + 1) * lanes]
        own[: some.shape[1], : len(some)] = some.T
    each_lane = tuple(np.zeros(lanes, weights.dtype))
    spread(_all_tiles, len(bits), len(weights) * bits.size / 8, bits, by_point, flips, sums, each_lane)


def sums_by_tables(bits: ndarray, weights: ndarray, flips: ndarray, sums: ndarray) -> None:
    """Write the sums over one pool, in whose every hypothesis the bits `flips [columns]` are inverted."""
    wide = (len(weights) + 7) // 16 * 16  # these go sixteen to a vector, and leave eight at most
    for first in range(0, wide, _MOST_PROBLEMS):
        some = slice(first, min(first + _MOST_PROBLEMS, wide))
        _sum_in_lanes(bits, weights[some], flips, sums[some], 16)
    if wide < len(weights):
        _sum_in_lanes(bits, weights[wide:], flips, sums[wide:], 8)

"""Pool sums by byte shuffles: one instruction looks up four points' weights for 32 hypotheses.

For each four points a table holds the 16 subset sums, less the smallest, so below 4 * MAX_WEIGHT < 2**21:
three limbs of 7 bits. The two lookups of a column then add within a byte, 256 columns of them within 16
bits, and the limbs of those within 32.
"""

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from .. import simd
from ..threads import inline, jit, spread
from .reference import BLOCK, packed_shape

_COLUMNS = 128  # a tile's tables take 12 KB of L1
_BLOCKS = 32  # and its bits 128 KB of L2
_TABLE = 96  # bytes a column: 2 nibbles x 3 limbs x 16 entries
_SUBSETS = -(np.arange(16, dtype=np.int32) >> np.arange(4, dtype=np.int32)[:, None] & 1)


@jit
def _tabulate(weights: ndarray, subsets: ndarray, tables: ndarray, floors: ndarray, start: int, stop: int) -> None:
    points = weights.shape[1]
    for problem in range(start, stop):
        floor = 0
        for nibble in range(tables.shape[1] * 2):
            sums, smallest = simd.splat(np.int32(0), 16), 0
            for bit in range(4):
                point = 4 * nibble + bit
                weight = weights[problem, point] if point < points else np.int32(0)
                sums = simd.add(sums, simd.both(simd.load(subsets, 16 * bit, 16), weight))
                smallest += min(weight, 0)
            sums = simd.subtract(sums, smallest)
            floor += smallest
            at = (problem * tables.shape[1] * 2 + nibble) * 48
            for limb in range(3):
                digits = simd.both(simd.shift_right(sums, 7 * limb), 127)
                simd.store(tables, at + 16 * limb, simd.convert(digits, np.uint8))
        floors[problem] = floor


@inline
def _accumulate(pairs: object, odd: object, tables: ndarray, at: int, low: object, high: object) -> tuple:
    """Add a limb of one column. `pairs` wraps, and holds even + 256 * odd hypotheses."""
    first, second = simd.load(tables, at, 16), simd.load(tables, at + 48, 16)
    found = simd.reinterpret(simd.add(simd.lookup(first, low), simd.lookup(second, high)), np.uint16)
    return simd.add(pairs, found), simd.add(odd, simd.shift_right(found, 8))


@inline
def _widen(pairs: object, odd: object, shift: int) -> object:
    even = simd.subtract(pairs, simd.shift_left(odd, 8))
    return simd.shift_left(simd.convert(simd.interleave(even, odd), np.uint32), shift)


@jit
def _add_block(bits: ndarray, source: int, tables: ndarray, table: int, columns: int, sums: ndarray, at: int) -> None:
    pairs0 = pairs1 = pairs2 = odd0 = odd1 = odd2 = simd.splat(np.uint16(0), 16)
    for column in range(columns):
        byte = simd.load(bits, source + BLOCK * column, 32)
        low, high = simd.both(byte, 15), simd.shift_right(byte, 4)
        entry = table + _TABLE * column
        pairs0, odd0 = _accumulate(pairs0, odd0, tables, entry, low, high)
        pairs1, odd1 = _accumulate(pairs1, odd1, tables, entry + 16, low, high)
        pairs2, odd2 = _accumulate(pairs2, odd2, tables, entry + 32, low, high)
    total = simd.add(simd.add(_widen(pairs0, odd0, 0), _widen(pairs1, odd1, 7)), _widen(pairs2, odd2, 14))
    simd.add_to(sums, at, simd.convert(total, np.int64))


@jit
def _sums(bits: ndarray, tables: ndarray, floors: ndarray, sums: ndarray, start: int, stop: int) -> None:
    pools, blocks, columns, _ = bits.shape
    sharing = len(sums) // pools
    flat = bits.reshape(-1)
    # Blocks lie a power of two apart and would evict each other, so a shared tile is copied first.
    tile = np.empty(_BLOCKS * _COLUMNS * BLOCK if sharing > 1 else 0, np.uint8)
    while start < stop:
        pool, first = divmod(start, blocks)
        count = min(_BLOCKS if sharing > 1 else 1, blocks - first, stop - start)
        for problem in range(pool * sharing, (pool + 1) * sharing):
            sums[problem, first * BLOCK : (first + count) * BLOCK] = floors[problem]
        for column in range(0, columns, _COLUMNS):
            width = min(_COLUMNS, columns - column)
            source = (start * columns + column) * BLOCK
            if sharing == 1:
                table = (pool * columns + column) * _TABLE
                _add_block(flat, source, tables, table, width, sums, start * BLOCK)
                continue
            for block in range(count):
                for offset in range(0, width * BLOCK, BLOCK):
                    byte = simd.load(flat, source + block * columns * BLOCK + offset, 32)
                    simd.store(tile, block * _COLUMNS * BLOCK + offset, byte)
            for problem in range(sharing):
                table = (problem * columns + column) * _TABLE
                for block in range(count):
                    at = (problem * blocks + first + block) * BLOCK
                    _add_block(tile, block * _COLUMNS * BLOCK, tables, table, width, sums, at)
        start += count


def pool_sums(bits: Tensor, weights: Tensor) -> Tensor:
    pools, blocks, columns, _ = bits.shape
    problems = weights.shape[0]
    tables = np.empty((problems, columns, _TABLE), np.uint8)
    floors = np.empty(problems, np.int64)
    sums = np.empty((problems, blocks * BLOCK), np.int64)
    spread(_tabulate, problems, 40 * problems * columns, weights.numpy(), _SUBSETS, tables, floors)
    spread(_sums, pools * blocks, 5 * problems * blocks * columns, bits.numpy(), tables, floors, sums)
    return torch.from_numpy(sums)


@jit
def _pack(labels: ndarray, bits: ndarray, start: int, stop: int) -> None:
    hypotheses, points = labels.shape
    for row in range(start * BLOCK, min(stop * BLOCK, hypotheses)):
        lane = bits[row // BLOCK, :, row % BLOCK]
        words = labels[row, : points // 8 * 8].view(np.uint64)
        for column in range(len(words)):  # the product gathers each byte's low bit in the top byte
            lane[column] = (words[column] * np.uint64(0x0102040810204080)) >> np.uint64(56)
        for point in range(points // 8 * 8, points):
            lane[point // 8] |= labels[row, point] << (point % 8)


def pack(labels: Tensor) -> Tensor:
    bits = np.zeros(packed_shape(*labels.shape), np.uint8)
    spread(_pack, len(bits), labels.numel() / 2, labels.numpy(), bits)
    return torch.from_numpy(bits)


@jit
def _unpack(bits: ndarray, index: ndarray, words: ndarray, start: int, stop: int) -> None:
    for row in range(start, stop):
        lane = bits[row % len(bits), index[row] // BLOCK, :, index[row] % BLOCK]
        labels = words[row]
        whole = labels[: len(labels) // 8 * 8].view(np.uint64)
        for column in range(len(whole)):  # copy the byte eight times, keep bit j of copy j, carry it up
            spaced = (np.uint64(lane[column]) * np.uint64(0x0101010101010101)) & np.uint64(0x8040201008040201)
            carried = (spaced + np.uint64(0x7F7F7F7F7F7F7F7F)) >> np.uint64(7)
            whole[column] = carried & np.uint64(0x0101010101010101)
        for point in range(8 * len(whole), len(labels)):
            labels[point] = lane[point // 8] >> (point % 8) & 1


def unpack(bits: Tensor, index: Tensor, points: int) -> Tensor:
    labels = np.empty((index.shape[0], points), np.uint8)
    spread(_unpack, len(labels), labels.size / 2, bits.numpy(), index.numpy(), labels)
    return torch.from_numpy(labels)

"""Sums over a packed pool, where a nibble is four points and its table holds their 16 subset sums."""

from collections.abc import Iterator

import numpy as np
from numpy import ndarray

from ... import simd
from ...compiler import jit
from ...threads import spread
from ..sums.reference import BLOCK
from .cpu_bounds import COLUMNS, STRIP, TABLES, Tables, add_chunk, round_chunk
from .reference import TooManyTies

_SUBSETS = (np.arange(16) >> np.arange(4)[:, None] & 1).astype(np.float32)  # [bit, nibble]
_MASKS = -(np.arange(256, dtype=np.int32)[:, None] >> np.arange(8, dtype=np.int32) & 1)  # [byte, bit]
_FLUSH = 4096  # columns, each of which adds one weight to an int32 lane
_CROWD = 24  # one sum by itself costs about as much as this many of a full scan's


class SignedSums:
    def __init__(self, bits: ndarray, count: int, weights: ndarray) -> None:
        padding = 8 * bits.shape[1] - weights.shape[1]
        self._bits = bits
        self._count = count
        self._weights = np.pad(weights, ((0, 0), (0, padding))) if padding else weights

    def lower_bounds(self) -> Iterator[ndarray]:
        """Yield a float32 lower bound `[B, H]` on every sum."""
        problems = len(self._weights)
        tables = Tables.empty(self._bits.shape[1], problems)
        spread(_tabulate, len(tables.units), 4 * self._weights.size, self._weights, _SUBSETS, tables)
        strips = -(-self._count // STRIP)
        bounds = np.empty((problems, strips * STRIP), np.float32)
        cycles = (problems + 1) * self._bits.size / 20
        spread(_bound, strips, cycles, self._bits, tables, bounds)
        yield bounds[:, : self._count]

    def one_each(self, hypotheses: ndarray) -> ndarray:
        """Return the sum of one hypothesis `[B]` for each problem."""
        return self.exact(np.arange(len(hypotheses)), hypotheses)

    def exact(self, problems: ndarray, hypotheses: ndarray) -> ndarray:
        """Return the int64 sums of these pairs."""
        if len(problems) > len(self._weights) * (BLOCK + self._count // _CROWD):
            raise TooManyTies
        sums = np.empty(len(problems), np.int64)
        cycles = 8 * len(sums) * self._bits.shape[1]
        order = hypotheses.argsort()  # pairs that share a block then find it in the cache
        spread(
            _exact, len(sums), cycles, self._bits, self._weights, _MASKS, problems, hypotheses, order, sums
        )
        return sums


@jit
def _tabulate(weights: ndarray, subsets: ndarray, tables: Tables, start: int, stop: int) -> None:
    """Write some chunks' tables. Four weights add up to less than 2**21, which float32 holds exactly."""
    rises = np.empty((TABLES, 16), np.float32)
    spans = np.empty(COLUMNS, np.float64)
    for chunk in range(start, stop):
        for problem in range(len(weights)):
            floor = 0
            for column in range(min(COLUMNS, weights.shape[1] // 8 - chunk * COLUMNS)):
                span = 0
                for table in range(2 * column, 2 * column + 2):
                    sums = simd.splat(np.float32(0), 16)
                    smallest = 0
                    for bit in range(4):
                        weight = weights[problem, np.uint64(4 * (chunk * TABLES + table) + bit)]
                        sums = simd.add(sums, simd.multiply(simd.load(subsets, 16 * bit, 16), weight))
                        smallest += min(weight, 0)
                        span += abs(weight)
                    simd.store(rises, 16 * table, simd.subtract(sums, smallest))
                    floor += smallest
                spans[column] = span
            round_chunk(rises, spans, np.float64(floor), tables, chunk, problem)


@jit
def _bound(bits: ndarray, tables: Tables, bounds: ndarray, start: int, stop: int) -> None:
    size = bits.shape[1] * BLOCK
    last = (len(bits) - 1) * size  # it stands in for the blocks that the last strip lacks
    running = simd.aligned(len(bounds) * STRIP, np.empty(0, np.uint16))
    for strip in range(start, stop):
        first = 4 * strip * size
        second = min(first + size, last)
        third = min(second + size, last)
        fourth = min(third + size, last)
        for chunk in range(len(tables.units)):
            at = chunk * COLUMNS * BLOCK
            blocks = first + at, second + at, third + at, fourth + at
            add_chunk(bits, blocks, tables, chunk, running, bounds, strip)


@jit
def _exact(
    bits: ndarray,
    weights: ndarray,
    masks: ndarray,
    problems: ndarray,
    hypotheses: ndarray,
    order: ndarray,
    sums: ndarray,
    start: int,
    stop: int,
) -> None:
    columns = bits.shape[1]
    lanes = np.empty(8, np.int32)
    for position in range(start, stop):
        pair = order[position]
        block = hypotheses[pair] // BLOCK
        lane = hypotheses[pair] % BLOCK
        row = problems[pair] * weights.shape[1]
        sums[pair] = 0
        for first in range(0, columns, _FLUSH):
            total = simd.splat(np.int32(0), 8)
            for column in range(first, min(first + _FLUSH, columns)):
                simd.prefetch(bits, (block * columns + column) * BLOCK + 2048)
                mask = simd.load(masks, 8 * np.int64(bits[block, np.uint64(column), lane]), 8)
                total = simd.add(total, simd.bit_and(mask, simd.load(weights, row + 8 * column, 8)))
            simd.store(lanes, 0, total)
            for bit in range(8):
                sums[pair] += lanes[bit]

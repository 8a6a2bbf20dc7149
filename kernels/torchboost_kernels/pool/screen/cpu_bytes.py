"""Sums over rows of labels, where a nibble is one point's label and its table holds that point's losses."""

from collections.abc import Iterator

import numpy as np
from numpy import ndarray

from ... import simd
from ...compiler import jit
from ...threads import spread
from ..sums.cpu_shuffles import TABLE, add_block, store_limbs
from ..sums.reference import BLOCK
from .cpu_bounds import COLUMNS, STRIP, TABLES, Tables, add_chunk, keep_remainders, round_chunk
from .cpu_layout import SCRATCH, TILE, lay_out, point_of
from .reference import MAX_CLASSES, QUARTERS

_STAGE = 8 * COLUMNS  # of a strip are laid out at a time: 256 KB, which stay in L2


class CostSums:
    def __init__(self, rows: ndarray, weights: ndarray, labels: ndarray, costs: ndarray) -> None:
        problems, classes, _ = costs.shape
        self._rows = rows
        padding = -len(labels) % TILE
        self._weights = np.pad(weights, ((0, 0), (0, padding))) if padding else weights
        self._labels = np.pad(labels, (0, padding)) if padding else labels
        self._columns = len(self._labels) // 2
        self._costs = np.empty((problems, classes, MAX_CLASSES))  # [B, true, predicted]
        self._costs[...] = costs[:, 0, :, None]  # so that the spare entries widen no table
        self._costs[..., :classes] = costs.swapaxes(1, 2)

    def lower_bounds(self) -> Iterator[ndarray]:
        """Yield a float32 lower bound `[B, H]` on every sum, and then one with what that rounded off."""
        coarse = self._scan(of_remainders=False)
        yield coarse
        yield coarse + self._scan(of_remainders=True).clip(min=0)

    def _scan(self, *, of_remainders: bool) -> ndarray:
        count = len(self._rows)
        problems = len(self._weights)
        min_cost = self._costs.min(2)
        excesses = (self._costs - min_cost[..., None]).astype(np.float32)
        tables = Tables.empty(self._columns, problems)
        arguments = self._weights, self._labels, min_cost, excesses, excesses.max(2), of_remainders, tables
        spread(_tabulate, len(tables.units), 10 * self._weights.size, *arguments)
        strips = -(-count // STRIP)
        bounds = np.empty((problems, strips * STRIP), np.float32)
        blocks = np.minimum(np.arange(strips * STRIP), count - 1).reshape(-1, BLOCK)
        cycles = (problems + 4) * self._rows.size / 32
        spread(_bound, strips, cycles, self._rows, blocks, tables, bounds)
        return bounds[:, :count]

    def one_each(self, hypotheses: ndarray) -> ndarray:
        """Return the sum of one hypothesis `[B]` for each problem. So few would not repay the tables of `exact`."""
        sums = np.empty(len(hypotheses), np.int64)
        arguments = self._rows, self._weights, self._labels, QUARTERS * self._costs, hypotheses, sums
        spread(_one_each, len(sums), 3 * self._weights.size, *arguments)
        return sums / QUARTERS

    def exact(self, problems: ndarray, hypotheses: ndarray) -> ndarray:
        """Return the float64 sums of these pairs, which are in order of problem."""
        counts = np.bincount(problems)
        sizes = -(-counts // BLOCK)  # each problem's hypotheses fill blocks of their own, padded with row 0
        padding = BLOCK * sizes - counts
        positions = np.arange(len(problems)) + (padding.cumsum() - padding)[problems]
        owners = np.repeat(np.arange(len(sizes)), sizes)
        blocks = np.zeros((len(owners), BLOCK), np.int64)
        blocks.flat[positions] = hypotheses
        sums = np.zeros_like(blocks)
        arguments = self._rows, self._weights, self._labels, QUARTERS * self._costs, owners, blocks, sums
        spread(_exact, len(blocks), blocks.size * self._columns, *arguments)
        return sums.flat[positions] / QUARTERS


@jit
def _tabulate(
    weights: ndarray,
    labels: ndarray,
    min_cost: ndarray,
    excesses: ndarray,
    max_excess: ndarray,
    of_remainders: bool,
    tables: Tables,
    start: int,
    stop: int,
) -> None:
    """Write some chunks' tables. A cost is the `min_cost` of its true label plus an excess."""
    rises = np.empty((TABLES, 16), np.float32)
    spans = np.empty(COLUMNS, np.float64)
    for chunk in range(start, stop):
        for problem in range(len(weights)):
            floor = -TABLES / QUARTERS  # more than rounding the terms can take off
            own = problem * min_cost.shape[1]
            for column in range(min(COLUMNS, len(labels) // 2 - chunk * COLUMNS)):
                span = least = 0.0
                for half in range(2):
                    point = chunk * TABLES + point_of(column, half)
                    weight = simd.item(weights, problem * len(labels) + point)
                    truth = own + simd.item(labels, point)
                    excess = simd.load(excesses, 16 * truth, 16)
                    simd.store(rises, 16 * (2 * column + half), simd.multiply(excess, weight))
                    span += weight * np.float64(simd.item(max_excess, truth))
                    least += weight * simd.item(min_cost, truth)
                spans[column] = span
                floor += least
            round_chunk(rises, spans, floor, tables, chunk, problem)
            if of_remainders:
                keep_remainders(rises, spans, tables, chunk, problem)
                round_chunk(rises, spans, np.float64(0), tables, chunk, problem)


@jit
def _bound(rows: ndarray, blocks: ndarray, tables: Tables, bounds: ndarray, start: int, stop: int) -> None:
    columns = 4 * len(tables.scales)
    size = _STAGE * BLOCK
    bits = simd.aligned(4 * size, rows)
    scratch = simd.aligned(SCRATCH, rows)
    running = simd.aligned(len(bounds) * STRIP, np.empty(0, np.uint16))
    for strip in range(start, stop):
        for left in range(0, columns, _STAGE):
            right = min(left + _STAGE, columns)
            for block in range(4):
                lay_out(rows, blocks[4 * strip + block], left, right, scratch, bits[block * size :])
            for column in range(left, right, COLUMNS):
                at = (column - left) * BLOCK
                offsets = at, at + size, at + 2 * size, at + 3 * size
                add_chunk(bits, offsets, tables, column // COLUMNS, running, bounds, strip)


@jit
def _one_each(
    rows: ndarray,
    weights: ndarray,
    labels: ndarray,
    quarter_costs: ndarray,
    hypotheses: ndarray,
    sums: ndarray,
    start: int,
    stop: int,
) -> None:
    for problem in range(start, stop):
        row = rows[hypotheses[problem]]
        total = 0
        for point in range(len(row)):
            total += np.int32(
                quarter_costs[problem, labels[point], row[point]] * weights[problem, point] + 0.5
            )
        sums[problem] = total


@jit
def _exact(
    rows: ndarray,
    weights: ndarray,
    labels: ndarray,
    quarter_costs: ndarray,
    owners: ndarray,
    blocks: ndarray,
    sums: ndarray,
    start: int,
    stop: int,
) -> None:
    """Add up some blocks exactly. A term is below 2**21 quarters, as the limbs of `pool.sums.cpu_shuffles` need."""
    columns = len(labels) // 2
    tables = simd.aligned(COLUMNS * TABLE, rows)
    bits = simd.aligned(COLUMNS * BLOCK, rows)
    scratch = simd.aligned(SCRATCH, rows)
    first = start
    while first < stop:
        problem = owners[first]
        last = first + 1
        while last < stop and owners[last] == problem:
            last += 1
        for left in range(0, columns, COLUMNS):
            right = min(left + COLUMNS, columns)
            for column in range(left, right):
                for half in range(2):
                    point = point_of(column, half)
                    truth = problem * quarter_costs.shape[1] + simd.item(labels, point)
                    weight = simd.item(weights, problem * len(labels) + point)
                    terms = simd.multiply(simd.load(quarter_costs, 16 * truth, 16), weight)
                    store_limbs(tables, 2 * (column - left) + half, simd.to_integers(simd.add(terms, 0.5)))
            for block in range(first, last):
                lay_out(rows, blocks[block], left, right, scratch, bits)
                add_block(bits, np.int64(0), tables, np.int64(0), right - left, sums, block * BLOCK)
        first = last

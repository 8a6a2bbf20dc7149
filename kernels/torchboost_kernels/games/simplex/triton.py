"""One game a program, with its tableau in registers. Larger games take the reference, on the device."""

import triton
import triton.language as tl
from torch import Tensor

from ...dispatch import Unsuited
from . import reference

_OPTIMAL = tl.constexpr(reference.OPTIMAL)
_PIVOTS = tl.constexpr(reference.PIVOTS)
_MAX_ENTRIES = 4096


@triton.jit
def _simplex(
    games, rows, columns, results, count, m, n, smallest_pivot, slack, M: tl.constexpr, N: tl.constexpr
):
    game = tl.program_id(0).to(tl.int64)
    i = tl.arange(0, M)
    j = tl.arange(0, N)
    inside = (i < m)[:, None] & (j < n)[None, :]
    source = games + game * m * n + i[:, None] * n + j[None, :]
    entries = tl.load(source, inside, 0)
    low = tl.min(tl.where(inside, entries, float("inf")))
    half = tl.max(tl.where(inside, entries, -float("inf"))) / 2 - low / 2 + tl.sum(entries * 0)  # or NaN
    divisor = tl.where(half == 0, 1.0, half)
    tableau = tl.where(inside, (entries / 2 - low / 2) / divisor + 1, 0.0)
    values = (j < n).to(tl.float64)
    prices = -(i < m).to(tl.float64)
    nonbasic = i
    basic = j + M
    pivots = tl.where(half == half, _PIVOTS * (m + n), 0)
    while pivots > 0:
        price, entering = tl.min(prices, 0, return_indices=True)
        enters = i == entering
        step = tl.sum(tl.where(enters[:, None], tableau, 0.0), 0)
        usable = step > smallest_pivot
        inverse = 1 / tl.where(usable, step, 1.0)
        ratio = tl.where(usable, tl.maximum(values, 0.0) * inverse, float("inf"))
        pivot, leaving = tl.max(
            tl.where(usable & (ratio <= tl.min(ratio + slack * inverse)), step, 0.0), 0, return_indices=True
        )
        if (price < _OPTIMAL) & (pivot > 0):
            leaves = j == leaving
            reciprocal = 1 / pivot
            factors = tl.where(enters, 1.0, tl.sum(tl.where(leaves[None, :], tableau, 0.0), 1)) * reciprocal
            amount = tl.sum(tl.where(leaves, ratio, 0.0))
            kept = tl.where(enters[:, None], 0.0, tableau) - factors[:, None] * step[None, :]
            tableau = tl.where(leaves[None, :], factors[:, None], kept)
            values = tl.where(leaves, amount, values - amount * step)
            prices = tl.where(enters, 0.0, prices) - factors * price
            entered = tl.sum(tl.where(enters, nonbasic, 0))
            left = tl.sum(tl.where(leaves, basic, 0))
            nonbasic = tl.where(enters, left, nonbasic)
            basic = tl.where(leaves, entered, basic)
            pivots -= 1
        else:
            pivots = 0
    row = tl.sum(tl.where(basic[None, :] == i[:, None], tl.maximum(values, 0.0)[None, :], 0.0), 1)
    column = tl.sum(tl.where(nonbasic[:, None] == (j + M)[None, :], tl.maximum(prices, 0.0)[:, None], 0.0), 0)
    row = row / tl.sum(row)
    column = column / tl.sum(column)
    unit = tl.where(inside, (tl.load(source, inside, 0) / 2 - low / 2) / divisor, 0.0)
    upper = tl.max(tl.sum(row[:, None] * unit, 0))
    lower = tl.min(tl.where(i < m, tl.sum(unit * column[None, :], 1), float("inf")))
    middle = (upper + lower) / 2 * half
    error = tl.abs(upper - lower) + (half + tl.sum(row) + tl.sum(column)) * 0
    tl.store(rows + game * m + i, row, i < m)
    tl.store(columns + game * n + j, column, j < n)
    tl.store(results + game, low + middle + middle)
    tl.store(results + game + count, 2 * error * half)
    tl.store(results + game + count + count, error)


def simplex(
    games: Tensor, smallest_pivot: float, slack: float
) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor]:
    count, m, n = games.shape
    height = triton.next_power_of_2(m)
    width = triton.next_power_of_2(n)
    if height * width > _MAX_ENTRIES or max(height, width) > 256:
        raise Unsuited
    rows = games.new_empty((count, m))
    columns = games.new_empty((count, n))
    results = games.new_empty((3, count))
    warps = max(1, height * width // 256)
    _simplex[(count,)](
        games,
        rows,
        columns,
        results,
        count,
        m,
        n,
        smallest_pivot,
        slack,
        M=height,
        N=width,
        num_warps=warps,
        enable_fp_fusion=True,
    )
    return results[0], rows, columns, results[1], results[2]

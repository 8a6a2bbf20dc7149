"""Brings rows of labels below 16 into the layout of a packed pool, where a byte is then two points' labels.

It goes by tiles of 32 rows and 32 points. Column c of a tile holds its points c and c + 16.
"""

import numpy as np
from numpy import ndarray

from ... import simd
from ...compiler import inline, jit
from ..sums.reference import BLOCK

TILE = 32  # points
_TILES = 4  # at a time
_AHEAD = 256  # bytes: the processor's own prefetcher does not follow 32 rows at once
SCRATCH = _TILES * 16 * BLOCK


@inline
def point_of(column: int, half: int) -> int:
    """Return the point in a column's low nibble, if `half` is 0, or in its high one."""
    return column // 16 * TILE + half * 16 + column % 16


@inline
def _two_rows(rows: ndarray, upper: int, lower: int) -> object:
    """Return the 16 columns of each of two rows of a tile, which start at these offsets."""
    low = simd.join(simd.load(rows, upper, 16), simd.load(rows, lower, 16))
    high = simd.join(simd.load(rows, upper + 16, 16), simd.load(rows, lower + 16, 16))
    shifted = simd.shift_left(simd.reinterpret(high, np.uint16), 4)  # labels are below 16, so none spills
    return simd.bit_or(low, simd.reinterpret(shifted, np.uint8))


@jit
def lay_out(rows: ndarray, block: ndarray, start: int, stop: int, scratch: ndarray, bits: ndarray) -> None:
    """Write the columns from `start` to `stop`, multiples of 16, of the 32 rows numbered in `block` to `bits`.

    `scratch` holds a few tiles as `[tile, row % 16, row // 16, column]`. Points past the end have label 0.
    """
    points = rows.shape[1]
    for column in range(start, stop, 16 * _TILES):
        left = 2 * column
        tiles = min(_TILES, (stop - column) // 16)
        whole = min(tiles, (points - left) // TILE)
        for pair in range(16):
            upper = block[pair] * points + left
            lower = block[pair + 16] * points + left
            for tile in range(whole):
                simd.prefetch(rows, (lower if tile & 1 else upper) + TILE * tile + _AHEAD)
                both = _two_rows(rows, upper + TILE * tile, lower + TILE * tile)
                simd.store(scratch, 32 * (16 * tile + pair), both)
        if whole < tiles:
            for row in range(BLOCK):
                at = 32 * (16 * whole + row % 16) + row // 16 * 16
                simd.store(scratch, at, simd.splat(np.uint8(0), 16))
                for point in range(left + TILE * whole, points):
                    scratch[at + point % 16] |= rows[block[row], point] << point % TILE // 16 * 4
        for tile in range(tiles):
            simd.transpose_bytes(bits, (column - start + 16 * tile) * BLOCK, scratch, 16 * BLOCK * tile)

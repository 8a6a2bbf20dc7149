"""Pool sums on the int8 tensor cores.

Each weight becomes three signed bytes, and each packed byte eight zeros and ones in registers. A program
multiplies a tile of hypotheses by a tile of limbs over at most 4,096 points, far inside int32, and adds
the shifted products to the int64 sums.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from ..tiles import autotuned
from .reference import BLOCK

_SPAN = tl.constexpr(512)  # columns of eight points for one program
TILES = [
    {"HYPOTHESES": 128, "LIMBS": 16, "COLUMNS": 16, "warps": 4},
    {"HYPOTHESES": 256, "LIMBS": 16, "COLUMNS": 16, "warps": 8},
    {"HYPOTHESES": 128, "LIMBS": 32, "COLUMNS": 16, "warps": 4},
    {"HYPOTHESES": 128, "LIMBS": 64, "COLUMNS": 16, "warps": 8},
]


@triton.jit
def signed_limb(value, limb):
    """Digit `limb` of `value` in base 256, with digits from -128 to 127."""
    return ((((value + 0x808080) >> (8 * limb)) & 255) - 128).to(tl.int8)


@triton.jit
def _split_weights(weights, limbs, points, padded, POINTS: tl.constexpr):
    tiles = tl.cdiv(padded, POINTS)
    problem = (tl.program_id(0) // tiles).to(tl.int64)
    point = (tl.program_id(0) % tiles).to(tl.int64) * POINTS + tl.arange(0, POINTS)
    value = tl.load(weights + problem * points + point, point < points, 0)
    for limb in tl.static_range(3):
        tl.store(limbs + (3 * problem + limb) * padded + point, signed_limb(value, limb), point < padded)


@autotuned(TILES, key=["rows"], output="sums")
@triton.jit
def _pool_sums(
    bits,
    limbs,
    sums,
    hypotheses,
    columns,
    rows,
    HYPOTHESES: tl.constexpr,
    LIMBS: tl.constexpr,
    COLUMNS: tl.constexpr,
):
    """`rows` is three times the number of problems that share a pool."""
    program = tl.program_id(0).to(tl.int64)
    row_tiles = tl.cdiv(rows, LIMBS)
    spans = tl.cdiv(columns, _SPAN)
    tiles = tl.cdiv(hypotheses, HYPOTHESES)
    row = program % row_tiles * LIMBS + tl.arange(0, LIMBS)
    first = (program // row_tiles % spans * _SPAN).to(tl.int32)
    hypothesis = program // (row_tiles * spans) % tiles * HYPOTHESES + tl.arange(0, HYPOTHESES)
    pool = program // (row_tiles * spans * tiles)

    source = bits + (pool * hypotheses + hypothesis // 32 * 32) * columns + hypothesis % 32
    digits = limbs + (pool * rows + row) * columns * 8
    products = tl.zeros((HYPOTHESES, LIMBS), tl.int32)
    for start in range(first, tl.minimum(first + _SPAN, columns), COLUMNS):
        column = start + tl.arange(0, COLUMNS)
        point = start * 8 + tl.arange(0, COLUMNS * 8)
        inside = (hypothesis < hypotheses)[:, None] & (column < columns)[None, :]
        byte = tl.load(source[:, None] + column[None, :].to(tl.int64) * 32, inside, 0).to(tl.int32)
        # One multiplication spreads a nibble over the four bytes of a word.
        words = (tl.join(byte & 15, byte >> 4) * 0x00204081) & 0x01010101
        ones = tl.join(
            tl.join(words.to(tl.int8), (words >> 16).to(tl.int8)),
            tl.join((words >> 8).to(tl.int8), (words >> 24).to(tl.int8)),
        )
        weights = tl.load(
            digits[None, :] + point[:, None], (row < rows)[None, :] & (point < columns * 8)[:, None], 0
        )
        products = tl.dot(tl.reshape(ones, (HYPOTHESES, COLUMNS * 8)), weights, products, out_dtype=tl.int32)
    target = sums + ((pool * rows + row) // 3 * hypotheses)[None, :] + hypothesis[:, None]
    inside = (hypothesis < hypotheses)[:, None] & (row < rows)[None, :]
    tl.atomic_add(target, products.to(tl.int64) << (row % 3 * 8)[None, :], inside, sem="relaxed")


def pool_sums(bits: Tensor, weights: Tensor) -> Tensor:
    pools, blocks, columns, _ = bits.shape
    problems, points = weights.shape
    hypotheses = blocks * BLOCK
    rows = 3 * problems // pools
    limbs = weights.new_empty((problems, 3, 8 * columns), dtype=torch.int8)
    sums = weights.new_zeros((problems, hypotheses), dtype=torch.int64)
    _split_weights[(problems * triton.cdiv(8 * columns, 1024),)](
        weights, limbs, points, 8 * columns, POINTS=1024, enable_fp_fusion=False
    )

    def grid(tile: dict[str, int]) -> tuple[int]:
        tiles = triton.cdiv(hypotheses, tile["HYPOTHESES"]) * triton.cdiv(rows, tile["LIMBS"])
        return (pools * tiles * triton.cdiv(columns, _SPAN.value),)

    _pool_sums[grid](bits, limbs, sums, hypotheses, columns, rows, enable_fp_fusion=False)
    return sums

"""Pool sums on the int8 tensor cores.

Each weight becomes three signed bytes, and each packed byte eight zeros and ones in registers. A program
multiplies a tile of hypotheses by a tile of limbs over at most 4,096 points, far inside int32, and adds
the shifted products to the int64 sums. The tile is fixed by the shape alone, so nothing is tuned at run time.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from ... import gpu
from ...dispatch import Unsuited
from .reference import BLOCK

_SPAN = tl.constexpr(512)  # columns of eight points for one program
_HYPOTHESES = 128
_POINTS = 1024
_MIN_PROBLEMS = 4  # to a pool. With fewer, most of a tile would be padding
_OLDEST_CARD = 80  # before it, Triton has no int8 product


@triton.jit
def signed_limb(value, limb):
    """Return digit `limb` of `value` in base 256, with digits from -128 to 127."""
    return ((((value + 0x808080) >> (8 * limb)) & 255) - 128).to(tl.int8)


@triton.jit
def _prepare(weights, limbs, sums, points, padded, hypotheses, POINTS: tl.constexpr):
    """Split the weights into limbs, and clear the sums."""
    tiles = tl.cdiv(tl.maximum(padded, hypotheses), POINTS)
    problem = (tl.program_id(0) // tiles).to(tl.int64)
    position = (tl.program_id(0) % tiles).to(tl.int64) * POINTS + tl.arange(0, POINTS)
    value = tl.load(weights + problem * points + position, position < points, 0)
    for limb in tl.static_range(3):
        tl.store(
            limbs + (3 * problem + limb) * padded + position, signed_limb(value, limb), position < padded
        )
    tl.store(sums + problem * hypotheses + position, 0, position < hypotheses)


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
    """Add one tile's products to `sums`. `rows` is three times the number of problems that share a pool."""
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
    if bits.device.type == gpu.DEVICE_TYPE:
        is_old = gpu.card_of(bits.device).architecture < _OLDEST_CARD
        if is_old or problems < _MIN_PROBLEMS * pools:
            raise Unsuited
    hypotheses = blocks * BLOCK
    padded = 8 * columns
    limbs = weights.new_empty((problems, 3, padded), dtype=torch.int8)
    sums = weights.new_empty((problems, hypotheses), dtype=torch.int64)
    programs = problems * triton.cdiv(max(padded, hypotheses), _POINTS)
    _prepare[(programs,)](weights, limbs, sums, points, padded, hypotheses, POINTS=_POINTS)

    rows = 3 * problems // pools
    tile_rows = min(64, max(16, triton.next_power_of_2(rows)))
    tiles = triton.cdiv(hypotheses, _HYPOTHESES) * triton.cdiv(rows, tile_rows)
    _pool_sums[(pools * tiles * triton.cdiv(columns, _SPAN.value),)](
        *(bits, limbs, sums, hypotheses, columns, rows),
        HYPOTHESES=_HYPOTHESES,
        LIMBS=tile_rows,
        COLUMNS=16,
        num_warps=8 if tile_rows == 64 else 4,
    )
    return sums

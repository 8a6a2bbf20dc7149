"""Two exact histograms: integer atomics, and a one-hot matrix times int8 limbs on the tensor cores.

The product serves small values in at most 256 cells, and there the autotuner decides between the two.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from ..pool.triton import signed_limb
from ..tiles import autotuned

ATOMIC_TILES = [
    {"PRODUCT": 0, "SPAN": 256, "POINTS": 256, "CHANNELS": 4, "warps": 4},
    {"PRODUCT": 0, "SPAN": 1024, "POINTS": 1024, "CHANNELS": 1, "warps": 4},
    {"PRODUCT": 0, "SPAN": 64, "POINTS": 64, "CHANNELS": 16, "warps": 4},
]
PRODUCT_TILES = [
    {"PRODUCT": 1, "SPAN": 16384, "POINTS": 64, "CHANNELS": 16, "warps": 8},
    {"PRODUCT": 1, "SPAN": 65536, "POINTS": 64, "CHANNELS": 16, "warps": 8},
]


@triton.jit
def _slab(column, values, groups, point, channel, points, channels, width, GROUPED: tl.constexpr):
    """Each point's cell (negative if it is left out) and its values `[POINTS, CHANNELS]`."""
    cell = tl.load(column + point, point < points, 0).to(tl.int32)
    if GROUPED:
        cell += tl.load(groups + point, point < points, -1).to(tl.int32) * width
    inside = (point < points)[:, None] & (channel < channels)[None, :]
    return cell, tl.load(values + channel[None, :] * points + point[:, None], inside, 0)


@triton.jit
def _histogram(
    bins,
    features,
    values,
    groups,
    sums,
    points,
    chosen,
    channels,
    width,
    GROUPED: tl.constexpr,
    PRODUCT: tl.constexpr,
    SPAN: tl.constexpr,
    POINTS: tl.constexpr,
    CHANNELS: tl.constexpr,
):
    # Neighbouring programs share their points, whose values then stay in L2.
    program = tl.program_id(0).to(tl.int64)
    tiles = tl.cdiv(channels, CHANNELS)
    feature = program % chosen
    first = program // (chosen * tiles) * SPAN
    channel = program // chosen % tiles * CHANNELS + tl.arange(0, CHANNELS)
    column = bins + tl.load(features + feature) * points
    if PRODUCT:
        cell = tl.arange(0, 256)
        low = tl.zeros((256, CHANNELS), tl.int32)
        middle = tl.zeros((256, CHANNELS), tl.int32)
        high = tl.zeros((256, CHANNELS), tl.int32)
        for start in range(0, tl.minimum(SPAN, points - first).to(tl.int32), POINTS):
            point = first + start + tl.arange(0, POINTS)
            found, value = _slab(column, values, groups, point, channel, points, channels, width, GROUPED)
            hot = (cell[:, None] == found[None, :]).to(tl.int8)
            low = tl.dot(hot, signed_limb(value, 0), low, out_dtype=tl.int32)
            middle = tl.dot(hot, signed_limb(value, 1), middle, out_dtype=tl.int32)
            high = tl.dot(hot, signed_limb(value, 2), high, out_dtype=tl.int32)
        total = low.to(tl.int64) + (middle.to(tl.int64) << 8) + (high.to(tl.int64) << 16)
    else:
        point = first + tl.arange(0, POINTS)
        cell, value = _slab(column, values, groups, point, channel, points, channels, width, GROUPED)
        total = value.to(tl.int64)
    target = ((cell // width).to(tl.int64) * chosen + feature) * width + cell % width
    # Cells and channels past the ends hold zeros.
    tl.atomic_add(
        sums + target[:, None] * channels + channel[None, :],
        total,
        (cell >= 0)[:, None] & (total != 0),
        sem="relaxed",
    )


_by_atomics = autotuned(ATOMIC_TILES, key=["channels", "GROUPED"], output="sums")(_histogram)
_by_either = autotuned(PRODUCT_TILES + ATOMIC_TILES, key=["channels", "GROUPED"], output="sums")(_histogram)


def histogram(
    bins: Tensor, features: Tensor, values: Tensor, groups: Tensor | None, shape: tuple[int, int], small: bool
) -> Tensor:
    count, width = shape
    channels, points = values.shape
    chosen = features.shape[0]
    sums = values.new_zeros((count, chosen, width, channels), dtype=torch.int64)

    def grid(tile: dict[str, int]) -> tuple[int]:
        return (chosen * triton.cdiv(channels, tile["CHANNELS"]) * triton.cdiv(points, tile["SPAN"]),)

    launch = _by_either if small and count * width <= 256 else _by_atomics
    launch[grid](
        bins,
        features,
        values,
        groups,
        sums,
        points,
        chosen,
        channels,
        width,
        GROUPED=groups is not None,
        enable_fp_fusion=False,
    )
    return sums

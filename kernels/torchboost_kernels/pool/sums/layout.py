"""Reading single bits of a packed pool, and turning it over. `reference.py` describes the layout."""

import torch
from torch import Tensor

from .reference import BLOCK, packed_shape

_WORDS = 2**16  # that are turned at a time, so that they stay in the cache
_SWAPS = (7, 0x00AA00AA00AA00AA), (14, 0x0000CCCC0000CCCC), (28, 0x00000000F0F0F0F0)


def bits_at(bits: Tensor, hypotheses: Tensor, points: Tensor) -> Tensor:
    """Return the uint8 labels of `hypotheses` on `points`, which broadcast against each other."""
    offsets = hypotheses // BLOCK * bits.shape[1] * BLOCK + hypotheses % BLOCK
    return bits.take(offsets + points // 8 * BLOCK) >> (points % 8).byte() & 1


def transposed(bits: Tensor) -> Tensor:
    """Return the packed pool whose hypotheses are the points of this one, and whose points are its hypotheses."""
    blocks, columns, _ = bits.shape
    turned = bits.new_empty(packed_shape(8 * columns, BLOCK * blocks))
    target = turned.view(torch.int64).view(columns // 4, blocks, 4, 4)
    step = max(1, _WORDS // (4 * columns))
    for start in range(0, blocks, step):
        words = bits[start : start + step].clone().view(torch.int64)  # each is 8 hypotheses x 8 points
        for shift, mask in _SWAPS:
            swapped = (words >> shift).bitwise_xor_(words).bitwise_and_(mask)
            words.bitwise_xor_(swapped).bitwise_xor_(swapped << shift)
        target[:, start : start + step] = words.view(-1, columns // 4, 4, 4).permute(1, 0, 3, 2)
    return turned

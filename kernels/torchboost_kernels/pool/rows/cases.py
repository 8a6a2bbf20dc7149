from collections.abc import Iterator

import torch

from ...check import Case, Draw
from ..sums.reference import pack
from . import copy_bits, copy_labels, pick


def cases(draw: Draw, points: int) -> Iterator[Case]:
    points *= 2
    labels = draw.integers(2, 300, points)
    bits = pack(labels)
    sums = draw.weights(2, 320, limit=40).long()  # with ties
    sums[:, 300:] = -50
    yield Case("picking, one pool", pick, (bits[None], sums, 300, points))
    yield Case("picking, a pool each", pick, (torch.stack([bits, bits.flip(0)]), sums, 300, points))

    held = range(1000, 1300)
    ids = torch.tensor([1299, -1, 1000, 1300, 999, 1033, 1033])
    target = draw.integers(256, 2, *bits.shape[1:])
    yield Case("copying bits", copy_bits, (bits, held, ids, target, torch.tensor([0, 1, 63, 3, 4, 32, 31])))
    copies = draw.integers(9, len(ids), points)
    yield Case("copying labels from bits", copy_labels, (bits, held, ids, copies))
    yield Case("copying labels from bytes", copy_labels, (3 * labels, held, ids, copies))

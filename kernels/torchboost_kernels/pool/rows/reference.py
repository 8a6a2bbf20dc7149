"""Copies of hypotheses out of a pool's segments.

A segment holds the hypotheses whose ids are in the range `held`. It is packed as in `pool.sums.reference`, or
else uint8 `[h, N]`. The copies pass over any of `ids [M]` that it does not hold.
"""

from torch import Tensor

from ..sums.reference import BLOCK, unpack


def pick(bits: Tensor, sums: Tensor, count: int, points: int) -> tuple[Tensor, Tensor, Tensor]:
    """Return the least of the first `count` sums as float64 `[B]`, the first hypothesis that has it, and its labels."""
    least, index = sums[:, :count].min(1)
    return least.double(), index, unpack(bits, index, points)


def copy_bits(bits: Tensor, held: range, ids: Tensor, target: Tensor, target_rows: Tensor) -> None:
    """Copy the hypotheses `ids [M]` to the distinct rows `target_rows [M]` of the packed `target`."""
    chosen = (ids >= held.start) & (ids < held.stop)
    rows = ids[chosen] - held.start
    target[target_rows[chosen] // BLOCK, :, target_rows[chosen] % BLOCK] = bits[
        rows // BLOCK, :, rows % BLOCK
    ]


def copy_labels(segment: Tensor, held: range, ids: Tensor, labels: Tensor) -> None:
    """Copy the labels of the hypotheses `ids [M]` to the rows of uint8 `labels [M, N]`."""
    chosen = (ids >= held.start) & (ids < held.stop)
    rows = ids[chosen] - held.start
    labels[chosen] = segment[rows] if segment.ndim == 2 else unpack(segment[None], rows, labels.shape[1])

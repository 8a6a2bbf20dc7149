"""A segment holds the hypotheses whose ids are in the range `held`. It is packed as in `pool.reference`, or
else uint8 `[h, N]`. The copies pass over any of `ids [M]` that it does not hold.
"""

from torch import Tensor

from ..sums.reference import BLOCK, unpack


def pick(bits: Tensor, sums: Tensor, count: int, points: int) -> tuple[Tensor, Tensor, Tensor]:
    """From `pool_sums` of `count` hypotheses: the float64 least `[B]`, the first that has it, and its labels."""
    least, index = sums[:, :count].min(1)
    return least.double(), index, unpack(bits, index, points)


def copy_bits(bits: Tensor, held: range, ids: Tensor, target: Tensor, places: Tensor) -> None:
    """Make `ids` the hypotheses `places [M]`, which are distinct, of the packed `target`."""
    chosen = (ids >= held.start) & (ids < held.stop)
    rows = ids[chosen] - held.start
    target[places[chosen] // BLOCK, :, places[chosen] % BLOCK] = bits[rows // BLOCK, :, rows % BLOCK]


def copy_labels(segment: Tensor, held: range, ids: Tensor, labels: Tensor) -> None:
    """Write the rows of uint8 `labels [M, N]`."""
    chosen = (ids >= held.start) & (ids < held.stop)
    rows = ids[chosen] - held.start
    labels[chosen] = segment[rows] if segment.ndim == 2 else unpack(segment[None], rows, labels.shape[1])

from torch import Tensor

from ...dispatch import Unsuited
from ...gpu.source import Source

_MAX_CELLS = 4096  # in shared memory, at 12 bytes each
SOURCE = Source(__file__)


def cost_sums(rows: Tensor, weights: Tensor, labels: Tensor, costs: Tensor) -> Tensor:
    pools, count, points = rows.shape
    problems, classes, _ = costs.shape
    cells = classes**2
    copies = min(32, _MAX_CELLS // cells)
    if not copies:
        raise Unsuited
    sums = costs.new_empty((problems, count))
    SOURCE.launch(
        "cost_sums",
        problems * count,
        *(rows, weights, labels, costs.contiguous(), sums),
        *(pools, count, points, problems, classes, copies),
        shared_bytes=(8 + 4 * copies) * cells,
    )
    return sums

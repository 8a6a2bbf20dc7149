from torch import Tensor

from ...dispatch import Unsuited
from ...gpu.source import WARP, Source, tiles
from . import reference
from .reference import Points

_SPAN = 4096  # weights, whose sum fits an int32
_MAX_CELLS = 4096  # of the confusion matrix, in shared memory
_MAX_CELLS_IN_A_THREAD = 8192  # with dice each point is a cell, and then the reference is quicker
_NAMES = "RATE GAP LEVEL TOP UNIT LOG_UNIT DIAMETER ROUND COLUMNS MAX_RATE PEAK"
SOURCE = Source(__file__, SPAN=_SPAN, **{name: getattr(reference, name) for name in _NAMES.split()})


def weigh(points: Points) -> None:
    problems, size = points.totals.shape
    SOURCE.launch(
        "weigh",
        problems * tiles(size, _SPAN),
        *(points.totals, points.labels, points.state, points.weights, points.mass),
        *(points.totals.itemsize, size),
    )


def charge(points: Points, predictions: Tensor) -> None:
    problems, size = points.totals.shape
    cells = points.confusion.shape[1]
    copies = min(32, _MAX_CELLS // cells)
    SOURCE.launch(
        "charge",
        problems * tiles(size, _SPAN),
        *(points.totals, points.labels, predictions, points.costs, points.weights, points.mass),
        *(points.average, points.state, points.confusion, points.top),
        *(points.totals.itemsize, size, points.costs.shape[1], copies),
        shared_bytes=4 * cells * copies,
    )


def adapt(points: Points) -> Tensor:
    problems, cells = points.confusion.shape
    if cells > _MAX_CELLS_IN_A_THREAD:
        raise Unsuited
    levels = points.state.new_empty(problems)
    tensors = points.state, points.mass, points.confusion, points.costs, points.top, levels
    SOURCE.launch("adapt", tiles(problems, WARP), *tensors, problems, cells, threads=WARP)
    return levels

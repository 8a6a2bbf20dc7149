"""A screen finds a segment's best hypotheses from cheap bounds on the others' sums. It runs on the CPU only."""

from torch import Tensor

from torchboost_kernels.pool import screen

from ..scans import Screened
from .segments import Segment

# A screen takes seconds to compile and has tables to build, which a smaller segment does not repay.
_MIN_BYTES = 2**22
_MIN_PACKED = 4096  # hypotheses
_MIN_ROWS = 128  # for each problem up to four: a scan serves several problems almost as fast as one


def screened(segment: Segment, weights: Tensor, labels: Tensor, costs: Tensor, reach: int) -> Screened | None:
    """Return the hypotheses within `reach` of the segment's least sum, or None if a scan is the better way."""
    if not _gains(segment, len(costs), costs.shape[-1]):
        return None
    if segment.packed:
        try:
            least, problems, indices = screen.near_least_signed(segment.load(), segment.count, weights, reach)
        except screen.TooManyTies:
            return None
    else:
        least, problems, indices = screen.near_least_cost(segment.load(), weights, labels, costs, reach)
    return Screened(least, problems, segment.first + indices if segment.first else indices)


def _gains(segment: Segment, problems: int, classes: int) -> bool:
    if not segment.load().is_cpu or segment.nbytes < _MIN_BYTES:
        return False
    if segment.packed:
        return classes == 2 and segment.count >= _MIN_PACKED
    return classes <= screen.MAX_CLASSES and segment.count >= _MIN_ROWS * min(problems, 4)

from collections.abc import Iterator

from ...check import Case, Draw
from ..sums.reference import pack
from . import near_least_cost, near_least_signed

_REACH = 2**22


def cases(draw: Draw, points: int) -> Iterator[Case]:
    bits = pack(draw.integers(2, 30, points))  # too few to be a crowd
    yield Case("screen, 2 labels", near_least_signed, (bits, 30, draw.weights(3, points), _REACH))
    rows = draw.integers(11, 37, points)
    arguments = rows, draw.weights(2, points).abs(), draw.integers(11, points), draw.costs(2, 11), _REACH
    yield Case("screen, 11 labels", near_least_cost, arguments)

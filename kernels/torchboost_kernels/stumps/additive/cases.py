from collections.abc import Iterator

from ...check import Case, Draw
from . import bin_totals, look_up


def cases(draw: Draw, points: int) -> Iterator[Case]:
    bins = draw.integers(13, 5, points)
    yield Case("additive look-up", look_up, (bins, draw.uniform(5, 13)))
    yield Case("additive bin totals", bin_totals, (bins, draw.uniform(points), 13), 1e-12)

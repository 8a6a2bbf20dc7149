from collections.abc import Iterator

from ..check import Case, Draw
from . import nonnegative_minimum


def cases(draw: Draw, points: int) -> Iterator[Case]:
    roots = draw.uniform(41, 60) - 0.3
    start = (draw.uniform(41) - 0.5).clamp(min=0)
    arguments = roots @ roots.T, 4 * draw.uniform(41) - 2, start, 2, 1e-12
    yield Case("non-negative minimum", nonnegative_minimum, arguments, 1e-9)

from collections.abc import Iterator

from ...check import Case, Draw
from . import steepest_simplex


def cases(draw: Draw, points: int) -> Iterator[Case]:
    yield Case("games by the steepest edge", steepest_simplex, (draw.uniform(3, 23, 18),), 1e-10)

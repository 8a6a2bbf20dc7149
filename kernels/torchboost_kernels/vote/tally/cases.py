from collections.abc import Iterator

from ...check import Case, Draw
from . import tally


def cases(draw: Draw, points: int) -> Iterator[Case]:
    for classes in 2, 5:
        labels = draw.integers(classes, 37, points)
        weights = draw.weights(37).double() / 2**10
        yield Case(f"tally, {classes} labels", tally, (labels, weights, classes))

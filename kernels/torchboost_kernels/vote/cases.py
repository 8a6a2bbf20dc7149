from collections.abc import Iterator

from ..check import Case, Draw
from . import label_sums, tally


def cases(draw: Draw, points: int) -> Iterator[Case]:
    for classes in 2, 5:
        labels = draw.integers(classes, 37, points)
        weights = draw.weights(37).double() / 2**10
        values = draw.weights(classes, points).long() << 20
        yield Case(f"tally, {classes} labels", tally, (labels, weights, classes))
        yield Case(f"label sums, {classes} labels", label_sums, (labels, values))

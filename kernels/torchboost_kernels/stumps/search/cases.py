from collections.abc import Iterator

import torch

from ...check import Case, Draw
from ..histogram.reference import histogram
from . import best_stump, stump_labels


def cases(draw: Draw, points: int) -> Iterator[Case]:
    bins = draw.integers(13, 5, points)
    cuts = torch.cartesian_prod(torch.tensor([0, 1, 3, 4]), torch.arange(0, 12, 2), torch.arange(2)).int()
    weights = draw.weights(5, points)
    weights[4] = 0  # so that every stump ties
    signed = histogram(bins, weights, None, (1, 13))
    by_class = histogram(bins, weights.abs(), draw.integers(3, points), (3, 13))
    for classes, sums in (2, signed), (3, by_class):
        yield Case(f"best stump, {classes} labels", best_stump, (sums, cuts, draw.costs(5, classes)))
        yield Case(
            f"stump labels, {classes} labels", stump_labels, (bins, cuts, torch.arange(0, 90, 7), classes)
        )

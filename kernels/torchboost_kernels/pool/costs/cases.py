from collections.abc import Iterator

import torch

from ... import MAX_WEIGHT
from ...check import Case, Draw
from . import cost_sums


def cases(draw: Draw, points: int) -> Iterator[Case]:
    weights = draw.weights(3, points).abs()
    for pools, classes in (1, 3), (3, 11), (1, 64):
        arguments = draw.integers(classes, pools, 5, points), weights, draw.integers(classes, points)
        yield Case(f"cost sums, {classes} labels", cost_sums, (*arguments, draw.costs(3, classes)))
    zeros = torch.zeros(points, dtype=torch.uint8)  # all in one cell, which a GPU then has to carry
    arguments = (zeros + 1)[None, None], torch.full((1, points), MAX_WEIGHT).int(), zeros
    yield Case("cost sums, largest weights", cost_sums, (*arguments, draw.costs(1, 50)))

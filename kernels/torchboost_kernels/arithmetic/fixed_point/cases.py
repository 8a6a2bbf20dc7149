from collections.abc import Iterator

import torch

from ...check import Case, Draw
from . import peak, quantize, row_losses


def cases(draw: Draw, points: int) -> Iterator[Case]:
    values = draw.uniform(3, points).float() - 0.5
    labels = draw.integers(3, points)
    yield Case("peak weights", peak, (values,))
    yield Case("rounded weights", quantize, (values, labels, values.abs().amax(1)))
    arguments = draw.integers(3, 3, points), labels, draw.costs(3, 3) * 2**30, draw.uniform(3, points)
    yield Case("row losses", row_losses, (*arguments, torch.tensor([2, 0, 2])))

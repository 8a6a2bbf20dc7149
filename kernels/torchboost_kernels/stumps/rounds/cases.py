from collections.abc import Iterator

import torch

from ...check import Case, Draw
from ...hedge.points import Points
from . import stump_rounds


def cases(draw: Draw, points: int) -> Iterator[Case]:
    cuts = torch.cartesian_prod(torch.arange(5), torch.arange(0, 12, 2), torch.arange(2)).int()
    start = Points.uniform(draw.integers(2, points), draw.costs(3, 2), True, [8.5] * 3)
    yield Case("whole stump rounds", stump_rounds, (start, draw.integers(13, 5, points), cuts, 13, 6))

from collections.abc import Iterator

import torch

from ..check import Case, Draw
from . import forest_sums


def cases(draw: Draw, points: int) -> Iterator[Case]:
    bins = draw.integers(13, 5, points)
    splits = torch.stack([draw.integers(high, 2, 3, 7, dtype=torch.int32) for high in (5, 12, 2)], -1)
    for outputs in 1, 5:
        yield Case(
            f"forest, {outputs} output(s)", forest_sums, (bins, splits, draw.uniform(2, 3, 8, outputs))
        )

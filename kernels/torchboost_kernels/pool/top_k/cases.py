from collections.abc import Iterator

import torch

from ...check import Case, Draw
from . import merge_top_k


def cases(draw: Draw, points: int) -> Iterator[Case]:
    sums = draw.weights(3, points, limit=100).long()  # with ties
    for name, values, groups in ("integers", sums, 64), ("floats", sums.double() / 7, 1):
        least = torch.stack([torch.full((groups,), start) for start in (torch.inf, -99.0, -200.0)]).double()
        ids = draw.integers(77, 3, groups, dtype=torch.int64)
        yield Case(f"best of each group, among {name}", merge_top_k, (values, 77, least, ids))

from collections.abc import Iterator

import torch

from ...check import Case, Draw
from . import joint_histograms


def cases(draw: Draw, points: int) -> Iterator[Case]:
    limit = 2**61 // points
    for size, width, channels in (1, 13, 2), (2, 5, 1), (2, 13, 39), (3, 33, 1), (3, 7, 5):
        features = torch.combinations(torch.arange(4), size, with_replacement=True)[:7].contiguous()
        values = draw.integers(limit, points, channels, dtype=torch.int64, low=-limit)
        values[::2] >>= 30
        arguments = draw.integers(width, 4, points), values, features, width
        yield Case(f"joint histograms, {size} feature(s), {channels} channel(s)", joint_histograms, arguments)

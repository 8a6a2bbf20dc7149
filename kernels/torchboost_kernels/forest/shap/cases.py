from collections.abc import Iterator

import torch

from ...check import Case, Draw
from ..predict import NO_SPLIT
from . import shapley_values


def cases(draw: Draw, points: int) -> Iterator[Case]:
    fields = [draw.integers(high, 2, 7, dtype=torch.int32) for high in (3, 5, 2)]
    splits = torch.stack(fields, 2)
    splits[0, 1] = torch.tensor([0, NO_SPLIT, 0])
    levels = [draw.uniform(2, 8)]
    levels[0][0, 2:4] = 0  # below the side that no point takes
    while levels[0].shape[1] > 1:
        levels.insert(0, levels[0][:, 0::2] + levels[0][:, 1::2])
    arguments = draw.integers(6, 3, points), splits, draw.uniform(2, 8, 2), torch.cat(levels, 1)
    yield Case("SHAP values", shapley_values, arguments, 1e-12)

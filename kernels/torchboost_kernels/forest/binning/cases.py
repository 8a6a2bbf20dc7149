from collections.abc import Iterator

import torch

from ...check import Case, Draw
from . import bin_features


def cases(draw: Draw, points: int) -> Iterator[Case]:
    features = draw.uniform(points, 35)
    features[0, :3] = torch.tensor([torch.nan, torch.inf, -torch.inf])
    edges = torch.cat([draw.uniform(35, 254).sort().values, torch.full((35, 1), torch.inf)], 1)
    edges[0, 5:] = torch.inf
    features[-1, 4] = edges[4, 100]
    yield Case("binning", bin_features, (features.float(), edges))
    yield Case("binning, float64 by column", bin_features, (features.T.contiguous().T, edges))

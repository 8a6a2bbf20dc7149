from collections.abc import Iterator

import torch

from ...check import Case, Draw
from . import forest_sums, row_sums, tree_labels


def cases(draw: Draw, points: int) -> Iterator[Case]:
    bins = draw.integers(13, 5, points)
    splits = torch.stack([draw.integers(high, 2, 3, 7, dtype=torch.int32) for high in (5, 12, 2)], -1)
    for outputs in 1, 5:
        yield Case(
            f"forest, {outputs} output(s)", forest_sums, (bins, splits, draw.uniform(2, 3, 8, outputs))
        )
    for leaves in 2, 8, 512:
        own = torch.stack([draw.integers(high, 3, leaves - 1, dtype=torch.int32) for high in (5, 12, 2)], -1)
        yield Case(f"labels of trees, {leaves} leaves", tree_labels, (bins, own, draw.integers(9, 3, leaves)))
    edges = torch.full((5, 255), torch.inf, dtype=torch.float64)
    edges[:, :12] = draw.uniform(5, 12).sort().values
    features = torch.cat([draw.uniform(3, 5), edges[:, 3:4].T, torch.full((1, 5), torch.nan)])
    shapes = torch.tensor([[3, 3], [0, 1], [7, 2]])
    yield Case("a few rows", row_sums, (features, edges, splits.view(-1, 3), draw.uniform(52, 2), shapes))

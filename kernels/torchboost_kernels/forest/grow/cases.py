from collections.abc import Iterator

import torch
from torch import Tensor

from ...check import Case, Draw
from . import BinLayouts, SplitConstraints, TreeSettings, channels, grow


def cases(draw: Draw, points: int) -> Iterator[Case]:
    bins = draw.integers(13, 11, points)
    bins[1] += 1  # a feature with no missing value
    bins[3] = bins[0]  # so that splits tie
    table = BinLayouts.of(bins, 14)
    features = torch.tensor([[0, 1, 3, 10], [1, 4, 8, 9]])
    for outputs, depth, add_up in (1, 4, None), (3, 2, None), (1, 3, _twice):
        rules = TreeSettings(depth, outputs, penalty=3.0, least=2**28 * points // 6)
        arguments = table, _statistics(draw, 2, points, outputs), features, rules, SplitConstraints(), add_up
        yield Case(f"trees, {outputs} output(s), depth {depth}", grow, arguments)

    signs = torch.tensor([1, -1, 0, -1, 1, 0, 0, 0, -1, 0, 1], dtype=torch.int8)
    for name, outputs, limits in (
        ("signs", 1, SplitConstraints(signs)),
        ("drawn thresholds and signs", 1, SplitConstraints(signs, draw.integers(13, 2, 15, 4))),
        ("drawn thresholds", 2, SplitConstraints(None, draw.integers(13, 2, 15, 4))),
    ):
        rules = TreeSettings(4, outputs, penalty=3.0, least=2**28 * points // 12)
        yield Case(
            f"trees, {name}",
            grow,
            (table, _statistics(draw, 2, points, outputs), features, rules, limits, None),
        )

    # This needs all of a GPU's shared memory, and more than one tile of it.
    few = min(points, 600)
    table = BinLayouts.of(draw.integers(256, 35, few), 256)
    statistics = _statistics(draw, 1, few, 1) >> 11 << 11
    yield Case(
        "trees, 256 bins",
        grow,
        (table, statistics, torch.arange(35)[None], TreeSettings(2, 1, 1.0, 1), SplitConstraints(), None),
    )


def _statistics(draw: Draw, trees: int, points: int, outputs: int) -> Tensor:
    statistics = torch.zeros(trees, points, channels(outputs), dtype=torch.int32)
    statistics[..., : 2 * outputs + 1] = draw.weights(trees, points, 2 * outputs + 1, limit=2**30)
    statistics[..., outputs:].abs_()
    statistics[:, 1::7] = 0
    return statistics


def _twice(sums: Tensor) -> Tensor:
    """Double the sums, as if another rank held the same points."""
    return 2 * sums

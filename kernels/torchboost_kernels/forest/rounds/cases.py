from collections.abc import Iterator

import torch

from ...check import Case, Draw
from ..grow import BinLayouts, TreeSettings, channels
from ..logistic import ONE
from . import Draws, ForestBatch, forest_rounds

_ROUNDS = 3
_DEPTH = 3


def cases(draw: Draw, points: int) -> Iterator[Case]:
    table = BinLayouts.of(draw.integers(13, 9, points), 13)
    for count, outputs, is_drawn in (1, 1, False), (5, 1, False), (3, 3, False), (5, 1, True), (2, 3, True):
        members = ForestBatch(
            labels=draw.integers(max(2, outputs), count, points),
            weights=draw.integers(4, count, points) / 2,
            scores=draw.uniform(outputs, count, points).float(),
            statistics=torch.zeros(count, points, channels(outputs), dtype=torch.int32),
            last_leaves=draw.uniform(count, 2**_DEPTH, outputs).float(),
            last_leaf_ids=draw.integers(2**_DEPTH, count, points, dtype=torch.int16),
        )
        features = draw.uniform(_ROUNDS, count, 9).argsort()[..., :4].sort().values
        thresholds = draw.integers(13, _ROUNDS, count, 2**_DEPTH - 1, 4) if is_drawn else None
        rules = TreeSettings(_DEPTH, outputs, penalty=3.0 * ONE, least=ONE * (1 + points // 20))
        name = f"whole rounds of {count} forest(s), {outputs} output(s){', drawn' if is_drawn else ''}"
        yield Case(name, forest_rounds, (members, table, Draws(features, thresholds), rules, 0.5))

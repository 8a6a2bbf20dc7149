from collections.abc import Iterator

import torch
from torch import Tensor

from ... import nested
from ...check import Case, Draw
from . import Points, adapt, charge, reference, weigh


def cases(draw: Draw, points: int) -> Iterator[Case]:
    for classes, dtype in (2, torch.int16), (2, torch.int32), (3, torch.float64), (70, torch.float64):
        kind = f"{classes} labels in {str(dtype).removeprefix('torch.')}"
        start = _midway(draw, points, classes, dtype)
        yield Case(f"Hedge weights, {kind}", weigh, (start,))
        weighed = nested.mapped(Tensor.clone, start)
        reference.weigh(weighed)
        predictions = draw.integers(classes, 3, points)
        yield Case(f"Hedge update, {kind}", charge, (weighed, predictions))
        charged = nested.mapped(Tensor.clone, weighed)
        reference.charge(charged, predictions)
        yield Case(f"Hedge rate, {kind}", adapt, (charged,))


def _midway(draw: Draw, points: int, classes: int, dtype: torch.dtype) -> Points:
    """Three problems some rounds in. The first still has an infinite rate."""
    labels = draw.integers(classes, points)
    midway = Points.uniform(labels, draw.costs(3, classes), classes == 2, [8.5] * 3)
    midway = midway._replace(
        totals=(20 * draw.uniform(3, points)).to(dtype), average=draw.uniform(3, points).float()
    )
    state = midway.state
    top = reference.tops(midway.totals, labels)
    state[:, reference.TOP : reference.TOP + 2] = top
    state[:, reference.LEVEL] = (top * state[:, reference.UNIT : reference.UNIT + 2]).amax(1)
    state[:, reference.ROUND] = 24
    state[1:, reference.RATE] = 0.7
    state[1:, reference.GAP] = 8.5 / 0.7
    return midway

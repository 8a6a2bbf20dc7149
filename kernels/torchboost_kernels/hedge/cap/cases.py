from collections.abc import Iterator

import torch

from ...check import Case, Draw
from ..points.reference import COLUMNS, MAX_RATE, RATE
from . import cap, count_totals, reference


def cases(draw: Draw, points: int) -> Iterator[Case]:
    labels = draw.integers(2, points)
    totals = draw.integers(20, 5, points, dtype=torch.int16)
    yield Case("counts of mistakes", count_totals, (totals, labels, 32))
    yield Case("counts of many mistakes", count_totals, (totals[:2].int() * 400, labels, 8192))

    state = draw.uniform(5, COLUMNS)
    state[:, RATE] = state.new_tensor([0.7, 0.01, 3, MAX_RATE, 1])
    given_up = points * state.new_tensor([0.2, 0.9, 0.3 / points, 0.5, 0])
    losses = 20 * draw.uniform(5, points)
    yield Case("cap on points", cap, (losses, None, given_up, state, losses.amax(1)))
    counts = reference.count_totals(totals, labels, 32).flatten(1)
    values = (torch.arange(32) * draw.uniform(5, 2, 1)).flatten(1)
    yield Case("cap on counts", cap, (values, counts, given_up, state, (values * (counts > 0)).amax(1)))

from collections.abc import Iterator

import torch

from ...check import Case, Draw
from . import Learners, suffer


def cases(draw: Draw, points: int) -> Iterator[Case]:
    state = draw.uniform(3, 37), draw.uniform(3, 37) / 18, draw.uniform(3), draw.uniform(3)
    learners = Learners(*state, draw.uniform(3, 37), torch.tensor([0, 0.3, 0]).double(), 3 + draw.uniform(3))
    yield Case("experts, one round", suffer, (learners, draw.uniform(3, 37), None), 1e-12)
    yield Case("experts, four rounds", suffer, (learners, draw.uniform(4, 37), draw.uniform(4, 3, 37)), 1e-12)

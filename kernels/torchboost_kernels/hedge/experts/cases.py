from collections.abc import Iterator

import torch

from ...check import Case, Draw
from . import ExpertState, expert_weights, update_experts


def cases(draw: Draw, points: int) -> Iterator[Case]:
    behind = draw.uniform(3, points)
    behind[:, ::7] = 0
    gap = draw.uniform(3) * torch.tensor([1, 1, 0])  # the last learner still follows the leader
    eta = torch.tensor([0, 0.3, 0]).double()
    state = ExpertState(
        behind, draw.uniform(3), gap, behind.new_zeros(()), draw.uniform(3, points), eta, 3 + gap
    )
    shared_prior = state._replace(prior=draw.uniform(points))
    spoilt = draw.uniform(3, points)
    spoilt[2, -1] = torch.nan
    yield Case("experts, one round", update_experts, (state, draw.uniform(3, points), None), 1e-12)
    yield Case(
        "experts, one float32 row", update_experts, (shared_prior, draw.uniform(points).float(), None), 1e-12
    )
    yield Case("experts, a refused round", update_experts, (state, spoilt, None), 1e-12)
    yield Case("experts' weights", expert_weights, (state,), 1e-12)

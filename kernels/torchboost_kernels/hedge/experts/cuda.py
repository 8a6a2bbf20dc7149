from torch import Tensor

from ...dispatch import Unsuited
from ...gpu.source import Source, tiles
from .reference import ExpertState

_SPAN = 4096  # experts of one block, unless that would make more blocks for a learner than the next
_MOST_TILES = 1024

SOURCE = Source(__file__)


def update_experts(state: ExpertState, losses: Tensor, played: Tensor | None) -> None:
    if played is not None:
        raise Unsuited
    behind, regret, gap, refused, prior, eta, diameter = state
    learners, experts = regret.numel(), behind.shape[-1]
    span = max(_SPAN, tiles(experts, _MOST_TILES))
    count = tiles(experts, span)
    sums = behind.new_empty(learners, count, 4)
    strides = experts * (prior.ndim > 1), experts * (losses.numel() > experts)
    shared = (
        behind,
        prior,
        losses,
        sums,
        gap,
        eta,
        diameter,
        refused,
        losses.element_size(),
        experts,
        span,
        *strides,
    )
    SOURCE.launch("sum_experts", learners * count, *shared)
    SOURCE.launch("charge_experts", learners * count, *shared)
    SOURCE.launch("close_round", learners, sums, regret, gap, eta, diameter, refused, count)

"""The distinct levels among a ladder's values."""

from collections.abc import Callable

import torch
from torch import Tensor

SAME = 1e-10  # values this close, as a share of the largest cost, are one level


def rung_numbers(counts: Tensor) -> Tensor:
    """0, 1, ..., as many as the longest ladder has levels."""
    return torch.arange(int(counts.max()), device=counts.device)


def levels_of(values: Tensor, scale: Tensor, numbered: Callable[[Tensor], Tensor] = rung_numbers) -> Tensor:
    """0 and the values, ascending, where each run of nearly equal ones stands as its least.

    A shorter ladder repeats its top.
    """
    ascending = torch.nn.functional.pad(values, (1, 0)).sort(dim=-1, stable=True).values
    steps_up = ascending.detach().diff() > SAME * scale[..., None]
    is_repeat = torch.nn.functional.pad(1 - steps_up.long(), (1, 0))
    counts = 1 + steps_up.sum(-1, keepdim=True)
    firsts = is_repeat.argsort(dim=-1, stable=True)
    return ascending.gather(-1, firsts.gather(-1, torch.minimum(numbered(counts), counts - 1)))

"""The ladder of thresholds: what the best die costs when the truth is known to lie in a set of labels."""

from collections.abc import Iterable
from dataclasses import dataclass

import torch
from torch import Tensor

from ..runtime.inputs import ArrayLike, as_float64, require_integer, require_non_negative
from .costs import as_costs, secured_value
from .solve import solve_game

MAX_LABELS = 20
MAX_VALUES = 2**27
_CHUNK = 2**23  # entries of costs at a time, which bounds the scratch memory
_SAME = 1e-10  # values this close, as a share of the largest cost, are one level


@dataclass(frozen=True)
class Thresholds:
    """`values[..., J]` is V_J, where bit y of J says whether label y is in the set.

    `levels [..., L]` are the distinct values, ascending from 0. In a batch, a shorter ladder is padded by
    repeating its top.
    """

    values: Tensor
    levels: Tensor

    def floor(self, z: ArrayLike) -> Tensor:
        """The level to which a learner of cost `z` can be boosted: the highest that is not above `z`."""
        cost = as_float64(z, "z", self.levels.device)
        require_non_negative(cost, "z", 0)
        reached = self.levels <= cost[..., None] + _SAME * self.levels[..., -1:]
        return torch.where(reached, self.levels, 0).amax(-1)

    def example(self, level: float) -> list[int]:
        """The first set of labels whose value is at this level, for one matrix and its whole ladder."""
        if self.values.ndim != 1 or len(self.values).bit_count() != 1:
            raise ValueError("an example needs the whole ladder of one matrix, not a batch or chosen subsets")
        at_level = (self.values - level).abs() <= _SAME * self.levels[-1]
        if at_level[1:].any():  # the empty set is the last resort
            at_level[0] = False
        if not at_level.any():
            raise ValueError(f"level is {level!r}, which is not one of the ladder's levels")
        mask = int(at_level.byte().argmax())
        return [label for label in range(mask.bit_length()) if mask >> label & 1]


def thresholds(costs: ArrayLike, *, subsets: Iterable[Iterable[int]] | None = None) -> Thresholds:
    """V_J for every set J of labels, and their ladder, for `costs [..., k, k]` with k up to 20.

    With `subsets`, lists of labels, k has no limit and `values` holds one entry for each, in order.

    >>> ladder = thresholds(1 - torch.eye(3))
    >>> ladder.levels
    tensor([0.0000, 0.5000, 0.6667], dtype=torch.float64)
    >>> ladder.floor(0.6)
    tensor(0.5000, dtype=torch.float64)
    """
    matrices = as_costs(costs)
    sets = _every_subset(matrices) if subsets is None else _chosen_subsets(subsets, matrices.shape[-1])
    sets = sets.to(matrices.device)
    values = matrices.new_zeros(*matrices.shape[:-2], len(sets))
    sizes = sets.sum(1)
    for size in sizes[sizes > 0].unique().tolist():
        of_this_size = (sizes == size).nonzero()[:, 0]  # their games have one shape, so they make a batch
        for chunk in of_this_size.split(_sets_at_a_time(matrices)):
            labels = sets[chunk].nonzero()[:, 1].view(-1, size)
            values[..., chunk] = _values_on(matrices, labels)
    return Thresholds(values, _distinct(values, matrices.amax((-2, -1))))


def pair_thresholds(costs: Tensor) -> tuple[Tensor, Tensor]:
    """V_J `[..., pairs]` for every pair of labels, and the pairs `[pairs, 2]`."""
    classes = costs.shape[-1]
    pairs = torch.triu_indices(classes, classes, 1, device=costs.device).T
    values = [_values_on(costs, chunk) for chunk in pairs.split(_sets_at_a_time(costs))]
    return torch.cat(values, -1), pairs


def best_dice(costs: Tensor, lists: Tensor) -> Tensor:
    """The best die `[n, k]` under one matrix of costs, for each list `[n, k]` of possible labels."""
    distinct, position = lists.unique(dim=0, return_inverse=True)
    return solve_game(costs * distinct[:, None]).row[position]


def _sets_at_a_time(costs: Tensor) -> int:
    return max(1, _CHUNK // costs.numel())


def _values_on(costs: Tensor, labels: Tensor) -> Tensor:
    """V_J `[..., S]` for the sets `labels [S, size]`."""
    games = costs[..., labels].transpose(-3, -2)  # [..., set, predicted, true]
    return secured_value(games)


def _every_subset(costs: Tensor) -> Tensor:
    classes = costs.shape[-1]
    advice = "pass subsets= to choose the sets of labels"
    if classes > MAX_LABELS:
        raise ValueError(
            f"costs has {classes} labels, and the whole ladder is limited to {MAX_LABELS}; {advice}"
        )
    count = costs[..., 0, 0].numel() * 2**classes
    if count > MAX_VALUES:
        raise ValueError(
            f"these ladders hold {count:,} values, above the limit of {MAX_VALUES:,}; split the batch, or {advice}"
        )
    masks = torch.arange(2**classes, dtype=torch.int32)[:, None]
    return ((masks >> torch.arange(classes, dtype=torch.int32)) & 1).bool()


def _chosen_subsets(subsets: Iterable[Iterable[int]], classes: int) -> Tensor:
    chosen = list(subsets)
    sets = torch.zeros(len(chosen), classes, dtype=torch.bool)
    for position, labels in enumerate(chosen):
        if not isinstance(labels, Iterable):
            raise ValueError(f"subsets[{position}] is {labels!r}; expected a list of labels, such as [0, 2]")
        listed = labels.tolist() if isinstance(labels, Tensor) else labels
        for given in listed:
            label = require_integer(given, f"a label in subsets[{position}]", 0, classes - 1)
            sets[position, label] = True
    return sets


def _distinct(values: Tensor, scale: Tensor) -> Tensor:
    """The ladder: 0 and the values, ascending, where each run of nearly equal ones stands as its least."""
    ascending = torch.nn.functional.pad(values, (1, 0)).sort(-1).values
    steps_up = ascending.diff() > _SAME * scale[..., None]
    rung = torch.nn.functional.pad(steps_up.cumsum(-1), (1, 0))
    levels = ascending.new_zeros(*values.shape[:-1], int(rung.max()) + 1)
    levels.scatter_reduce_(-1, rung, ascending, "amin", include_self=False)
    return levels.cummax(-1).values  # a shorter ladder ends in zeros, and so repeats its top

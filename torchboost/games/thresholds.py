"""The ladder of thresholds: what the best die costs when the truth is known to lie in a set of labels."""

import math
import operator
from collections.abc import Iterable
from dataclasses import dataclass

import torch
from torch import Tensor

from ..runtime.inputs import ArrayLike, as_float64, require_integer, require_non_negative
from ..runtime.tracing import is_traced
from .costs import as_differentiable_costs
from .gradients import values
from .ladder import SAME, levels_of
from .solve import solve_game

MAX_LABELS = 20
MAX_VALUES = 2**27
_CHUNK = 2**23  # entries of costs at a time, which bounds the scratch memory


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
        cost = _as_cost(z, self.levels)
        reached = self.levels <= cost[..., None] + SAME * self.levels[..., -1:]
        return torch.where(reached, self.levels, 0).amax(-1)

    def example(self, level: float) -> list[int]:
        """The first set of labels whose value is at this level, for one matrix and its whole ladder."""
        if self.values.ndim != 1 or len(self.values).bit_count() != 1:
            raise ValueError("an example needs the whole ladder of one matrix, not a batch or chosen subsets")
        at_level = (self.values - level).abs() <= SAME * self.levels[-1]
        if at_level[1:].any():  # the empty set is the last resort
            at_level[0] = False
        if not at_level.any():
            raise ValueError(f"level is {level!r}, which is not one of the ladder's levels")
        mask = int(at_level.byte().argmax())
        return [label for label in range(mask.bit_length()) if mask >> label & 1]


torch.export.register_dataclass(Thresholds)  # so that `vmap` and `torch.func` can return one


def _as_cost(z: ArrayLike, levels: Tensor) -> Tensor:
    if not is_traced(z, levels):
        cost = as_float64(z, "z", levels.device)
        require_non_negative(cost, "z", 0)
        return cost
    from . import operators

    cost = torch.as_tensor(z, dtype=torch.float64, device=levels.device).detach()
    return cost + operators.zeros_if_non_negative(cost, "z", 0)


def thresholds(costs: ArrayLike, *, subsets: Iterable[Iterable[int]] | None = None) -> Thresholds:
    """V_J for every set J of labels, and their ladder, for `costs [..., k, k]` with k up to 20.

    With `subsets`, lists of labels, k has no limit and `values` holds one entry for each, in order. The values and the
    levels are differentiable, as `game_value` is.

    >>> ladder = thresholds(1 - torch.eye(3))
    >>> ladder.levels
    tensor([0.0000, 0.5000, 0.6667], dtype=torch.float64)
    >>> ladder.floor(0.6)
    tensor(0.5000, dtype=torch.float64)
    """
    matrices = as_differentiable_costs(costs)
    classes = operator.index(matrices.shape[-1])  # so that a compiler does not make it a symbol
    if subsets is None:
        _require_small_ladders(matrices)
        lots, order = _every_subset(classes)
    else:
        lots, order = _by_size(_chosen_subsets(subsets, classes))
    found = [matrices[..., 0, :1] * 0]  # for the empty set
    for labels in lots:  # the games of sets of one size make a batch
        found += [
            _values_on(matrices, chunk)
            for chunk in labels.to(matrices.device).split(_sets_at_a_time(matrices))
        ]
    every_value = torch.cat(found, -1)[..., order.to(matrices.device)]
    scale = matrices.detach().amax((-2, -1))
    if not is_traced(matrices):
        return Thresholds(every_value, levels_of(every_value, scale))
    from . import operators

    return Thresholds(every_value, levels_of(every_value, scale, operators.rung_numbers))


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
    games = costs[..., labels.long()].transpose(-3, -2)  # [..., set, predicted, true]
    return values(games, secured=True)


def _require_small_ladders(costs: Tensor) -> None:
    classes = costs.shape[-1]
    advice = "pass subsets= to choose the sets of labels"
    if classes > MAX_LABELS:
        raise ValueError(
            f"costs has {classes} labels, and the whole ladder is limited to {MAX_LABELS}; {advice}"
        )
    count = costs.numel() // classes**2 * 2**classes
    if count > MAX_VALUES:
        raise ValueError(
            f"these ladders hold {count:,} values, above the limit of {MAX_VALUES:,}; split the batch, or {advice}"
        )


def _every_subset(classes: int) -> tuple[list[Tensor], Tensor]:
    """As `_by_size`, in the order of the bitmasks. No shape here depends on a tensor's values, so it can be traced."""
    masks = torch.arange(2**classes, dtype=torch.int32)[:, None]
    is_absent = 1 - ((masks >> torch.arange(classes, dtype=torch.int32)) & 1).byte()
    by_size = (classes - is_absent.sum(1)).argsort(stable=True)
    _, *lots = by_size.split([math.comb(classes, size) for size in range(classes + 1)])
    labels = [is_absent[lot].argsort(dim=1, stable=True)[:, :size].byte() for size, lot in enumerate(lots, 1)]
    return labels, by_size.argsort()


def _by_size(sets: list[list[int]]) -> tuple[list[Tensor], Tensor]:
    """The labels `[S, size]` of the sets of each size, and each set's place among them all. The empty set's is 0."""
    lots = []
    places = [0] * len(sets)
    count = 0
    for size in sorted({len(labels) for labels in sets} - {0}):
        chosen = [position for position, labels in enumerate(sets) if len(labels) == size]
        lots.append(torch.tensor([sets[position] for position in chosen]))
        for position in chosen:
            count += 1
            places[position] = count
    return lots, torch.tensor(places, dtype=torch.int64)


def _chosen_subsets(subsets: Iterable[Iterable[int]], classes: int) -> list[list[int]]:
    sets = []
    for position, labels in enumerate(subsets):
        if not isinstance(labels, Iterable):
            raise ValueError(f"subsets[{position}] is {labels!r}; expected a list of labels, such as [0, 2]")
        listed = labels.tolist() if isinstance(labels, Tensor) else labels
        name = f"a label in subsets[{position}]"
        sets.append(sorted({require_integer(label, name, 0, classes - 1) for label in listed}))
    return sets

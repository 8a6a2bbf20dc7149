"""The games of a batch, as the players see them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from ...games.costs import require_some_cost
from ...games.thresholds import pair_thresholds
from ...hypotheses.task import Task
from ...runtime.inputs import first_true, member, refuse_entries


@dataclass(frozen=True)
class Problems:
    """Some games on the same points. Each one's costs and threshold are divided by its largest cost."""

    numbers: tuple[int, ...]  # their indices in the whole batch
    costs: Tensor  # [B, k, k]
    threshold: Tensor  # [B]
    stated_costs: Tensor  # in the user's units
    slack: tuple[float, ...]

    @classmethod
    def of(cls, costs: Tensor, threshold: Tensor, slack: Sequence[float]) -> Self:
        scale = costs.amax((1, 2))
        return cls(
            numbers=tuple(range(len(costs))),
            costs=costs / scale[:, None, None],
            threshold=threshold / scale,
            stated_costs=costs,
            slack=tuple(slack),
        )

    def __len__(self) -> int:
        return len(self.numbers)

    def select(self, rows: Sequence[int]) -> "Problems":
        chosen = list(rows)
        return Problems(
            numbers=tuple(self.numbers[row] for row in chosen),
            costs=self.costs[chosen],
            threshold=self.threshold[chosen],
            stated_costs=self.stated_costs[chosen],
            slack=tuple(self.slack[row] for row in chosen),
        )

    def split(self, size: int) -> list["Problems"]:
        return [self.select(range(len(self))[start : start + size]) for start in range(0, len(self), size)]


def checked_threshold(task: Task) -> Tensor:
    """Return the least V_J `[B]` over pairs of labels, for labels and costs with which boosting makes sense."""
    task.require_two_classes()
    costs = task.batched_costs
    diagonal = torch.eye(task.classes, dtype=torch.bool, device=costs.device)
    expected = "a right answer must cost 0, so subtract each column's diagonal entry"
    refuse_entries(costs, (costs != 0) & diagonal, "costs", 2, expected)
    largest = require_some_cost(costs).amax((-2, -1))

    values, pairs = pair_thresholds(costs)
    if (index := first_true(values <= 1e-14 * largest[..., None])) is not None:
        *problem, pair = index
        first, second = pairs[pair].tolist()
        free = int(costs[tuple(problem)][:, [first, second]].amax(1).argmin())
        raise ValueError(
            f"costs cannot tell the labels {first} and {second} apart{member(problem)}: costs[{free}, {first}] "
            f"and costs[{free}, {second}] are 0 or next to it, so the pair's threshold is 0. Give every "
            "mistake a positive cost"
        )
    return values.amin(-1).flatten()

"""What stumps allow beyond a search: a test of whether they can tell two labels apart, and a sparse linear program.

The test's answer serves every cost. A witness that weighs the two labels equally in every bin makes each stump as good
as a die, and no better. Rescaled to the hardest mix of the two labels, it proves the pair's value at any costs. And a
vote that separates two labels can be shifted to any threshold, by giving votes to a constant.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from ...games.solve import solve_game
from ...runtime.cautions import DataWarning, warn
from ...runtime.memo import Answer, Turn
from ...runtime.sampling import sample
from ...runtime.sums import exact_sum, ordered_sum
from ..seam import Search
from ..shortcuts import Separation
from .hinge import HingePlayer

MOST_ROWS = 2**17  # of each label, in the test. A witness on some of the rows is a witness on all

# Column generation works on the hard points alone, and beats the sparse program while they are under both:
_FEW_POINTS = 1000
_SMALL_SHARE = 0.28

_HEAVIEST = 512  # rows of a witness that are inspected
_NAMED = 8


@dataclass(frozen=True)
class StumpShortcuts:
    search: Search
    bins: Tensor
    cuts: Tensor
    rows_in_bin: Tensor
    coarse: bool  # whether some bin holds several of the training values

    def separate(self, pair: tuple[int, int], play: Callable[[Any], Any]) -> Separation | None:
        shards, labels = self.search.shards, self.search.task.labels
        own_rows = [(labels == label).nonzero()[:, 0] for label in pair]
        rows = torch.cat([sample(some, MOST_ROWS, 0, shards) for some in own_rows]).sort().values
        sizes = shards.share(len(rows))
        bins = shards.join(self.bins[:, rows], sizes).cpu().contiguous()
        is_second = shards.join((labels[rows] == pair[1]).byte(), sizes).bool().cpu()
        if is_second.all() or not is_second.any():
            return None

        fit = play(HingePlayer(bins, is_second, self.rows_in_bin.shape[1]))
        if fit.separated and sum(sizes) == sum(shards.share(len(labels))):
            return Separation(vote=lambda costs: self._shares(fit.table.to(labels.device), costs))
        if not fit.balanced:
            return None
        before = sum(sizes[: shards.rank])
        hinges = fit.hinges.new_zeros(len(labels), device=labels.device)
        hinges[rows] = fit.hinges[before : before + len(rows)].to(labels.device)
        by_label = torch.stack([hinges * (labels == label) for label in pair])
        by_label /= exact_sum(by_label, shards)[:, None]

        def witness(costs: Tensor) -> Tensor:
            first, second = solve_game(costs[:, list(pair)]).column
            return first * by_label[0] + second * by_label[1]

        return Separation(witness=witness)

    def solve(
        self, costs: Tensor, slack: float, witness: Tensor, turn: Turn, cancelled: Callable[[], bool]
    ) -> tuple[Tensor, Tensor] | None:
        from . import program  # HiGHS is imported on use

        labels = self.search.task.labels
        hard_points = 1 / float(exact_sum(witness.square(), self.search.shards))  # the effective sample size
        if hard_points < min(_FEW_POINTS, _SMALL_SHARE * len(witness)):
            return None

        def search() -> Answer:
            table = (part.cpu().numpy() for part in (self.bins, self.cuts, self.rows_in_bin, labels))
            solution = program.solve(*table, costs=costs.tolist(), slack=slack, cancelled=cancelled)
            return tuple(torch.from_numpy(part).to(labels.device)[None] for part in solution)

        try:
            weights, duals = self.search.memo(turn, search)
        except program.Unsolved:
            return None
        return _by_id(*weights[0].clamp(min=0).split([2, len(self.cuts), len(self.cuts)])), duals[0]

    def inspect(self, witness: Tensor) -> list[int]:
        """Warn if most of a witness lies on rows that no stump tells apart, and return one group of those."""
        if not self.coarse or self.search.shards.count > 1:
            return []
        weights, rows = witness.topk(min(_HEAVIEST, len(witness)))
        labels = self.search.task.labels[rows]
        _, cells = self.bins[:, rows].unique(dim=1, return_inverse=True)
        together = cells == cells[:, None]
        in_conflict = (together & (labels != labels[:, None])).any(1)
        if weights[in_conflict].sum() < 0.5:
            return []
        sharing = rows[together[in_conflict.nonzero()[0, 0]]].sort().values.tolist()
        named = ", ".join(map(str, sharing[:_NAMED])) + (", ..." if len(sharing) > _NAMED else "")
        message = (
            f"the verdict is about the stumps on {self.rows_in_bin.shape[1] - 1} bins a feature. The rows {named} "
            "share every bin but not their label, so a threshold between them, if their values differ, was never tried"
        )
        warn(DataWarning(message))
        return sharing

    def _shares(self, table: Tensor, costs: Tensor) -> Tensor:
        """Write as a vote the rule that says 1 where the features' values `table [D, width]` add up to over 0."""
        width = table.shape[1]
        occupied = torch.where(self.rows_in_bin > 0, torch.arange(width, device=table.device), width - 1)
        heights = table.gather(1, occupied.flip(1).cummin(1).values.flip(1))  # of the next bin that has rows
        feature, threshold, missing_right = self.cuts.long().unbind(1)
        has_twin = (missing_right > 0) & (self.rows_in_bin[feature, 0] > 0)  # which sends the missing left
        steps = torch.where(has_twin, 0, heights[feature, threshold + 1] - heights[feature, threshold])
        rising = steps.clamp(min=0)  # the stumps that say 1 on the right,
        falling = (-steps).clamp(min=0)  # and those that say it on the left

        # A constant gets as many votes as the costs need to decode the vote rightly.
        total = ordered_sum(rising + falling)
        boundary = ordered_sum(falling) - ordered_sum(heights[:, 0])  # the votes for 1 at which it must turn
        turning_share = costs[0, 1] / (costs[0, 1] + costs[1, 0])
        always_0 = (boundary / turning_share - total).clamp(min=0)
        always_1 = ((turning_share * total - boundary) / (1 - turning_share)).clamp(min=0)
        return _by_id(torch.stack([always_0, always_1]), rising, falling)


def _by_id(constants: Tensor, rising: Tensor, falling: Tensor) -> Tensor:
    """Return each hypothesis's share of a vote with these weights for the constants, and for each cut's two stumps."""
    weights = torch.cat([constants, torch.stack([rising, falling], 1).flatten()])
    return weights / ordered_sum(weights)

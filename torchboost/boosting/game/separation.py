"""Whether stumps can tell two labels apart. The answer serves every cost.

A witness that weighs the two labels equally in every bin makes each stump as good as a die, and no better.
Rescaled to the hardest mix of the two labels, it proves the pair's value at any costs. And a vote that
separates two labels can be shifted to any threshold, by giving votes to a constant.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from ...games.solve import solve_game
from ...hypotheses.stumps.stumps import Stumps
from ...runtime.sampling import sample
from ...runtime.sums import exact_sum, ordered_sum
from ..driver import Run
from ..models.ballots import Ballots
from .hinge_player import HingePlayer

MOST_ROWS = 2**17  # of each label. A witness on some of the rows is a witness on all


@dataclass(frozen=True)
class Refutation:
    """For each of the `pair` of labels, a distribution over this rank's points that lies on that label."""

    pair: tuple[int, int]
    distributions: Tensor  # [2, N]

    def witness(self, costs: Tensor) -> Tensor:
        """The distribution `[1, N]` under which no stump costs less than the pair's value under `costs [k, k]`."""
        first, second = solve_game(costs[:, list(self.pair)]).column
        return (first * self.distributions[0] + second * self.distributions[1])[None]


@dataclass(frozen=True)
class SeparatingVote:
    """The label is 1 exactly where the `weights [cuts]` of the cuts that send a row right add up to over `level`."""

    weights: Tensor
    level: Tensor

    def ballots(self, costs: Tensor) -> Ballots:
        """The same vote, with as many votes for a constant as `costs [2, 2]` need to decode it rightly."""
        rising = self.weights.clamp(min=0)  # the stumps that say 1 on the right,
        falling = (-self.weights).clamp(min=0)  # and those that say it on the left
        total = ordered_sum(rising + falling)
        boundary = self.level + ordered_sum(falling)  # the votes for 1 at which the decision must turn
        turning_share = costs[0, 1] / (costs[0, 1] + costs[1, 0])
        always_0 = (boundary / turning_share - total).clamp(min=0)
        always_1 = ((turning_share * total - boundary) / (1 - turning_share)).clamp(min=0)
        return stump_ballots(torch.stack([always_0, always_1]), rising, falling)


def stump_ballots(constants: Tensor, rising: Tensor, falling: Tensor) -> Ballots:
    """The vote with these weights for the two constants, and for each cut's two stumps."""
    weights = torch.cat([constants, torch.stack([rising, falling], 1).flatten()])
    return Ballots.of_mixture(
        torch.arange(len(weights), device=weights.device), weights / ordered_sum(weights)
    )


def separate(
    stumps: Stumps, labels: Tensor, pair: tuple[int, int], run: Run
) -> Refutation | SeparatingVote | None:
    """Test the rows of a pair of labels. The work is bounded, and None means that it did not suffice."""
    shards = stumps._shards
    own_rows = [(labels == label).nonzero()[:, 0] for label in pair]
    rows = torch.cat([sample(some, MOST_ROWS, 0, shards) for some in own_rows]).sort().values
    sizes = shards.share(len(rows))
    bins = shards.join(stumps._bins[:, rows], sizes).cpu().contiguous()
    is_second = shards.join((labels[rows] == pair[1]).byte(), sizes).bool().cpu()
    if is_second.all() or not is_second.any():
        return None

    fit = run.play(HingePlayer(bins, is_second, stumps._width))
    if fit.balanced:
        before = sum(sizes[: shards.rank])
        hinges = fit.hinges.new_zeros(len(labels), device=labels.device)
        hinges[rows] = fit.hinges[before : before + len(rows)].to(labels.device)
        by_label = torch.stack([hinges * (labels == label) for label in pair])
        return Refutation(pair, by_label / exact_sum(by_label, shards)[:, None])
    if fit.separated and sum(sizes) == sum(shards.share(len(labels))):
        return _as_vote(stumps, fit.table.to(labels.device))
    return None


def _as_vote(stumps: Stumps, table: Tensor) -> SeparatingVote:
    """Write each feature's values `table [D, width]` as steps at its cuts."""
    bins = torch.arange(stumps._width, device=table.device)
    occupied = torch.where(stumps._rows_in_bin > 0, bins, stumps._width - 1)
    next_occupied = occupied.flip(1).cummin(1).values.flip(1)
    heights = table.gather(1, next_occupied)

    feature, threshold, missing_right = stumps._cuts.long().unbind(1)
    steps = heights[feature, threshold + 1] - heights[feature, threshold]
    has_twin = (missing_right > 0) & (stumps._rows_in_bin[feature, 0] > 0)  # which sends the missing left
    return SeparatingVote(weights=torch.where(has_twin, 0, steps), level=-ordered_sum(heights[:, 0]))

import torch
from torch import Tensor

from ...hedge.points.reference import Points, Rounds, adapt, charge, weigh
from ..histogram.reference import histogram
from ..search.reference import best_stump, stump_labels


def stump_rounds(points: Points, bins: Tensor, cuts: Tensor, width: int, rounds: int) -> Rounds:
    """Play rounds of Hedge against the best stump, with two labels and no slack."""
    choices = []
    worst = []
    for _ in range(rounds):
        weigh(points)
        mass = points.mass.clone()
        least, index = best_stump(histogram(bins, points.weights, None, (1, width)), cuts, points.costs)
        charge(points, stump_labels(bins, cuts, index, 2))
        choices.append(index)
        worst.append(adapt(points))
    return Rounds(torch.stack(choices), torch.stack(worst), mass, least)

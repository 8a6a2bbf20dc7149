"""Joins the members of a bag into one scorer, with each family weighted by how it does on held-out rows."""

import functools
import itertools

import torch
from torch import Tensor

from torchboost_kernels.forest.logistic import log_losses

from ...boosting.forest.player import FittedForest
from ...boosting.forest.rows import BinnedRows
from ...forest.additive import Additive
from ...forest.binning import Binning
from ...forest.trees import Forest
from ...runtime.sums import power_above
from ..scorers import ForestScorer

_PARTS = 6  # the families' weights are multiples of one over this


def blended(
    binning: Binning, start: Tensor, families: list[list[FittedForest]], held: list[BinnedRows]
) -> ForestScorer:
    """Join the members into one scorer. Member i of each family did not train on `held[i]`."""
    weights = _best_weights(start, families, held)
    forests = []
    gains = torch.zeros(len(binning.edges), dtype=torch.float64)
    for members, weight in zip(families, weights):
        if weight:
            joined = Forest.joined([member.forest for member in members])
            forests.append(Forest(joined.splits, joined.leaves * (weight / len(members)), joined.weights))
            gains += weight * sum(member.gains for member in members)
    rounds = max(len(member.forest) for members in families for member in members)
    return ForestScorer(binning, Additive(start.cpu(), tuple(forests)), gains, rounds)


def _best_weights(start: Tensor, families: list[list[FittedForest]], held: list[BinnedRows]) -> list[float]:
    """Return the families' weights of least held-out loss and, of equally good ones, the most even."""
    scores = [
        torch.cat([member.forest.sums(rows.bins) for member, rows in zip(members, held)])
        for members in families
    ]
    labels = torch.cat([rows.labels for rows in held])
    weights = torch.cat([rows.weights for rows in held])
    weights = weights / power_above(weights.max()) * 2**10

    def loss(parts: tuple[int, ...]) -> tuple[int, int]:
        blend = functools.reduce(Tensor.add, (own * (part / _PARTS) for own, part in zip(scores, parts)))
        (wholes,), (fractions,) = log_losses(
            start.repeat(len(labels), 1), blend[None], labels, weights
        ).tolist()
        return (wholes << 31) + fractions, max(parts)

    choices = [
        parts for parts in itertools.product(range(_PARTS + 1), repeat=len(families)) if sum(parts) == _PARTS
    ]
    return [part / _PARTS for part in min(choices, key=loss)]

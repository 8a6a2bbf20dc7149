"""Several searches in one round, for a class whose search offers fewer candidates than the vote has voters.

A refit takes time in proportion to the voters, so rounds that each added a few would take quadratic time in all.
Here a search is followed by a step along its own candidates alone, which is cheap, and then by the next search.
The steps only lead the searches on. The refit that follows sets the weights.
"""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ...hypotheses import dice
from ...hypotheses.basis import Candidates, by_label
from ...hypotheses.seam import Search
from ...runtime.sums import ordered_sum
from ..models.vote import on_grid
from .covariance import Covariances
from .solver import Solver

# So many of a search's candidates are stepped along, the best first. While most of them take weight they are
# unlike each other, and it pays to take many. Otherwise a new search finds better ones.
_MANY, _FEW = 128, 32
_GROWTH = 0.25  # the candidates of a round, as a share of the voters


class Searches(NamedTuple):
    """The c best candidates of each of a round's s searches, for F fits."""

    ids: Tensor  # [F, s, c]
    stepped: Tensor  # bool [F, s, c]: whether a candidate got any weight
    edges: Tensor  # [F, s]: of each search's best candidate, under the solver's own weights


class LookAhead:
    def __init__(self, search: Search) -> None:
        self._search = search
        self._covariances = Covariances(search)
        self._count = _MANY

    def search_on(self, solver: Solver, found: Candidates, penalty: float, stage: str) -> Searches:
        """Step and search in turn, from what the round's first search `found`, until the vote has enough."""
        sample = solver.sample
        gradient = sample.residuals(solver.probabilities)
        losses = by_label(gradient).mT.clone()
        curvature = torch.stack([sample.curvature(own, fit) for fit, own in enumerate(solver.probabilities)])
        count = min(self._count, found.ids.shape[1])
        searches = math.ceil(_GROWTH * solver.most_voters() / count)
        searched = []
        while True:
            ids = found.ids[:, :count]
            steps, change = self._step(ids, found.edges[:, :count] - penalty, curvature, sample.classes)
            edges = -dice.paid(self._search.labels(ids[:, 0]), losses, self._search.by_point)
            searched.append((ids, steps > 0, edges))
            if len(searched) == searches or not steps.any():
                break
            gradient += change.mul_(curvature)
            turn = self._search.turn(f"{stage}: further search", len(gradient))
            found = solver.search(count, turn, gradient)

        result = Searches(*(torch.stack(part, 1) for part in zip(*searched)))
        is_varied = 2 * int(result.stepped.sum()) > result.stepped.numel()
        self._count = _MANY if is_varied else _FEW
        return result

    def _step(self, ids: Tensor, excess: Tensor, curvature: Tensor, classes: int) -> tuple[Tensor, Tensor]:
        """Make one sweep of coordinate descent over `ids [F, c]`, whose edges exceed the penalty by `excess`.

        Returns their weights, and the change `[F, K, N]` in the scores once the intercepts have made up for it.
        """
        predictions = self._search.labels(ids.flatten()).unflatten(0, ids.shape)
        metrics = [
            self._covariances.metric(own, own_curvature, len(own))
            for own, own_curvature in zip(predictions, curvature)
        ]
        steps = on_grid(_sweep(torch.stack([metric.gram for metric in metrics]), excess))

        change = torch.empty_like(curvature)
        for fit, metric in enumerate(metrics):
            votes = dice.tally(predictions[fit], steps[fit], classes)
            scores = votes.diff(dim=0) if classes == 2 else votes
            change[fit] = scores - ordered_sum(steps[fit] * metric.means.T)[:, None]
        return steps, change


def _sweep(gram: Tensor, excess: Tensor) -> Tensor:
    """Give each candidate in turn its best weight. Each turn is so little work that it is done in NumPy."""
    covariances, left = gram.cpu().numpy(), excess.cpu().numpy().copy()
    steps = np.zeros_like(left)
    for voter in range(left.shape[1]):
        steps[:, voter] = np.maximum(left[:, voter] / covariances[:, voter, voter], 0)
        left -= steps[:, voter, None] * covariances[:, voter]
    return torch.from_numpy(steps).to(excess.device)

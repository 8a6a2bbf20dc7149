"""Votes of at most `max_voters`. The penalty alone picks poor ones, so each round adds the voter that gains most."""

import torch
from torch import Tensor

from ...hypotheses.basis import Candidates
from ...hypotheses.seam import Search
from .covariance import Covariances
from .solver import Solver

_MOST_COMPARED = 128  # of the voters, the heaviest first, whose weights are taken to adjust to a newcomer
_MOST_CANDIDATES = 64
_TIE = 1e-6  # gains this close, relatively, differ only by the linear solver's rounding


class ShortVotes:
    def __init__(self, search: Search, max_voters: int) -> None:
        self._search = search
        self._max_voters = max_voters
        self._covariances = Covariances(search)

    def have_room(self, solver: Solver) -> Tensor:
        """Return whether each fit `[F]` may take another voter."""
        return (solver.weights[:, solver.outputs :] > 0).sum(1) < self._max_voters

    def most_gainful(self, solver: Solver, found: Candidates, eligible: Tensor, penalty: float) -> Tensor:
        """Choose for each fit with room the `eligible [F, c]` candidate for which a Newton step promises most."""
        chosen = torch.zeros_like(eligible)
        for fit in (self.have_room(solver) & eligible.any(1)).nonzero()[:, 0].tolist():
            weights, order = solver.weights[fit, solver.outputs :].sort(descending=True, stable=True)
            voters = solver.ids[order[weights > 0][:_MOST_COMPARED]]
            index = eligible[fit].nonzero()[:_MOST_CANDIDATES, 0]
            predictions = self._search.labels(torch.cat([voters, found.ids[fit, index]]))
            curvature = solver.sample.curvature(solver.probabilities[fit], fit)
            gram = self._covariances.metric(predictions, curvature, len(predictions)).gram.cpu()

            # A candidate's own curvature is what remains of its variance once the voters have explained their part.
            count = len(voters)
            across = gram[:count, count:]
            explained = (across * torch.linalg.solve(gram[:count, :count], across)).sum(0)
            gains = (found.edges[fit, index].cpu() - penalty).square() / (gram.diagonal()[count:] - explained)
            best = int((gains >= gains.max() * (1 - _TIE)).nonzero()[0])
            chosen[fit, index[best]] = True
        return chosen

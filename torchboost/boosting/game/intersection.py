"""Several runs that together act as one vote: a label stays only if it is in every run's list."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from ...games.solve import solve_game
from ...games.thresholds import pair_thresholds
from ...games.verdict import Verdict
from ..models.ensemble import Ensemble
from .certificate import verdict_of
from .result import BoostResult, History


@dataclass(frozen=True, repr=False, eq=False)
class _Intersection(Ensemble):
    excess: Tensor  # the objectives less their limits

    def votes(self, X: Any) -> Tensor:
        return super().votes(X).mean(0)

    def scores(self, X: Any) -> Tensor:
        """Return how far each label's score is above `upper` in the run that likes it least."""
        assert self.upper is not None
        scores = super().scores(X)
        return (scores - self.upper.to(scores.device)[:, None, None]).amax(0)

    def predict_list(self, X: Any) -> Tensor:
        scores = self.scores(X)
        return (scores <= 0).scatter_(-1, scores.argmin(-1, keepdim=True), True)

    def predict_die(self, X: Any) -> Tensor:
        """Return for each list the die that exceeds the limits least, whichever of its labels is true."""
        lists, index = self.predict_list(X).unique(dim=0, return_inverse=True)
        excess = self.excess.to(lists.device)
        dice = lists.double()
        for die, labels in zip(dice, lists):
            if labels.sum() > 1:
                die[:] = solve_game(excess[..., labels].transpose(0, 1).flatten(1)).row
        return dice[index]


def intersect(runs: BoostResult, excess: Tensor) -> BoostResult:
    """Join runs into one result, with the bounds of the run that best separates the hardest pair of labels."""
    # A run separates a pair of labels when its upper bound is below the pair's value.
    pair_values, _ = pair_thresholds(runs._costs)  # [runs, pairs]
    ratios, best_runs = torch.where(pair_values > 0, runs.upper[:, None] / pair_values, torch.inf).min(0)
    hardest_pair = ratios.argmax()
    run = best_runs[hardest_pair]
    threshold = pair_values[run, hardest_pair]
    return BoostResult(
        verdict=verdict_of(runs.lower[run], runs.upper[run], threshold).clamp(min=Verdict.UNDECIDED),
        lower=runs.lower[run],
        upper=runs.upper[run],
        threshold=threshold,
        witness=runs.witness[run],
        rounds=runs.rounds.max(),
        history=History(runs.history.lower[run], runs.history.upper[run]),
        ensemble=_Intersection(**vars(runs.ensemble), excess=excess),
        _costs=runs._costs[run],
    )

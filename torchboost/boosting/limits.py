"""A mixture of hypotheses that keeps several objectives under their limits."""

import dataclasses
from dataclasses import dataclass

import torch
from torch import Tensor

from ..games.costs import as_objectives, zero_one
from ..games.solve import solve_game
from ..hypotheses.base import Hypotheses, Oracle, Task, require_hypotheses
from ..hypotheses.learner import WeakLearnerError
from ..runtime.inputs import ArrayLike, first_true, require_integer
from ..runtime.shards import Shards
from .driver import Run, play
from .ensemble import Ensemble
from .game.certificate import merged

ALLOWANCE = 1e-8  # of an objective's largest entry, by which a limit that counts as met may be exceeded


@dataclass(frozen=True, repr=False, eq=False)
class LimitsResult:
    """The mixture that exceeds the limits least among those found, and what it achieves.

    `achieved [r]` holds in expectation for `ensemble.sample`, whose dice are `ensemble.votes`. The
    deterministic `ensemble.predict` takes the most voted label, and gets `achieved_by_predict [r]`.

    If the limits are not `met`, the oracle's best answer to the weights `alpha [r]` exceeded their
    weighted sum by `excess`. When the oracle is exact that proves that no mixture can meet them, and
    `infeasible` is true.
    """

    met: Tensor
    infeasible: Tensor
    achieved: Tensor
    achieved_by_predict: Tensor
    alpha: Tensor
    excess: Tensor
    rounds: int
    ensemble: Ensemble

    def __repr__(self) -> str:
        status = "met" if self.met else "infeasible" if self.infeasible else "not met"
        return f"LimitsResult({status}, achieved [{', '.join(f'{value:.4g}' for value in self.achieved.tolist())}])"


def meet_limits(
    hypotheses: Hypotheses,
    y: ArrayLike,
    objectives: ArrayLike,
    limits: ArrayLike,
    *,
    within_class: bool = False,
    rounds: int = 1000,
    progress: bool | None = None,
) -> LimitsResult:
    """Mix hypotheses so that each mean cost under `objectives [r, k, k]` is within `limits [r]`.

    Costs are averaged over all the training points, so an objective with a single 1 is a joint probability.
    With `within_class` they are averaged within each true class, which makes it a rate.

    >>> from torchboost import Stumps, binary_costs
    >>> errors = binary_costs(fp=[1, 0], fn=[0, 1])
    >>> meet_limits(Stumps([[0], [0], [0], [0]]), [0, 0, 0, 1], errors, [0.1, 0.1], within_class=True)
    LimitsResult(infeasible, achieved [0.5, 0.5])
    """
    source = require_hypotheses(hypotheses)
    with source._shards.together():
        matrices, bounds = as_objectives(objectives, limits, "limits", source._device)
        rounds = require_integer(rounds, "rounds", 1)
        if bounds.ndim != 1:
            raise ValueError(f"limits has shape {list(bounds.shape)}; expected [{len(matrices)}]")
    task = source._task(y, matrices, "objectives")
    scales = torch.where(matrices.any(2).any(1), matrices.amax((1, 2)), 1)
    if within_class:
        counts = source._by_point.sum(task.labels.bincount(minlength=task.classes)).double()
        if (index := first_true((counts == 0) & matrices.any(0).any(0))) is not None:
            raise ValueError(f"y has no point of class {index[0]}, so a rate within that class is undefined")
        matrices = matrices * counts.sum() / counts.clamp(min=1)
    oracle = source._oracle(dataclasses.replace(task, costs=matrices[:1], batch=torch.Size()), False)
    rule = _LimitsRule(task, matrices, bounds, scales, source._by_point)
    try:
        with Run(None, progress, shards=source._shards) as run:
            play(rule, oracle.cheapest, rounds, run)
    except WeakLearnerError as error:
        error.result = rule.result(oracle) if rule.ids else None
        raise
    return run.deliver(rule.result(oracle))


class _LimitsRule:
    """Weighs the objectives by the exact solution of the game between them and the hypotheses so far."""

    def __init__(
        self, task: Task, objectives: Tensor, limits: Tensor, scales: Tensor, shards: Shards
    ) -> None:
        self._task, self._objectives, self._limits, self._shards = task, objectives, limits, shards
        self._scales = scales  # excesses are compared as shares of these
        self._weights = torch.full_like(limits, 1 / len(limits))
        self._value, self._best, self._proof = torch.inf, -torch.inf, False
        self.ids: list[Tensor] = []
        self._predictions: list[Tensor] = []
        self._achieved: list[Tensor] = []

    def weights(self) -> Tensor:
        costs = torch.einsum("r,rly->ly", self._weights / self._scales, self._objectives)
        return (costs - costs.amin(0))[None]

    def update(self, answer: tuple[Tensor, Tensor, bool]) -> None:
        index, predictions, self._proof = answer
        self.ids.append(index)
        self._predictions.append(predictions[0])
        self._achieved.append(self._measure(self._dice(predictions[0])))
        excess = (torch.stack(self._achieved) - self._limits) / self._scales
        reply = float(excess[-1] @ self._weights)
        self._stalled = reply >= self._value - ALLOWANCE
        if reply > self._best:
            self._best, self._alpha = reply, self._weights / self._scales
        solution = solve_game(excess, tol=ALLOWANCE / 10)
        self._value, self._mixture, self._weights = float(solution.value), solution.row, solution.column

    def due(self) -> bool:
        return True

    def review(self) -> bool:
        return self._value <= ALLOWANCE / 2 or self._stalled

    def result(self, oracle: Oracle) -> LimitsResult:
        task, counts = self._task, (self._mixture * 2.0**48).round()
        votes = torch.stack(
            [count * self._dice(each) for count, each in zip(counts, self._predictions) if count]
        ).sum(0)
        achieved = counts @ torch.stack(self._achieved) / counts.sum()
        by_predict = self._measure(self._dice(votes.argmax(1)))
        ids, counts = merged(torch.cat(self.ids)[None], counts[None])
        ensemble = Ensemble(
            oracle.voters(ids.unique()),
            ids[0],
            counts[0],
            zero_one(task.classes, ids.device),
            None,
            task.coding,
        )
        met, total = (achieved <= self._limits + ALLOWANCE * self._scales).all(), self._alpha.sum()
        infeasible = ~met & (self._proof and self._best > ALLOWANCE / 100)
        return LimitsResult(
            met,
            infeasible,
            achieved,
            by_predict,
            self._alpha / total,
            self._best / total,
            len(self.ids),
            ensemble,
        )

    def _dice(self, predictions: Tensor) -> Tensor:
        return (
            predictions
            if predictions.ndim == 2
            else torch.nn.functional.one_hot(predictions.long(), self._task.classes).double()
        )

    def _measure(self, dice: Tensor) -> Tensor:
        # Only whole numbers are ever added across shards, and those add exactly.
        counts = self._shards.sum(
            dice.new_zeros(self._objectives.shape[1:]).index_add_(0, self._task.labels.long(), dice)
        )
        return (self._objectives * counts.T).sum((1, 2)) / counts.sum()

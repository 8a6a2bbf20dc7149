"""Boosting a learner that promises limits on several objectives at once."""

import dataclasses
import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from ...games.coins import ROUNDING, as_points, best_scalarization
from ...games.costs import as_objectives, binary_costs, class_errors
from ...games.guarantees import decide
from ...games.solve import solve_game
from ...games.thresholds import pair_thresholds, thresholds
from ...games.verdict import Verdict
from ...hypotheses.base import Task
from ...hypotheses.learner import ALLOWANCE, LearnerOracle, Predictor, WeakLearner, WeakLearnerError
from ...runtime.inputs import ArrayLike, refuse_entries, require_integer
from ..driver import Interrupted
from ..ensemble import Ensemble
from .boost import Settings, require_two_classes, run_game
from .certificate import verdict_of
from .result import BoostResult, History

MAX_LABELS = 10  # every set of labels may need a search
_MOST_ROUNDS = 100_000  # by default, however thin the margin


@dataclass(frozen=True, repr=False, eq=False)
class GuaranteeResult(BoostResult):
    """A `BoostResult` under the costs that `alpha` weighs, after `calls` calls of the learner.

    For (FP, FN), `alpha` is the cost of a false positive. Otherwise it is `[runs, r]`, and the bounds are
    those of the run that best separates the hardest pair of labels. No training point's list holds all
    of any set in `ruled_out`.
    """

    alpha: Tensor
    calls: int
    ruled_out: tuple[tuple[int, ...], ...]


def boost_guarantee(
    weak_learner: WeakLearner,
    y: ArrayLike,
    z: ArrayLike,
    *,
    objectives: ArrayLike | None = None,
    rounds: int | None = None,
    attempts: int = 1,
    progress: bool | None = None,
) -> GuaranteeResult:
    """Boost a learner that keeps within `z` under every distribution, or refuse if guessing does so too.

    `z` is a point (FP, FN) or a region `[points, 2]`. With `objectives [r, k, k]` it is their limits `[r]`,
    and there is one run for each least set of labels that `z` rules out. The verdict is BOOSTABLE when
    one label is left on every training point; otherwise use `predict_list` and `predict_die`.

    `rounds` defaults to the number that the margin makes enough. A round whose `attempts` calls all miss
    the guarantee raises a `WeakLearnerError`.

    >>> def fit(X, y, q, costs):    # no false negatives, and a false positive 60% of the time
    ...     return lambda X: torch.stack([0.4 * (X[:, 0] == 0), 1 - 0.4 * (X[:, 0] == 0)], 1)
    >>> X = torch.tensor([[0], [0], [1]])
    >>> boost_guarantee(WeakLearner(fit, X), [0, 0, 1], [0.6, 0.01]).ensemble.predict(X)
    tensor([0, 0, 1])
    """
    device = require_learner(weak_learner)._device
    sets: list[tuple[int, ...]] = [(0, 1)]
    if objectives is None:
        matrices, region = class_errors(2, device), torch.atleast_2d(as_points(z)).to(device)
        task = binary_task(weak_learner, y, "; for more classes pass objectives=")
        alpha, margin = _scalarize_region(region)
        costs, target = binary_costs(alpha, 1 - alpha)[None], (alpha * (1 - alpha))[None]
    else:
        matrices, region = as_objectives(objectives, z, "z", device)
        task = weak_learner._task(y, matrices, "objectives")
        sets, alpha, margin = _scalarize_sets(matrices, region)
        costs, region = torch.einsum("sr,rly->sly", alpha, matrices), region[None]
        target = thresholds(costs, subsets=sets).values.diagonal()
    require_two_classes(task)
    task = dataclasses.replace(
        task, costs=costs, batch=torch.Size([len(sets)] if len(sets) > 1 or task.classes > 2 else [])
    )
    if rounds is None:
        rounds = min(
            _MOST_ROUNDS, enough_rounds(weak_learner._points, float((margin / costs.amax((1, 2))).min()))
        )
    oracle = _PromiseOracle(weak_learner, task, matrices, region, require_integer(attempts, "attempts", 1))

    def finish(runs: BoostResult) -> GuaranteeResult:
        ruled_out = tuple(labels for labels, reached in zip(sets, runs.boostable.flatten()) if reached)
        whole = _intersect(runs, matrices - region[0, :, None, None]) if task.batch else runs
        return GuaranteeResult(**whole._fields(), alpha=alpha, calls=oracle.calls, ruled_out=ruled_out)

    return finishing(
        lambda: run_game(weak_learner, oracle, task, target, Settings(rounds, progress=progress)), finish
    )


def enough_rounds(points: int, margin: float) -> int:
    """AdaHedge's regret, at most sqrt(T ln N) + 4/3 ln N + 2 for losses in [0, 1], is then below T * margin."""
    return math.ceil(math.log(points) / margin**2 + 2 * (4 / 3 * math.log(points) + 2) / margin)


def require_learner(weak_learner: object) -> WeakLearner:
    if not isinstance(weak_learner, WeakLearner):
        raise TypeError(
            f"weak_learner is a {type(weak_learner).__name__}; wrap it as WeakLearner(learner, X)"
        )
    return weak_learner


def binary_task(weak_learner: WeakLearner, y: ArrayLike, advice: str = "") -> Task:
    task = weak_learner._task(y, None)
    if task.classes > 2:
        raise ValueError(f"y has {task.classes} classes, but false positives and negatives need two{advice}")
    require_two_classes(task)
    return task


def finishing(
    run: Callable[[], BoostResult], finish: Callable[[BoostResult], GuaranteeResult]
) -> GuaranteeResult:
    """Finish the result of `run`, also when it comes inside an exception."""
    try:
        return finish(run())
    except (WeakLearnerError, Interrupted) as stop:
        if stop.result is not None:
            stop.result = finish(stop.result)
        raise


def _scalarize_region(region: Tensor) -> tuple[Tensor, Tensor]:
    if region.ndim != 2:
        raise ValueError(
            f"z has shape {list(region.shape)}; expected a point (FP, FN) or a region [points, 2]"
        )
    alpha, margin = best_scalarization(region)
    if margin <= ROUNDING:
        reason = (
            "a coin attains it, since sqrt(FP) + sqrt(FN) >= 1"
            if len(region) == 1
            else "a coin attains a mixture of its points"
        )
        raise ValueError(f"the guarantee {region.squeeze(0).tolist()} cannot be boosted: {reason}")
    return alpha, margin


def _scalarize_sets(objectives: Tensor, limits: Tensor) -> tuple[list[tuple[int, ...]], Tensor, Tensor]:
    """The least sets of labels on which no die attains the limits, with weights that show it, and the margins."""
    classes = objectives.shape[-1]
    if limits.ndim != 1:
        raise ValueError(f"z has shape {list(limits.shape)}; expected one guarantee, [{len(objectives)}]")
    if classes > MAX_LABELS:
        raise ValueError(
            f"objectives has {classes} labels; a guarantee can be boosted for at most {MAX_LABELS}"
        )
    diagonal = torch.eye(classes, dtype=torch.bool, device=objectives.device)
    refuse_entries(objectives, (objectives != 0) & diagonal, "objectives", 3, "a right answer must cost 0")
    whole = decide(objectives, limits)
    if whole.verdict == Verdict.NOT_BOOSTABLE:
        raise ValueError(
            f"the guarantee {limits.tolist()} cannot be boosted: against each label distribution, some die attains it"
        )
    if not whole.boostable:
        raise ValueError(
            f"the guarantee {limits.tolist()} cannot be told from one that a die attains: its margin is "
            f"at most {whole.upper:.2g}"
        )
    found: dict[tuple[int, ...], Any] = {}
    for size in range(2, classes + 1):
        for labels in itertools.combinations(range(classes), size):
            open_ = not any(set(smaller) <= set(labels) for smaller in found)
            if open_ and (verdict := decide(objectives[..., labels], limits)).boostable:
                found[labels] = verdict
    return (
        list(found),
        torch.stack([each.alpha for each in found.values()]),
        torch.stack([each.lower for each in found.values()]),
    )


class _PromiseOracle(LearnerOracle):
    """Holds the learner to some mixture of the points of `region [P, r]`."""

    def __init__(
        self, source: WeakLearner, task: Task, objectives: Tensor, region: Tensor, attempts: int
    ) -> None:
        super().__init__(source, task)
        self._objectives, self._region, self._attempts = objectives, region, attempts

    def answer(self, problem: int, q: Tensor, costs: Tensor) -> tuple[Predictor, Tensor]:
        for _ in range(self._attempts):
            predictor, dice = self.call(problem, q, costs)
            errors = (self._objectives * self.confusion(q, dice)).sum((1, 2))
            if solve_game(errors - self._region).value <= ALLOWANCE * self._objectives.max():
                return predictor, dice
        had = ", ".join(f"{error:.6g}" for error in errors.tolist())
        raise self.failure(
            problem, f"broke its guarantee: it promised {self._region.squeeze(0).tolist()} and had [{had}]"
        )


@dataclass(frozen=True, repr=False, eq=False)
class _Intersection(Ensemble):
    """Several runs that together act as one vote: a label stays only if it is in every run's list."""

    _excess: Tensor  # the objectives less their limits

    def votes(self, X: Any) -> Tensor:
        return super().votes(X).mean(0)

    def scores(self, X: Any) -> Tensor:
        """How far each label's score is above `upper` in the run that likes it least."""
        assert self._upper is not None
        scores = super().scores(X)
        return (scores - self._upper.to(scores.device)[:, None, None]).amax(0)

    def predict_list(self, X: Any) -> Tensor:
        scores = self.scores(X)
        return (scores <= 0).scatter_(-1, scores.argmin(-1, keepdim=True), True)

    def predict_die(self, X: Any) -> Tensor:
        """For each list, the die that exceeds the limits least, whichever of its labels is true."""
        lists, place = self.predict_list(X).unique(dim=0, return_inverse=True)
        dice, excess = lists.double(), self._excess.to(lists.device)
        for die, labels in zip(dice, lists):
            if labels.sum() > 1:
                die[:] = solve_game(excess[..., labels].transpose(0, 1).flatten(1)).row
        return dice[place]


def _intersect(runs: BoostResult, excess: Tensor) -> BoostResult:
    pairs = pair_thresholds(runs._costs)[0]  # [runs, pairs]: a run separates a pair when its upper is below
    ratios, best = torch.where(pairs > 0, runs.upper[:, None] / pairs, torch.inf).min(0)
    pair = ratios.argmax()
    run = best[pair]
    lower, upper, threshold = runs.lower[run], runs.upper[run], pairs[run, pair]
    ensemble = _Intersection(**vars(runs.ensemble), _excess=excess)
    history = History(runs.history.lower[run], runs.history.upper[run])
    verdict = verdict_of(lower, upper, threshold).clamp(min=Verdict.UNDECIDED)
    return BoostResult(
        verdict,
        lower,
        upper,
        threshold,
        runs.witness[run],
        runs.rounds.max(),
        history,
        ensemble,
        runs._costs[run],
    )

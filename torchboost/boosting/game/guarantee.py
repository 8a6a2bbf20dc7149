"""Boosting a learner that promises limits on several objectives at once."""

import dataclasses
import itertools
import math
from dataclasses import dataclass

import torch
from torch import Tensor

from ...games.coins import ROUNDING, as_error_pairs, best_scalarization
from ...games.costs import as_objectives, binary_costs, class_errors
from ...games.guarantees import GuaranteeVerdict, decide
from ...games.solve import solve_game
from ...games.thresholds import thresholds
from ...games.verdict import Verdict
from ...hypotheses.learner.learner import ALLOWANCE, LearnerSearch, Learnt, WeakLearner, WeakLearnerError
from ...hypotheses.seam import Search
from ...hypotheses.task import Task
from ...runtime.inputs import ArrayLike, refuse_entries, require_integer
from ..driver import Interrupted
from .intersection import intersect
from .result import BoostResult
from .schedule import run_game
from .settings import Settings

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


@dataclass(frozen=True)
class _Plan:
    """The runs that boost a guarantee: one for each of the `sets` of labels that it rules out."""

    objectives: Tensor  # [r, k, k]
    region: Tensor  # [points, r]: the learner keeps within some mixture of these limits
    sets: list[tuple[int, ...]]
    alpha: Tensor
    costs: Tensor  # [runs, k, k]
    threshold: Tensor  # [runs]
    margin: Tensor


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
    require_learner(weak_learner)
    if objectives is None:
        region = torch.atleast_2d(as_error_pairs(z))
        task = binary_task(weak_learner, y, "; for more classes pass objectives=")
        plan = _plan_for_region(region.to(task.labels.device))
    else:
        matrices, limits = as_objectives(objectives, z, "z")
        task = Search.of(weak_learner, y, matrices, "objectives").task
        plan = _plan_for_objectives(matrices.to(task.labels.device), limits.to(task.labels.device))
    task.require_two_classes()
    intersected = len(plan.sets) > 1 or task.classes > 2
    task = dataclasses.replace(
        task, costs=plan.costs, batch=torch.Size([len(plan.sets)] if intersected else [])
    )
    if rounds is None:
        margin = float((plan.margin / plan.costs.amax((1, 2))).min())
        rounds = min(_MOST_ROUNDS, enough_rounds(weak_learner.points, margin))
    search = _GuaranteeSearch(weak_learner, task, plan, require_integer(attempts, "attempts", 1))

    def finished(runs: BoostResult) -> GuaranteeResult:
        ruled_out = tuple(labels for labels, reached in zip(plan.sets, runs.boostable.flatten()) if reached)
        whole = intersect(runs, plan.objectives - plan.region[0, :, None, None]) if intersected else runs
        return GuaranteeResult(**whole._fields(), alpha=plan.alpha, calls=search.calls, ruled_out=ruled_out)

    try:
        return finished(run_game(search, plan.threshold, Settings(rounds, progress=progress)))
    except (WeakLearnerError, Interrupted) as stop:
        stop.result = stop.result and finished(stop.result)
        raise


def enough_rounds(points: int, margin: float) -> int:
    """Return a T for which AdaHedge's regret, at most sqrt(T ln N) + 4/3 ln N + 2, is below T * margin."""
    return math.ceil(math.log(points) / margin**2 + 2 * (4 / 3 * math.log(points) + 2) / margin)


def require_learner(weak_learner: object) -> WeakLearner:
    if not isinstance(weak_learner, WeakLearner):
        raise TypeError(
            f"weak_learner is a {type(weak_learner).__name__}; wrap it as WeakLearner(learner, X)"
        )
    return weak_learner


def binary_task(weak_learner: WeakLearner, y: ArrayLike, advice: str = "") -> Task:
    task = Search.of(weak_learner, y).task
    if task.classes > 2:
        raise ValueError(f"y has {task.classes} classes, but false positives and negatives need two{advice}")
    task.require_two_classes()
    return task


def _plan_for_region(region: Tensor) -> _Plan:
    if region.ndim != 2:
        raise ValueError(
            f"z has shape {list(region.shape)}; expected a point (FP, FN) or a region [points, 2]"
        )
    alpha, margin = best_scalarization(region)
    if margin <= ROUNDING:
        attained = "it, since sqrt(FP) + sqrt(FN) >= 1" if len(region) == 1 else "a mixture of its points"
        raise ValueError(
            f"the guarantee {region.squeeze(0).tolist()} cannot be boosted: a coin attains {attained}"
        )
    return _Plan(
        objectives=class_errors(2, region.device),
        region=region,
        sets=[(0, 1)],
        alpha=alpha,
        costs=binary_costs(alpha, 1 - alpha)[None],
        threshold=(alpha * (1 - alpha))[None],
        margin=margin,
    )


def _plan_for_objectives(objectives: Tensor, limits: Tensor) -> _Plan:
    _require_boostable(objectives, limits)
    classes = objectives.shape[-1]
    least_sets: dict[tuple[int, ...], GuaranteeVerdict] = {}  # on which no die attains the limits
    for size in range(2, classes + 1):
        for labels in itertools.combinations(range(classes), size):
            if any(set(smaller) <= set(labels) for smaller in least_sets):
                continue
            verdict = decide(objectives[..., labels], limits)
            if verdict.boostable:
                least_sets[labels] = verdict
    alpha = torch.stack([verdict.alpha for verdict in least_sets.values()])
    costs = torch.einsum("sr,rly->sly", alpha, objectives)
    return _Plan(
        objectives=objectives,
        region=limits[None],
        sets=list(least_sets),
        alpha=alpha,
        costs=costs,
        threshold=thresholds(costs, subsets=least_sets).values.diagonal(),
        margin=torch.stack([verdict.lower for verdict in least_sets.values()]),
    )


def _require_boostable(objectives: Tensor, limits: Tensor) -> None:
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


class _GuaranteeSearch(LearnerSearch):
    """Holds the learner to its guarantee in every round."""

    def __init__(self, learner: WeakLearner, task: Task, plan: _Plan, attempts: int) -> None:
        super().__init__(learner, task)
        self._plan = plan
        self._attempts = attempts

    def answer(self, problem: int, q: Tensor, costs: Tensor) -> Learnt:
        objectives = self._plan.objectives
        for _ in range(self._attempts):
            learnt = self.call(problem, q, costs)
            errors = (objectives * self.confusion(q, learnt.dice)).sum((1, 2))
            if solve_game(errors - self._plan.region).value <= ALLOWANCE * objectives.max():
                return learnt
        promised = self._plan.region.squeeze(0).tolist()
        had = ", ".join(f"{error:.6g}" for error in errors.tolist())
        raise self.failure(problem, f"broke its guarantee: it promised {promised} and had [{had}]")

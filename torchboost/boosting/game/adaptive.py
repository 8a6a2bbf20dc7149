"""Boosting a two-class learner whose region of (FP, FN) errors is unknown."""

import dataclasses
import math

import torch
from torch import Tensor

from ...games.costs import binary_costs
from ...games.solve import solve_game
from ...hypotheses.base import Task
from ...hypotheses.learner import LearnerOracle, Predictor, WeakLearner, WeakLearnerError
from ...runtime.inputs import ArrayLike, require_integer
from ..driver import Interrupted
from .boost import Settings, run_game
from .guarantee import GuaranteeResult, binary_task, require_learner
from .result import BoostResult

_FIRST_MARGIN, _LAST_MARGIN = 1 / 16, 1e-6


def boost_adaptive(
    weak_learner: WeakLearner,
    y: ArrayLike,
    *,
    max_calls: int = 10_000,
    repeats: int = 1,
    progress: bool | None = None,
) -> GuaranteeResult:
    """Boost a learner by searching for the costs under which it has an edge.

    It guesses a margin and bisects on `alpha`, the cost of a false positive, halving the guess when the
    bisection fails. If `max_calls` run out, the result is the best attempt, UNDECIDED.

    For a learner that misses its region on fewer than a third of its calls, set `repeats`. Each round then
    calls it that often, and plays the mixture whose errors are a centerpoint of theirs.

    >>> def fit(X, y, q, costs):    # no false negatives, and a false positive 60% of the time
    ...     return lambda X: torch.stack([0.4 * (X[:, 0] == 0), 1 - 0.4 * (X[:, 0] == 0)], 1)
    >>> result = boost_adaptive(WeakLearner(fit, torch.tensor([[0], [0], [1]])), [0, 0, 1])
    >>> result.boostable, result.alpha
    (tensor(True), tensor(0.2500, dtype=torch.float64))
    """
    task = binary_task(require_learner(weak_learner), y)
    repeats = require_integer(repeats, "repeats", 1, 200)
    oracle = _WatchingOracle(weak_learner, task, repeats)
    budget, best = require_integer(max_calls, "max_calls", repeats), None

    def better(attempt: BoostResult | None) -> GuaranteeResult | None:
        if attempt is None:
            return best and dataclasses.replace(best, calls=oracle.calls)
        if best is not None and best.upper / best.threshold <= attempt.upper / attempt.threshold:
            return better(None)
        ruled_out = ((0, 1),) if attempt.boostable else ()
        return GuaranteeResult(
            **attempt._fields(), alpha=attempt._costs[1, 0], calls=oracle.calls, ruled_out=ruled_out
        )

    margin, low, high, failures = _FIRST_MARGIN, 0.0, 1.0, 0
    while (
        (rounds := (budget - oracle.calls) // repeats)
        and margin > _LAST_MARGIN
        and not (best and best.boostable)
    ):
        alpha = (low + high) / 2
        oracle.aim(alpha, margin)
        threshold = task.costs.new_tensor([alpha * (1 - alpha)])
        try:
            best = better(
                run_game(weak_learner, oracle, oracle.task, threshold, Settings(rounds, progress=progress))
            )
        except (WeakLearnerError, Interrupted) as stop:
            stop.result = better(stop.result)
            raise
        fp, fn = oracle.errors
        low, high = (alpha, high) if 1 - 2 * alpha - fp + fn >= 0 else (low, alpha)  # the margin's slope
        if (failures := failures + 1) >= math.log2(3 / margin):
            margin, low, high, failures = margin / 2, 0.0, 1.0, 0
    assert best is not None
    return best


class _WatchingOracle(LearnerOracle):
    """Halts the run when a round's errors have less than the guessed margin."""

    def __init__(self, source: WeakLearner, task: Task, repeats: int) -> None:
        super().__init__(source, task)
        self._repeats = repeats

    def aim(self, alpha: float, margin: float) -> None:
        self.task = dataclasses.replace(
            self.task, costs=binary_costs(alpha, 1 - alpha).to(self.source._device)[None]
        )
        self._alpha, self._margin, self.halted = alpha, margin, False
        self._predictors = []

    def answer(self, problem: int, q: Tensor, costs: Tensor) -> tuple[Predictor, Tensor]:
        predictors, dice = zip(*(self.call(problem, q, costs) for _ in range(self._repeats)))
        errors = torch.stack([self.confusion(q, each)[[1, 0], [0, 1]] for each in dice])
        shares = centerpoint(errors)
        fp, fn = self.errors = (shares @ errors).tolist()
        self.halted = self._alpha * (1 - self._alpha - fp) - (1 - self._alpha) * fn < self._margin
        used = [(share, predictors[call], dice[call]) for call, share in enumerate(shares.tolist()) if share]
        voters = [(share, predict) for share, predict, _ in used]
        mixed = torch.stack([share * each for share, _, each in used]).sum(0)
        return lambda X: torch.stack([share * predict(X) for share, predict in voters]).sum(0), mixed


def centerpoint(points: Tensor) -> Tensor:
    """Weights `[n]` that average `points [n, 2]` to a point of every convex set that holds over two thirds of them.

    It is enough to lie in every such half-plane whose edge passes through two of the points, or is
    parallel to an axis. Finding the weights is then a game against those half-planes, of value 0 at most.
    """
    if len(points) == 1:
        return points.new_ones(1)
    first, second = torch.triu_indices(len(points), len(points), 1, device=points.device)
    along = torch.nn.functional.normalize(points[first] - points[second], eps=1e-300)
    normals = torch.cat([along.flip(1) * along.new_tensor([1, -1]), torch.eye(2).to(along)])
    heights = points @ torch.cat([normals, -normals]).T
    return solve_game(heights - heights.kthvalue(2 * len(points) // 3 + 1, 0).values, tol=1e-8).row

"""`boost`: checks a batch of games, fits it to the memory budget, and plays it."""

import dataclasses
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

from ...games.thresholds import pair_thresholds
from ...hypotheses.base import Hypotheses, Oracle, Task, require_hypotheses
from ...hypotheses.finite import FiniteClass
from ...hypotheses.learner import WeakLearnerError
from ...hypotheses.mistakes import MistakeMatrix
from ...runtime import memory as budgets
from ...runtime.checkpoint import Journal, fingerprint
from ...runtime.files import PathLike
from ...runtime.inputs import ArrayLike, first_true, member, refuse_entries, require_integer, require_number
from ..driver import Interrupted, Run, play
from ..ensemble import Ensemble
from .certificate import ROUNDING, Outcome, stacked, verdict_of
from .hedge_player import HedgeRule
from .result import BoostResult, History

_WARM_UP_ROUNDS = 128  # of Hedge, to find the linear program's first hypotheses and points


@dataclass(frozen=True)
class Settings:
    rounds: int = 1000
    tol: float = 0.01
    method: str = "hedge"
    slack: float = 0.0
    working_set: bool = True
    memory: float | None = None
    checkpoint: PathLike | None = None
    progress: bool | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "rounds", require_integer(self.rounds, "rounds", 1, 2**31 - 1))
        object.__setattr__(self, "tol", require_number(self.tol, "tol", 0, closed=True))
        object.__setattr__(self, "slack", require_number(self.slack, "slack", 0, 1, closed=True))
        if self.method not in ("hedge", "lp"):
            raise ValueError(f"method is {self.method!r}; it must be 'hedge' or 'lp'")
        if self.memory is not None:
            require_number(self.memory, "memory", 0)


def boost(
    hypotheses: Hypotheses,
    y: ArrayLike,
    costs: ArrayLike | None = None,
    *,
    rounds: int = 1000,
    tol: float = 0.01,
    method: Literal["hedge", "lp"] = "hedge",
    slack: float = 0.0,
    working_set: bool = True,
    memory: float | None = None,
    checkpoint: PathLike | None = None,
    progress: bool | None = None,
) -> BoostResult:
    """Find a vote of `hypotheses` that gets every label of `y [N]` right, or a proof that there is none.

    One game is played for each matrix in `costs [..., k, k]`, indexed `[predicted, true]` (0-1 costs by
    default), and each gives the result that it would give alone.

    Args:
        rounds: The most rounds of Hedge.
        tol: A problem stops once its verdict is decided and `upper - lower <= tol * threshold`.
        method: "lp" finds the exact, sparse optimum of a `Pool` or `Stumps`, whatever `rounds` and `tol`.
        slack: The share of points that may be given up. BOOSTABLE then proves that fewer are wrong.
        working_set: Whether a pool of 8,192 or more is scanned in full only at the checks of the bounds.
        memory: A budget in bytes beyond the data. The batch is split to fit it, with the same results.
        checkpoint: A file that keeps the work. The same call resumes from it, also with more `rounds`.
        progress: Whether to show a bar. By default it shows on a terminal.

    >>> from torchboost import Stumps
    >>> result = boost(Stumps([[0], [1], [2], [3], [4], [5]]), [0, 0, 1, 1, 0, 0], method="lp")
    >>> result.boostable, round(float(result.upper), 6)
    (tensor(True), 0.333333)
    """
    task = require_hypotheses(hypotheses)._task(y, costs)
    with hypotheses._shards.together():
        settings = Settings(rounds, tol, method, slack, working_set, memory, checkpoint, progress)
        threshold = checked_threshold(task)
        if method == "lp" and (not isinstance(hypotheses, FiniteClass) or hypotheses._by_point.count > 1):
            raise ValueError(
                "method='lp' needs an exact search of all the points: a Pool, or Stumps that are not sharded"
            )
    working_set = working_set and method == "hedge"  # a short warm-up would not repay filling it
    return run_game(hypotheses, hypotheses._oracle(task, working_set), task, threshold, settings)


def checked_threshold(task: Task) -> Tensor:
    """The least V_J `[B]` over pairs of labels, for labels and costs with which boosting makes sense."""
    require_two_classes(task)
    costs = task.costs.view(*task.batch, task.classes, task.classes)
    diagonal = torch.eye(task.classes, dtype=torch.bool, device=costs.device)
    refuse_entries(
        costs,
        (costs != 0) & diagonal,
        "costs",
        2,
        "a right answer must cost 0, so subtract each column's diagonal entry",
    )
    if (index := first_true(costs.amax((-2, -1)) == 0)) is not None:
        raise ValueError(f"costs is all zeros{member(index)}; some mistake must cost something")
    values, pairs = pair_thresholds(costs)
    if (index := first_true(values <= 1e-14 * costs.amax((-2, -1))[..., None])) is not None:
        first, second = pairs[index[-1]].tolist()
        free = int(costs[index[:-1]][:, [first, second]].amax(1).argmin())
        raise ValueError(
            f"costs cannot tell the labels {first} and {second} apart{member(index[:-1])}: costs[{free}, {first}] and "
            f"costs[{free}, {second}] are 0 or next to it, so the pair's threshold is 0. Give every "
            "mistake a positive cost"
        )
    return values.amin(-1).flatten()


def require_two_classes(task: Task) -> None:
    if task.present < 2:
        raise ValueError(
            f"y holds only one class, {task.coding.decode(task.labels[0]).item()}; boosting needs at least two"
        )


def run_game(
    source: Hypotheses, oracle: Oracle, task: Task, threshold: Tensor, settings: Settings
) -> BoostResult:
    shards, scale = source._shards, task.costs.amax((1, 2))
    rules = settings.tol, settings.method, settings.slack, settings.working_set
    shards.require_same(
        (settings.rounds, *rules, settings.checkpoint is None), "rounds, tol, method, slack and working_set"
    )
    shards.require_same(
        fingerprint(task.costs, task.labels if source._by_point is not shards else None)[:12],
        "costs (and, for a pool, labels), by checksum",
    )
    step = _problems_at_a_time(source, task, settings)
    job = fingerprint(task.costs, rules, *source._digest(task)) if settings.checkpoint is not None else ""
    parts = torch.arange(len(scale), device=scale.device).split(step)
    outcomes: list[Outcome] = []
    witness = scale.new_empty(len(scale), source._points) if len(parts) > 1 else None
    stop: BaseException | None = None

    total = settings.rounds * len(parts) if settings.method == "hedge" else None
    with Run(total, settings.progress, Journal(settings.checkpoint, job, shards), shards) as run:
        for number, part in enumerate(parts):
            run.journal.open(f"{number * step}+{len(part)}")
            costs, target = task.costs[part] / scale[part, None, None], threshold[part] / scale[part]
            oracle.focus(part, costs, run.journal)
            outcome, stop = _play_hedge(source, oracle, task, target, settings, run)
            if isinstance(source, FiniteClass):
                outcome = _finish_exactly(source, task, costs, target, outcome, settings, run)
            if witness is not None:
                witness[part] = outcome.witness
                outcome = dataclasses.replace(outcome, witness=witness[part[:0]])
            outcomes.append(outcome)
        whole = _joined(outcomes)
        result = _result(
            oracle, task, threshold, whole if witness is None else dataclasses.replace(whole, witness=witness)
        )
    if isinstance(stop, WeakLearnerError):
        stop.result = result
        raise stop
    if stop is not None:
        raise Interrupted(result)
    return run.deliver(result)


def _play_hedge(
    source: Hypotheses, oracle: Oracle, task: Task, target: Tensor, settings: Settings, run: Run
) -> tuple[Outcome, BaseException | None]:
    """Also returns what stopped an outside learner, after which the rounds before still stand."""
    rounds, tol = (settings.rounds, settings.tol) if settings.method == "hedge" else (_WARM_UP_ROUNDS, 0.01)
    rule, stop = (
        HedgeRule(oracle, task.labels, target, tol, settings.slack, source._by_point, source._costly),
        None,
    )
    try:
        play(rule, lambda weights: oracle.respond(*weights), rounds, run)
    except (WeakLearnerError, KeyboardInterrupt) as error:
        if not (source._costly and rule.round):
            raise
        stop = error
    if settings.method == "hedge" or run.interrupted:
        run.journal.close()
    return rule.outcome(), stop


def _finish_exactly(
    source: FiniteClass,
    task: Task,
    costs: Tensor,
    target: Tensor,
    start: Outcome,
    settings: Settings,
    run: Run,
) -> Outcome:
    if settings.method == "lp":
        from .lp_player import LinearProgramRule

        outcomes = []
        for own, threshold, ids, witness in zip(costs, target.tolist(), start.ids, start.witness):
            rule = LinearProgramRule(source, task, own, threshold, settings.slack, ids, witness, run.journal)
            play(rule, rule.respond, None, run)
            outcomes.append(rule.outcome())
        return _joined(outcomes)
    if settings.slack:  # the witness was diluted to fit the cap, and proves a little more than was claimed
        lower = MistakeMatrix(source, task)._argmin(start.witness, costs)[0] * (1 - ROUNDING)
        start.lowers[:] = torch.where(start.lowers == start.lowers[:, -1:], lower[:, None], start.lowers)
    return start


def memory_needed(
    source: Hypotheses, problems: int, classes: int, slack: float, working_set: bool
) -> tuple[int, int]:
    """The bytes for the whole batch, and for each problem in play. docs/scale.md has them as formulas."""
    shared, each = source._scratch(classes, working_set)
    shared += 8 * problems * source._points  # the witnesses
    each += (34 if classes == 2 else 38) * source._points
    return shared, each + (56 * sum(source._by_point.share(source._points)) if slack else 0)


def _problems_at_a_time(source: Hypotheses, task: Task, settings: Settings) -> int:
    problems, points = len(task.costs), source._points
    shared, each = memory_needed(source, problems, task.classes, settings.slack, settings.working_set)
    available = budgets.budget(settings.memory, source._device)
    with source._shards.together():
        least = problems if source._costly else 1
        job = f"boosting {problems} cost setting(s) on {points:,} points"
        budgets.require(
            shared + least * each, available, job, "raise memory=, pass fewer costs, or shard the data"
        )
    most = min(source._shards.share((available - shared) // each))
    return -(-problems // -(-problems // most))  # in equal parts


def _joined(outcomes: list[Outcome]) -> Outcome:
    if len(outcomes) == 1:
        return outcomes[0]
    ids, counts, witness, rounds, lowers, uppers = (
        [getattr(part, field.name) for part in outcomes] for field in dataclasses.fields(Outcome)
    )
    votes = stacked(counts, repeat_last=False)
    voters = stacked(ids, repeat_last=True)
    voters = torch.where(votes > 0, voters, voters[:, :1])
    return Outcome(
        voters,
        votes,
        torch.cat(witness),
        torch.cat(rounds),
        stacked(lowers, repeat_last=True),
        stacked(uppers, repeat_last=True),
    )


def _result(oracle: Oracle, task: Task, threshold: Tensor, outcome: Outcome) -> BoostResult:
    def batched(part: Tensor) -> Tensor:
        return part.reshape((*task.batch, *part.shape[1:]))

    scale = task.costs.amax((1, 2))[:, None]
    history = History(batched(outcome.lowers * scale), batched(outcome.uppers * scale))
    lower, upper, threshold = (
        history.lower[..., -1].clone(),
        history.upper[..., -1].clone(),
        batched(threshold),
    )
    voters = oracle.voters(outcome.ids.unique())
    ensemble = Ensemble(
        voters, batched(outcome.ids), batched(outcome.counts), batched(task.costs), upper.clone(), task.coding
    )
    verdict = verdict_of(lower, upper, threshold, batched(scale[:, 0]))
    return BoostResult(
        verdict,
        lower,
        upper,
        threshold,
        batched(outcome.witness),
        batched(outcome.rounds),
        history,
        ensemble,
        batched(task.costs),
    )

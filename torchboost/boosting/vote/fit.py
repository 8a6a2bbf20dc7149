"""`fit_vote`: checks its arguments, chooses the penalty, and fits the vote."""

import math
import warnings
from typing import NamedTuple

import torch
from torch import Tensor

from ...games.costs import require_some_cost
from ...hypotheses.oracle import Oracle, require_oracle
from ...hypotheses.task import Task
from ...runtime import memory as budgets
from ...runtime.checkpoint import fingerprint
from ...runtime.files import PathLike
from ...runtime.inputs import (
    ArrayLike,
    as_float64,
    as_tensor,
    require_integer,
    require_non_negative,
    require_number,
)
from ...runtime.sampling import class_counts, deal, scrambled
from ...runtime.shards import Shards
from ..driver import Run
from .committee import Committee
from .log_loss import LogLoss, Points
from .penalty import Fold, choose_penalty, make_folds
from .result import Vote
from .search import Recruiter
from .vote_player import Standing, VotePlayer

_NEGLIGIBLE = 1e-100  # a sample weight this far below the largest counts as 0


class _Rules(NamedTuple):
    """The settings that shape the searches, and so must match those of a checkpoint."""

    penalty: float | None
    max_voters: int | None
    seed: int
    folds: int
    tol: float

    @property
    def fits_at_once(self) -> int:
        """One for each fold, unless the penalty is given."""
        return self.folds if self.penalty is None else 1


class _Sample(NamedTuple):
    """This rank's `labels [N]` and `weights [N]`. `counts` are each label's rows with weight, on all ranks."""

    labels: Tensor
    weights: Tensor
    counts: list[int]


def fit_vote(
    hypotheses: Oracle,
    y: ArrayLike,
    costs: ArrayLike | None = None,
    *,
    penalty: float | None = None,
    max_voters: int | None = None,
    sample_weight: ArrayLike | None = None,
    seed: int = 0,
    folds: int | ArrayLike = 5,
    tol: float = 1e-3,
    rounds: int = 2000,
    memory: float | None = None,
    checkpoint: PathLike | None = None,
    progress: bool | None = None,
) -> Vote:
    """Fit the vote of `hypotheses` that predicts the labels `y [N]` best, however noisy they are.

    It is L1-penalised logistic regression over the whole class, with weights that may not be negative. The vote
    gives probabilities, so one fit serves every matrix in `costs [..., k, k]`, indexed `[predicted, true]`. They
    are only the default for `Vote.predict`.

    Args:
        penalty: The price of a unit of weight, beside the mean log loss. A larger one leaves fewer voters. By
            default cross-validation chooses it.
        max_voters: For a short vote. Voters are then added one at a time, each for the most gain. `Vote.gap` still
            compares it with the best vote of any length.
        sample_weight: Non-negative weights `[N]` for the mean. Only their ratios matter.
        seed, folds: Of the cross-validation. Every class needs a row for each fold. `folds` may also be each
            point's fold `[N]`, from 0, or -1 for a point that every fold trains on.
        tol: It stops once `gap <= tol * objective`.
        rounds: The most searches of the class, for the cross-validation and again for the fit.
        memory, checkpoint, progress: As for `boost`.

    >>> from torchboost import Stumps, binary_costs
    >>> X, y = [[0]] * 50 + [[1]] * 50, [0] * 45 + [1] * 5 + [0] * 20 + [1] * 30
    >>> vote = fit_vote(Stumps(X), y, binary_costs(fp=1, fn=[0.1, 1, 20]))
    >>> vote.predict([[0], [1]])
    tensor([[0, 0],
            [0, 1],
            [1, 1]])
    """
    task = require_oracle(hypotheses)._task(y, costs)
    with hypotheses._shards.together():
        require_some_cost(task.batched_costs)
        hands = _as_hands(folds, task.labels)
        rounds = require_integer(rounds, "rounds", 1)
        budget = budgets.budget(memory, task.labels.device)
        weights = _as_weights(sample_weight, task.labels)
    count = folds if hands is None else max(hypotheses._shards.share(int(hands.max()))) + 1
    rules = _as_rules(penalty, max_voters, seed, count, tol, fewest_folds=2 if hands is None else 1)
    _require_ranks_agree(hypotheses, (*rules, rounds, checkpoint is None), task.labels, weights)
    _warn_if_labels_count_from_1(task)

    oracle = hypotheses._for_run(task)
    sample = _weighted_sample(task, weights, oracle._by_point)
    _require_enough_rows(task, sample.counts, rules.fits_at_once if hands is None else 1)
    job = () if checkpoint is None else _job(rules, sample, hands, oracle._by_point)
    if hands is None:
        hands = deal(
            sample.labels, sample.weights > 0, task.classes, rules.folds, rules.seed, oracle._by_point
        )
    elif rules.penalty is None:
        _require_sound_folds(task, sample, hands, rules.folds, oracle._by_point)

    with Run.of(oracle, task, job=job, checkpoint=checkpoint, progress=progress) as run:
        recruiter = Recruiter(oracle, run.memo, rules.max_voters, budget)
        recruiter.require_room(task.classes, [0] * rules.fits_at_once)
        points = Points.of(sample.labels, task.classes, oracle._by_point)
        penalty = rules.penalty
        if penalty is None:
            penalty = _cross_validated_penalty(
                run, recruiter, make_folds(points, sample.weights, hands, rules.folds), sample, rounds
            )
        standing = _fit_at(penalty, run, recruiter, LogLoss(points, sample.weights), rules.tol, rounds)

    vote = _as_vote(oracle, task, standing, penalty)
    if not run.stopped:
        _warn_if_unfinished(vote, standing, rules.max_voters, rules.tol)
    return run.deliver(vote)


def _as_rules(
    penalty: float | None, max_voters: int | None, seed: int, folds: int, tol: float, fewest_folds: int
) -> _Rules:
    return _Rules(
        penalty=None if penalty is None else require_number(penalty, "penalty", 0),
        max_voters=None if max_voters is None else require_integer(max_voters, "max_voters", 1),
        seed=require_integer(seed, "seed", 0, 2**32 - 1),
        folds=require_integer(folds, "folds", fewest_folds, 100),
        tol=require_number(tol, "tol", 0, 1),
    )


def _as_hands(folds: int | ArrayLike, labels: Tensor) -> Tensor | None:
    """Each point's fold, if that is what was given."""
    if not hasattr(folds, "__len__"):
        return None
    hands = as_tensor(folds, "folds").to(labels.device)
    if hands.shape != labels.shape or hands.is_floating_point() or hands.min() < -1:
        raise ValueError(
            f"folds must be a number of folds, or {len(labels)} whole numbers from -1 up, one a point"
        )
    return hands.long()


def _require_sound_folds(task: Task, sample: _Sample, hands: Tensor, count: int, shards: Shards) -> None:
    for fold in range(count):
        inside = class_counts(sample.labels, (hands == fold) & (sample.weights > 0), task.classes, shards)
        if not any(inside):
            raise ValueError(f"the fold {fold} has no points; number the folds from 0, with none left out")
        for label, (held, total) in enumerate(zip(inside, sample.counts)):
            if held == total > 0:
                raise ValueError(
                    f"the fold {fold} has every point of the class {task.name_of(label)}; spread them"
                )


def _job(rules: _Rules, sample: _Sample, hands: Tensor | None, shards: Shards) -> tuple[object, ...]:
    """It is known by its repr, so it holds the rules as a plain tuple."""
    own_folds = () if hands is None else (_digest(hands.double(), shards),)
    return "vote", tuple(rules), _digest(sample.weights, shards), *own_folds


def _as_weights(sample_weight: ArrayLike | None, labels: Tensor) -> Tensor:
    if sample_weight is None:
        return torch.ones_like(labels, dtype=torch.float64)
    weights = as_float64(sample_weight, "sample_weight", labels.device)
    if weights.shape != labels.shape:
        raise ValueError(
            f"sample_weight has shape {list(weights.shape)}; expected [{len(labels)}], a weight for each point"
        )
    require_non_negative(weights, "sample_weight", 1)
    return weights


def _require_ranks_agree(
    oracle: Oracle, settings: tuple[object, ...], labels: Tensor, weights: Tensor
) -> None:
    shards = oracle._shards
    shards.require_same(settings, "penalty, max_voters, seed, folds, tol, rounds and checkpoint")
    if oracle._by_point is not shards:  # every rank holds all the points
        shards.require_same(fingerprint(labels, weights)[:12], "labels and sample weights, by checksum")


def _warn_if_labels_count_from_1(task: Task) -> None:
    zeros, *others = task.counts
    if not zeros and sum(count > 0 for count in others) > 1:
        warnings.warn(
            "y has no label 0, so the vote has a class that never occurs. Labels count from 0, in y and in a pool: "
            "subtract 1 if yours count from 1",
            stacklevel=3,
        )


def _weighted_sample(task: Task, weights: Tensor, shards: Shards) -> _Sample:
    """The weights are scaled so that the largest is 1."""
    largest = shards.max(weights.max()).clamp(min=5e-324)  # all may be 0, which is refused later
    weights = weights / largest
    weights = weights.masked_fill(weights < _NEGLIGIBLE, 0)
    counts = class_counts(task.labels, weights > 0, task.classes, shards)
    # A row of weight 0 takes the commonest label, since its own might have no chance and an infinite loss.
    commonest = counts.index(max(counts))
    return _Sample(torch.where(weights > 0, task.labels, commonest), weights, counts)


def _require_enough_rows(task: Task, counts: list[int], needed: int) -> None:
    """`counts` are the rows of each label that have weight."""
    task.require_two_classes()
    present = [label for label, count in enumerate(counts) if count]
    if not present:
        raise ValueError(
            "sample_weight is zero in every row; some rows of two classes need a positive weight"
        )
    if len(present) == 1:
        raise ValueError(
            f"sample_weight gives weight to only one class, {task.name_of(present[0])}; a vote needs two"
        )
    rarest = min(present, key=counts.__getitem__)
    if counts[rarest] < needed:
        fewer_folds = f", or folds={counts[rarest]}" if counts[rarest] > 1 else ""
        raise ValueError(
            f"the class {task.name_of(rarest)} has {counts[rarest]} row(s), too few for the {needed} folds of the "
            f"cross-validation that chooses the penalty; pass penalty={fewer_folds}"
        )


def _digest(weights: Tensor, shards: Shards) -> Tensor:
    """A sum that changes with any weight, but not with the sharding."""
    before = shards.before(len(weights))
    positions = before + torch.arange(len(weights), device=weights.device)
    return shards.sum(scrambled(weights.view(torch.int64) ^ scrambled(positions, 0), 1).sum()[None])


def _cross_validated_penalty(
    run: Run, recruiter: Recruiter, folds: list[Fold], sample: _Sample, rounds: int
) -> float:
    run.say("choosing the penalty")
    path = choose_penalty(recruiter, folds, sum(sample.counts), rounds, run)
    if not (path.over or run.stopped):
        warnings.warn(f"the search for the penalty ran out of its {rounds} rounds; allow more", stacklevel=3)
    return path.best_penalty


def _fit_at(
    penalty: float, run: Run, recruiter: Recruiter, loss: LogLoss, tol: float, rounds: int
) -> Standing:
    run.say("fitting the vote")
    player = VotePlayer(recruiter, [Committee(loss)], penalty, tol, f"vote at {penalty!r}")
    (standing,) = run.play(player, rounds)
    return standing


def _as_vote(oracle: Oracle, task: Task, standing: Standing, penalty: float) -> Vote:
    committee = standing.committee
    device = task.labels.device
    weights, order = committee.weights.sort(descending=True, stable=True)
    objective = committee.objective(penalty)
    return Vote(
        hypotheses=committee.ids[order].to(device),
        weights=weights.to(device),
        intercept=committee.intercept.to(device),
        penalty=task.costs.new_tensor(penalty),
        objective=task.costs.new_tensor(objective),
        gap=task.costs.new_tensor(max(objective - standing.lower, 0) if oracle.exact else math.inf),
        _voters=oracle._voters(committee.ids.unique().to(device), task.classes),
        _costs=task.batched_costs,
        _coding=task.coding,
    )


def _warn_if_unfinished(vote: Vote, standing: Standing, max_voters: int | None, tol: float) -> None:
    share = float(vote.gap / vote.objective)
    if share <= tol or len(vote.weights) == max_voters:
        return
    if not standing.finished:
        warnings.warn(
            "the vote was still improving when its rounds ran out; allow more, or raise the penalty",
            stacklevel=3,
        )
    elif math.isfinite(share):
        warnings.warn(
            f"rounding stalled the vote at a gap of {share:.1e} of its objective, above tol={tol:g}; the gap holds",
            stacklevel=3,
        )

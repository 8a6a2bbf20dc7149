"""`fit_vote` on a table: on its stumps, trees or rules, or on its columns as a pool."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from torch import Tensor

from ..boosting.driver import Interrupted
from ..boosting.vote.fit import fit_vote
from ..boosting.vote.result import Vote
from ..hypotheses.binned import BinnedTable
from ..hypotheses.joint import require_searchable
from ..hypotheses.oracle import Oracle
from ..hypotheses.rules import MAX_TESTS, Rules
from ..runtime.checkpoint import chapter
from ..runtime.inputs import require_integer, require_number
from ..tables.data import Data
from ..tables.voter_columns import VoterColumns
from .model import Stakes
from .rows import binned_for_voters, chosen_rows, voters_on
from .scorecard.drafting import as_scorecard
from .scorers import PoolScorer, Trained, VoteScorer, on_the_cpu
from .settings import Running, Settings

_FOLDS = 5
_ROUNDS = 2000
_FEWEST_ROWS = 64  # below this, folds say little about the penalty


class _Fitted(NamedTuple):
    vote: Vote
    interrupted: bool


@dataclass(frozen=True)
class RuleSettings(Running):
    """Those of `RuleClassifier`."""

    max_rules: int | None
    tests: int
    bins: int
    penalty: float | None

    @classmethod
    def checked(cls, params: dict[str, Any], running: Running) -> Self:
        most = params["max_rules"]
        return cls(
            max_rules=None if most is None else require_integer(most, "max_rules", 1),
            tests=require_integer(params["tests"], "tests", 1, MAX_TESTS),
            bins=params["bins"],
            penalty=None if params["penalty"] is None else require_number(params["penalty"], "penalty", 0),
            **vars(running),
        )


def fit_table_vote(settings: Settings, data: Data, stakes: Stakes) -> Trained:
    binning, bins = binned_for_voters(settings, data)
    rows = chosen_rows(data, bins, data.weights > 0)
    voters = voters_on(BinnedTable(binning, rows.bins, data.shards), settings)
    fitted = _fit(voters, rows.labels, rows.weights, data, settings, rounds=settings.max_iter)
    return Trained(on_the_cpu(VoteScorer(fitted.vote)), fitted.interrupted)


def fit_pool_vote(settings: Settings, data: Data, stakes: Stakes) -> Trained:
    if data.shards.count > 1:
        raise ValueError("a table of predictions cannot be sharded by row; run one process")
    columns = VoterColumns.fit(data.table, stakes.classes, stakes.positive)
    chosen = data.weights > 0
    pool = columns.pool(data.table, settings.device, rows=chosen)
    columns.warn_if_reversed(pool, data.labels[chosen])
    fitted = _fit(pool, data.labels[chosen], data.weights[chosen], data, settings, rounds=settings.max_iter)
    return Trained(on_the_cpu(PoolScorer(columns, fitted.vote)), fitted.interrupted)


def fit_scorecard(settings: RuleSettings, data: Data, stakes: Stakes) -> Trained:
    data.require_rows()
    require_searchable(data.table.shape, "tests", settings.tests, settings.bins, data.shards)
    binning, bins = data.binned(settings.device, settings.bins, round_edges=True)
    rows = chosen_rows(data, bins, data.weights > 0)
    rules = Rules._on(BinnedTable(binning, rows.bins, data.shards), settings.tests)
    size = max(sum(data.counts()), float(data.masses().sum()))  # a weight of 2 is two rows
    penalty = settings.penalty or (_chance_edge(size) if size < _FEWEST_ROWS else None)
    fitted = _fit(rules, rows.labels, rows.weights, data, settings, penalty=penalty, most=settings.max_rules)
    card = as_scorecard(fitted.vote, rows, data.shards, rules._count(data.classes))
    return Trained(card, fitted.interrupted)


def _fit(
    hypotheses: Oracle,
    labels: Tensor,
    weights: Tensor,
    data: Data,
    running: Running,
    *,
    rounds: int = _ROUNDS,
    penalty: float | None = None,
    most: int | None = None,
) -> _Fitted:
    counts = data.counts()
    if penalty is None and min(counts) == 1:  # that rules out cross-validation
        penalty = _chance_edge(sum(counts))
    try:
        vote = fit_vote(
            hypotheses,
            labels,
            penalty=penalty,
            max_voters=most,
            sample_weight=weights,
            seed=running.seed,
            folds=max(2, min(_FOLDS, *counts)),
            rounds=rounds,
            checkpoint=chapter(running.checkpoint, "vote"),
            progress=running.progress,
        )
    except Interrupted as stop:
        return _Fitted(stop.result, interrupted=True)
    return _Fitted(vote, interrupted=False)


def _chance_edge(rows: float) -> float:
    """About the edge that chance gives a stump."""
    return 0.25 / math.sqrt(rows)

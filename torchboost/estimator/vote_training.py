"""`algorithm="vote"`: `fit_vote` on the stumps or the trees of a table."""

import math

from ..boosting.driver import Interrupted
from ..boosting.vote.fit import fit_vote
from ..hypotheses.binned import BinnedTable
from ..runtime.checkpoint import chapter
from ..tables.data import Data
from .model import Stakes
from .rows import chosen_rows, voters_on
from .scorers import Trained, VoteScorer, on_the_cpu
from .settings import Settings

_FOLDS = 5


def fit_table_vote(settings: Settings, data: Data, stakes: Stakes) -> Trained:
    data.require_rows()
    binning, bins = data.binned(settings.device)
    rows = chosen_rows(data, bins, data.weights > 0)
    counts = data.counts()
    # A class of one row rules out cross-validation. The penalty is then about the edge that chance gives a stump.
    penalty = 0.25 / math.sqrt(sum(counts)) if min(counts) == 1 else None
    interrupted = False
    try:
        vote = fit_vote(
            voters_on(BinnedTable(binning, rows.bins, data.shards), settings.max_depth),
            rows.labels,
            penalty=penalty,
            sample_weight=rows.weights,
            seed=settings.seed,
            folds=max(2, min(_FOLDS, *counts)),
            rounds=settings.max_iter,
            checkpoint=chapter(settings.checkpoint, "vote"),
            progress=settings.progress,
        )
    except Interrupted as stop:
        vote = stop.result
        interrupted = True
    return Trained(on_the_cpu(VoteScorer(vote)), interrupted)

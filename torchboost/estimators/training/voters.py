"""The stumps or trees that a vote and a game choose from, and the bins that they need."""

from torch import Tensor

from ...hypotheses.binned_class import BinnedTable
from ...hypotheses.stumps.stumps import Stumps
from ...hypotheses.trees.trees import Trees, require_exact_search
from .data import TrainingData
from .settings import Settings


def binned_for_voters(settings: Settings, data: TrainingData, folds: Tensor | None = None) -> BinnedTable:
    data.require_rows()
    if settings.exact:
        require_exact_search(data.table.shape, settings.max_depth or 1, settings.bins, data.shards)
    return data.binned(settings.device, settings.bins, folds=folds)


def voters_on(table: BinnedTable, settings: Settings) -> Stumps | Trees:
    depth = settings.max_depth or 1
    return Stumps.on(table) if depth == 1 else Trees.on(table, depth, settings.exact)

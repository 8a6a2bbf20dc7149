"""The rows that a fit trains on, binned and on its device."""

import dataclasses

from torch import Tensor

from ...boosting.forest.rows import Rows
from ...hypotheses.binned_class import BinnedTable
from ...hypotheses.stumps.stumps import Stumps
from ...hypotheses.trees.trees import Trees, require_exact_search
from .data import Binned, Data
from .settings import Settings

CROSS_FITTING_FOLDS = 5


def chosen_rows(data: Data, bins: Tensor, chosen: Tensor) -> Rows:
    if not chosen.all():
        bins = bins[:, chosen.to(bins.device)].contiguous()
    return Rows(bins, data.labels[chosen].to(bins.device), data.weights[chosen].to(bins.device))


def validation_rows(data: Data, bins: Tensor) -> list[Rows]:
    """The user's own, if there are any."""
    if data.validation is None:
        return []
    return [chosen_rows(dataclasses.replace(data, weights=data.validation.float()), bins, data.validation)]


def binned_for_voters(settings: Settings, data: Data, folds: Tensor | None = None) -> Binned:
    data.require_rows()
    if settings.exact:
        require_exact_search(data.table.shape, settings.max_depth or 1, settings.bins, data.shards)
    return data.binned(settings.device, settings.bins, folds=folds)


def voters_on(table: BinnedTable, settings: Settings) -> Stumps | Trees:
    depth = settings.max_depth or 1
    return Stumps.on(table) if depth == 1 else Trees.on(table, depth, settings.exact)

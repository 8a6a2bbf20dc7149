"""The rows that a fit trains on, binned and on its device."""

from torch import Tensor

from ..boosting.forest_player import Rows
from ..hypotheses.binned import BinnedTable
from ..hypotheses.stumps import Stumps
from ..hypotheses.trees import Trees
from ..tables.data import Data


def chosen_rows(data: Data, bins: Tensor, chosen: Tensor) -> Rows:
    if not chosen.all():
        bins = bins[:, chosen.to(bins.device)].contiguous()
    return Rows(bins, data.labels[chosen].to(bins.device), data.weights[chosen].to(bins.device))


def voters_on(table: BinnedTable, depth: int | None) -> Stumps | Trees:
    return Stumps._on(table) if depth in (None, 1) else Trees._on(table, depth or 1)

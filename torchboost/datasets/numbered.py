"""A table in the form that a class of hypotheses takes: a matrix of numbers, or a pool.

Those know nothing of text, so whoever calls them has to number the categories and the labels. A sweep does that
as the classifier does, so that its proof and its decisions read the table alike.
"""

import warnings

import torch
from torch import Tensor

from ..hypotheses.oracle import Oracle
from ..hypotheses.pool import Pool
from ..tables.encoding import Encoder
from ..tables.voter_columns import VoterColumns
from .dataset import Labelled

_CPU = torch.device("cpu")


class Numbered:
    """The categories are learnt from the rows outside the mask `test`."""

    def __init__(self, table: Labelled, test: Tensor) -> None:
        weights = table.weights_without(test)
        shards = table.shards
        with shards.together():
            if not weights.any():
                raise ValueError(f"rank {shards.rank} is left with no row to train on; use fewer ranks")
        self._columns = table.features
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)  # the classifier gives them
            self._encoder = Encoder.fit(self._columns, table.codes, weights, len(table.classes), shards)

    def rows(self, chosen: Tensor, device: torch.device = _CPU) -> Tensor:
        """The features `[n, d]` of the rows that a mask or a list of places chooses."""
        return self._encoder.transform(self._columns[chosen.numpy()], warn=False).to(device)


class Pooled:
    """Each column is a hypothesis."""

    def __init__(self, table: Labelled) -> None:
        if table.shards.count > 1:
            raise ValueError("--pool cannot share the rows among ranks; run one process")
        self._columns = table.features
        self._voters = VoterColumns.fit(self._columns, table.classes, table.positive)

    def rows(self, chosen: Tensor, device: torch.device) -> Oracle:
        values, names, are_chances = self._voters.predictions(self._columns, device, rows=chosen)
        return Pool.from_probabilities(values, names) if are_chances else Pool(values, names)

"""A table as the matrix of numbers that `Stumps` and `Trees` take.

They know nothing of text, so whoever calls them has to number the categories. A sweep numbers them as the
classifier does, so that its proof speaks of the same stumps as its decisions.
"""

from torch import Tensor

from ..tables.columns import as_table
from ..tables.encoding import Encoder
from .tables import Labelled


class Numbered:
    """The categories are learnt from the rows outside the mask `test`."""

    def __init__(self, table: Labelled, test: Tensor) -> None:
        weights = table.weights_without(test)
        shards = table.shards
        with shards.together():
            if not weights.any():
                raise ValueError(f"rank {shards.rank} is left with no row to train on; use fewer ranks")
        self._columns = as_table(table.features)
        self._encoder = Encoder.fit(self._columns, table.codes, weights, len(table.classes), shards)

    def rows(self, chosen: Tensor) -> Tensor:
        """The features `[n, d]` of the rows that a mask or a list of places chooses."""
        return self._encoder.transform(self._columns[chosen.numpy()], warn=False)

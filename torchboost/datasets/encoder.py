"""Tables in the forms that the classes of hypotheses take: a matrix of numbers, or a pool."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from ..data.columns import Table, read_by, table_or_raw
from ..data.encoding import Encoder
from ..data.schema import Schema
from ..data.voter_columns import VoterColumns
from ..estimators.scorers import pool_of
from ..hypotheses.seam import Oracle


@dataclass(frozen=True, repr=False)
class NumberEncoder:
    """Turns a table into numbers `[n, d]`, with a code for each category."""

    _schema: Schema
    _categories: Encoder
    _device: torch.device

    def __call__(self, X: Any) -> Tensor:
        return self._categories.transform(_read(self._schema, X)).to(self._device)


@dataclass(frozen=True, repr=False)
class PoolEncoder:
    """Turns a table of predictions into a pool."""

    _schema: Schema
    _voters: VoterColumns
    _device: torch.device

    def __call__(self, X: Any) -> Oracle:
        predictions = self._voters.predictions(_read(self._schema, X), self._device)
        if self._voters.positive == 1:
            return pool_of(predictions)
        # A column that has been turned round gets another name, or a vote would take the raw one for it.
        columns = zip(predictions.names, self._voters.gives_labels)
        names = [name if gives_labels else f"1 - {name}" for name, gives_labels in columns]
        return pool_of(predictions._replace(names=names))


def _read(schema: Schema, X: Any) -> Table | Tensor:
    return read_by(schema, table_or_raw(X, schema.names))

"""What stumps, rules and trees share: a binned table."""

import copy
from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor
from torch.distributed import ProcessGroup

from ..data.columns import Table, require_exact, schema_of, training_table, units_of
from ..data.conversion import Unreadable
from ..data.encoding import Encoder
from ..data.frames import as_matrix, has_columns
from ..forest.binning import MAX_BINS, Binning, digest
from ..forest.trees import TreeStore
from ..runtime.inputs import MAX_CLASSES, ArrayLike, require_integer
from ..runtime.shards import Shards
from .built_in import as_ids, as_losses, takes_one_id
from .numbered_class import Numbered
from .seam import Oracle
from .task import Task


def numeric_table(X: Any, shards: Shards) -> Table | Tensor:
    """Read `X` as numbers. Categories are refused, since only the labels could put them in a good order."""
    if not any(shards.share(has_columns(X))):
        with shards.together():
            if not isinstance(X, Table):
                matrix = as_matrix(X)
                require_exact(matrix)
                return matrix
            X.require_numbers()
            return X
    try:
        return training_table(X, shards, numeric=True)
    except Unreadable as error:
        raise ValueError(
            f"{error}. For a frame with text, use Dataset(X, y).encoder(), or a classifier"
        ) from None


@dataclass(frozen=True)
class BinnedTable:
    """This rank's rows as uint8 `bins [D, N]`."""

    binning: Binning
    bins: Tensor
    shards: Shards

    @classmethod
    def of(cls, X: Any, bins: int, names: list[str] | None, group: ProcessGroup | None) -> Self:
        shards = Shards(group)
        table = numeric_table(X, shards)
        schema = schema_of(table)
        with shards.together():
            features = Encoder().transform(table)
            bins = require_integer(bins, "bins", 2, MAX_BINS)
            if not len(features):
                raise ValueError("X has no rows")
            names = schema.names if names is None else [str(name) for name in names]
            if names is not None and len(names) != features.shape[1]:
                raise ValueError(
                    f"feature_names has {len(names)} entries, but X has {features.shape[1]} features"
                )
        shards.require_same(
            (features.shape[1], bins, features.dtype), "number of features, of bins, and dtype"
        )
        units = units_of(table) if isinstance(table, Table) else ()
        binning = Binning.fit(features, bins, shards, names=names, units=units, schema=schema)
        return cls(binning, binning.apply(features), shards)


class BinnedClass(Oracle):
    """A class of hypotheses on a table that is sharded by row."""

    _device: torch.device

    @classmethod
    def on(cls, table: BinnedTable, *settings: Any, **named: Any) -> Self:
        """Build the class on a table that is already binned, with the settings that its `_adopt` takes."""
        hypotheses = cls.__new__(cls)
        hypotheses._adopt(table, *settings, **named)
        return hypotheses

    def to(self, device: torch.device | str) -> Self:
        """Return the class on a device. Its hypotheses keep their ids."""
        moved = copy.copy(self)
        for name, value in vars(moved).items():
            if isinstance(value, Tensor | TreeStore):
                setattr(moved, name, value.to(device))
        moved._device = moved._bins.device
        return moved

    def _adopt(self, table: BinnedTable, *settings: Any, **named: Any) -> None:
        self.points = table.bins.shape[1]
        self._binning = table.binning
        self._bins = table.bins
        self._width = table.binning.width
        self._device = table.bins.device
        self._shards = self._by_point = table.shards

    def _bins_of(self, X: Any) -> Tensor:
        return self._bins if X is None else self._binning.apply(X)

    def _digest(self, task: Task) -> tuple[object, ...]:
        return type(self).__name__, self._binning.edges, digest(self._bins, task.labels, self._shards)


class NumberedByLabels(BinnedClass, Numbered):
    """A class whose ids mean different hypotheses for different numbers of labels."""

    def argmin(self, losses: ArrayLike) -> Tensor:
        """Return the first hypothesis `[B]` of least total loss under `losses [B, N, k]`, to float64 accuracy."""
        values = as_losses(losses, self)
        self._searched_with.add(values.shape[2])
        return self._unlabelled(values.shape[2]).argmin(values)

    @takes_one_id
    def predict(self, ids: ArrayLike, X: Any = None, *, classes: int | None = None) -> Tensor:
        """Return the labels `[len(ids), n]` that hypotheses give to `X [n, D]`, or to the training points.

        What an id means depends on the number of `classes`. By default that is the number with which the class
        has been searched, or 2.
        """
        search = self._unlabelled(self._numbering(classes))
        chosen = as_ids(ids, search.count, self._device)
        bins = self._bins_of(X)
        return self._labels(bins, chosen.to(bins.device), search.task.classes).long()

    def describe(self, id: int, *, classes: int | None = None) -> str:
        """Return one hypothesis in words. `classes` is as for `predict`."""
        search = self._unlabelled(self._numbering(classes))
        chosen = as_ids([id], search.count, self._device)
        return search.keep(chosen).describe(int(chosen), [str(label) for label in range(search.task.classes)])

    def count(self, classes: int | None = None) -> int:
        """Return the number of hypotheses, constants included. `classes` is as for `predict`."""
        return self._unlabelled(self._numbering(classes)).count

    @abstractmethod
    def _labels(self, bins: Tensor, ids: Tensor, classes: int) -> Tensor: ...

    def _adopt(self, table: BinnedTable, *settings: Any, **named: Any) -> None:
        super()._adopt(table)
        self._searched_with: set[int] = set()  # numbers of labels

    def _checked_task(self, y: ArrayLike, costs: ArrayLike | None, name: str) -> Task:
        task = super()._checked_task(y, costs, name)
        self._searched_with.add(task.classes)
        return task

    def _numbering(self, classes: int | None) -> int:
        if classes is not None:
            return require_integer(classes, "classes", 2, MAX_CLASSES)
        if len(self._searched_with) > 1:
            raise ValueError(
                f"these {type(self).__name__.lower()} have been searched with each of "
                f"{sorted(self._searched_with)} labels, which number them differently; pass classes="
            )
        return max(self._searched_with, default=2)

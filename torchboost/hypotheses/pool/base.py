"""What every kind of pool shares: its hypotheses' names, and the voters of its votes."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, NoReturn, Self

import torch
from torch import Tensor

from ...runtime import files
from ...runtime.inputs import ArrayLike, as_codes, as_tensor
from .. import dice
from ..built_in import as_ids
from ..matrix.indexing import Axis, Index
from ..numbered_class import Numbered
from ..task import Task
from .sparse_rows import SparseRows, is_sparse

_TRANSPOSE = "A pool has a row for each hypothesis, so transpose a table that has a column for each"
_ENTRIES = 2**22  # of the voters' predictions that are unpacked at a time


class PoolBase(Numbered):
    """A class that is given by its predictions."""

    _total: int  # of the hypotheses on all ranks
    _names: list[str] | None = None

    @property
    def shape(self) -> torch.Size:
        """The shape `[H, N]`, counting the hypotheses of all ranks."""
        return torch.Size([self._total, self.points])

    def __len__(self) -> int:
        return self._total

    def __array__(self, *_: Any, **__: Any) -> NoReturn:
        raise TypeError("a Pool is no array; call mistakes(y) for its losses, or predict(ids) for its labels")

    def __getitem__(self, index: Any) -> Any:
        """Return the pool of some hypotheses, or with a second index of some points too. One id gives its labels."""
        before, rows, between, points, after = Index.of(index, self.shape)
        if before or between or after or any(getattr(part, "ndim", 1) != 1 for part in (rows, points)):
            raise IndexError(
                "a pool takes an id, a slice, a list or a mask for its hypotheses, and one for its points"
            )
        if isinstance(rows, int):
            return self.predict(rows)[points]  # type: ignore[arg-type, index, call-overload]
        if isinstance(points, int):
            column = self[rows, points : points + 1]
            return column.predict(torch.arange(len(column)))[:, 0]
        if self._shards.count > 1:
            raise IndexError("a sharded pool takes only a single id")
        ids, columns = (
            Axis.whole(size).narrowed(part, self._device).listed(self._device)
            for size, part in zip(self.shape, (rows, points))
        )
        if not len(ids) or not len(columns):
            raise IndexError("the index leaves no hypothesis or no point, and a pool needs one of each")
        pool = self._subset(
            ids, None if isinstance(points, slice) and len(columns) == self.points else columns
        )
        pool._name(self._names and [self._names[number] for number in ids.tolist()], len(ids))
        return pool

    @abstractmethod
    def _subset(self, ids: Tensor, points: Tensor | None) -> Self: ...

    def describe(self, id: int) -> str:
        """Return one hypothesis's name, or its number if the pool has no names."""
        (number,) = as_ids([id], self._total, None).tolist()
        return super().describe(number) if self._names is None else self._names[number]

    def _checked_task(self, y: ArrayLike, costs: ArrayLike | None, name: str) -> Task:
        with self._shards.together():
            if as_tensor(y, "y").shape == (self._total,) != (self.points,):
                raise ValueError(
                    f"y has shape [{self._total}]; expected [{self.points}], one label for each point. {_TRANSPOSE}"
                )
        task = super()._checked_task(y, costs, name)
        if (
            len(task.counts) > self._classes
            and not task.counts[0]
            and all(task.counts[1 : self._classes + 1])
        ):
            raise ValueError(
                f"y has the labels 1 to {self._classes}, but the pool gives 0 to {self._classes - 1}. Labels count "
                "from 0 in both, so subtract 1 from y"
            )
        return task

    @abstractmethod
    def _stored(self, ids: Tensor) -> Tensor:
        """Return these hypotheses' uint8 labels `[m, N]`, or their dice in the stored form."""

    def _name(self, names: Iterable[object] | None, count: int) -> None:
        """Check and share the `names` of this rank's `count` hypotheses."""
        with self._shards.together():
            own = None if names is None else _as_names(names, count)
        self._shards.require_same(own is None, "use of names")
        if own is None:
            return
        self._names = [name for part in self._shards.share(own) for name in part]
        name, times = Counter(self._names).most_common(1)[0]
        if times > 1:
            raise ValueError(f"names has {name!r} {times} times; each hypothesis needs a name of its own")

    def _names_of(self, ids: Tensor) -> dict[int, str] | None:
        return None if self._names is None else {number: self._names[number] for number in ids.tolist()}


def _as_names(names: Iterable[object], count: int) -> list[str]:
    if isinstance(names, Mapping | set | frozenset) or not isinstance(names, Iterable):
        raise ValueError(
            f"names is a {type(names).__name__}; expected a list, in the order of the hypotheses"
        )
    words = [names] if isinstance(names, str) else [str(name) for name in names]
    if len(words) != count:
        raise ValueError(
            f"names has {len(words):,} entries, but the pool has {count:,} hypotheses. {_TRANSPOSE}"
        )
    return words


class NewPoints(NamedTuple):
    """`size` new points. `rows(ids)` gives some hypotheses' predictions on them, as `PoolBase._stored` does."""

    size: int
    device: torch.device
    rows: Callable[[Tensor], Tensor]


@dataclass(frozen=True)
class PoolVoters:
    """A vote over a pool of `size` hypotheses, applied to their predictions on new points.

    Attributes:
        names: Those of the voters, by id, if the pool had names.
        faces: For a pool of probabilities, whether each label is on the die that an abstention rolls.
    """

    size: int
    names: dict[int, str] | None = None
    faces: list[bool] | None = None

    def tally(self, X: Any, ids: Tensor, counts: Tensor, classes: int) -> Tensor:
        used, index = ids.unique(return_inverse=True)
        new = self.read(X, used)
        shares = counts.new_zeros(len(ids), len(used)).scatter_add_(1, index, counts).to(new.device)
        votes = shares.new_zeros(len(ids), new.size, classes)
        step = max(1, _ENTRIES // max(new.size, 1))
        for start in range(0, len(used) if new.size else 0, step):
            predictions = self.completed(new.rows(used[start : start + step].to(new.device)), classes)
            for own_votes, own_shares in zip(votes, shares):
                own_votes += dice.tally(predictions, own_shares[start : start + step], classes).T
        return votes

    def read(self, X: Any, wanted: Tensor) -> NewPoints:
        """Read `X` in any of its forms. Only the predictions of the `wanted` hypotheses are ever looked at."""
        if isinstance(X, PoolBase):
            return self._from_pool(X, wanted)
        if is_sparse(X):
            return self._from_matrix(SparseRows(X, "X"))
        if isinstance(X, Mapping):
            return self._from_columns(X, list(X), wanted)
        if self.names is not None and hasattr(X, "columns"):
            return self._from_columns(X, list(getattr(X, "column_names", X.columns)), wanted)  # Arrow's first
        return self._from_matrix(as_tensor(X, "X"))

    def completed(self, stored: Tensor, classes: int) -> Tensor:
        """Check stored labels, or turn stored dice into whole ones."""
        if stored.ndim == 2:
            if (greatest := int(stored.max())) >= classes:
                raise ValueError(f"X holds the label {greatest}, but the vote has {classes} classes")
            return stored
        if stored.shape[2] >= classes:
            raise ValueError(f"X has the probabilities of {stored.shape[2] + 1} labels; expected {classes}")
        return dice.as_dice(stored, dice.fair_die(self.faces or [True] * classes, stored.device))

    def describe(self, index: int, labels: list[str]) -> str:
        return f"hypothesis {index}" if self.names is None else self.names[index]

    def saved(self) -> files.Saved:
        names = None if self.names is None else list(self.names.items())
        return files.Saved({"voters": "pool", "size": self.size, "names": names, "faces": self.faces}, {})

    @classmethod
    def restored(cls, fields: dict[str, Any]) -> Self:
        names = fields["names"]
        return cls(fields["size"], None if names is None else dict(names), fields["faces"])

    def _from_pool(self, pool: PoolBase, wanted: Tensor) -> NewPoints:
        if self.names is None or pool._names is None:
            self._require_every_row(pool.shape)
            return NewPoints(pool.points, pool._device, pool._stored)
        positions = self._positions(pool._names, wanted)
        return NewPoints(
            pool.points,
            pool._device,
            lambda ids: pool._stored(ids.new_tensor([positions[i] for i in ids.tolist()])),
        )

    def _from_matrix(self, matrix: Tensor | SparseRows) -> NewPoints:
        self._require_every_row(matrix.shape)
        return NewPoints(matrix.shape[1], matrix.device, lambda ids: self._checked(matrix[ids]))

    def _from_columns(self, X: Any, keys: list[Any], wanted: Tensor) -> NewPoints:
        if not keys:
            raise ValueError("X has no columns; expected one for each voter")
        positions = self._positions(keys if self.names is None else [str(key) for key in keys], wanted)
        columns = {
            number: as_tensor(X[keys[index]], f"X[{keys[index]!r}]") for number, index in positions.items()
        }
        if not columns:
            size = len(X[keys[0]])
            return NewPoints(
                size, torch.device("cpu"), lambda ids: ids.new_empty((0, size), dtype=torch.uint8)
            )
        shapes = {tuple(column.shape) for column in columns.values()}
        if len(shapes) > 1 or () in shapes:
            raise ValueError(
                f"the voters' columns of X have the shapes {sorted(shapes)}; expected one length"
            )
        first = next(iter(columns.values()))

        def rows(ids: Tensor) -> Tensor:
            return torch.cat(
                [self._checked(columns[i][None], f"X[{keys[positions[i]]!r}]") for i in ids.tolist()]
            )

        return NewPoints(len(first), first.device, rows)

    def _positions(self, keys: list[Any], wanted: Tensor) -> dict[int, int]:
        """Return where each voter is among the `keys`, which are names or, if the pool had none, ids."""
        position_of = {key: index for index, key in enumerate(keys)}
        key_of = {number: number if self.names is None else self.names[number] for number in wanted.tolist()}
        if missing := [key for key in key_of.values() if key not in position_of]:
            more = f" and {len(missing) - 10} more" if len(missing) > 10 else ""
            raise ValueError(f"X lacks the predictions of the voters {missing[:10]}{more}")
        return {number: position_of[key] for number, key in key_of.items()}

    def _require_every_row(self, shape: tuple[int, ...]) -> None:
        dimensions = (2,) if self.faces is None else (2, 3)
        if len(shape) not in dimensions or shape[0] != self.size:
            key = "id" if self.names is None else "name"
            raise ValueError(
                f"X has shape {list(shape)}; expected [{self.size}, n], the pool's predictions on the new points, "
                f"or a mapping from each voter's {key} to its own"
            )

    def _checked(self, rows: Tensor, name: str = "the voters' rows of X") -> Tensor:
        if self.faces is not None:
            return dice.as_stored(rows, name)
        if rows.ndim != 2:
            raise ValueError(f"{name} has shape {list(rows.shape[1:])}; expected one label for each point")
        return as_codes(rows, name).labels if rows.numel() else rows.byte()

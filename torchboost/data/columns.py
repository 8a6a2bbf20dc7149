"""A table that has been read: its schema, and columns of numbers or of categories."""

import dataclasses
from collections.abc import Container
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from ..runtime.shards import ALONE, Shards
from ..runtime.text import composed
from .cells import EXACT, Kind, RawTable, Values, plain
from .conversion import converted
from .frames import as_raw_table
from .inference import inferred, require_apart
from .schema import Notation, Schema
from .units import Unit

_NO_FLAGS = Notation()


@dataclass(frozen=True, repr=False)
class Table:
    """Columns that have been read. Users may rely on `shape`, `names`, `schema`, `table[rows]` and `to_pandas`.

    A column of numbers has NaN for a blank. One of categories holds text, and None. Those at the indices `unread` are
    blank, since the model that they were read for has no use for them.
    """

    schema: Schema
    columns: list[ndarray]
    unread: frozenset[int] = frozenset()

    @classmethod
    def of(cls, table: "Table | Tensor") -> "Table":
        if isinstance(table, Table):
            return table
        return cls(Schema.of_matrix(table.shape[1]), list(plain(table).T))

    @property
    def names(self) -> list[str] | None:
        return self.schema.names

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.columns[0]), len(self.columns)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: Any) -> "Table":
        is_from_scikit_learn = isinstance(rows, tuple) and rows[-1] is ...
        chosen = plain(rows[0] if is_from_scikit_learn else rows)
        if isinstance(chosen, tuple) or (not isinstance(chosen, slice) and np.ndim(chosen) != 1):
            raise ValueError(
                f"a table takes a mask, a slice or a list of rows, but was given {rows!r}; for columns, use to_pandas()"
            )
        return dataclasses.replace(self, columns=[column[chosen] for column in self.columns])

    def __repr__(self) -> str:
        return f"<table of {self.shape[0]:,} rows and {self.shape[1]:,} columns>"

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> ndarray:
        """Refuse to become an array, which would lose the names, so that other columns could pass for these."""
        raise TypeError(
            "only torchboost's own classifiers and hypotheses take this table; for others, use its to_pandas(), or "
            "turn it into numbers with a dataset's `encoder`"
        )

    def to_pandas(self) -> Any:
        """Return a pandas frame, in which each column has the type of its kind."""
        import pandas as pd

        self.require_read()
        kinds = self.schema.kinds.items()
        return pd.DataFrame(
            {name: _as_series(cells, kind) for (name, kind), cells in zip(kinds, self.columns)}
        )

    def require_read(self, needed: Container[int] | None = None) -> None:
        """Refuse the table if any of the columns `needed`, by default all, was left unread."""
        if lacking := sorted(index for index in self.unread if needed is None or index in needed):
            raise ValueError(
                f"these rows were read for a model that has no use for the column {self.name(lacking[0])}, so they "
                "lack it; read them again, with rows_for this model or its dataset"
            )

    def require_numbers(self) -> None:
        if self.schema.categories:
            raise ValueError(
                f"the column {self.name(min(self.schema.categories))} holds categories, but numbers are needed here; "
                "turn the table into numbers with the dataset's `encoder`"
            )

    def name(self, position: int) -> str:
        return repr(self.names[position]) if self.names else str(position)


def table_or_raw(X: Any, expected: list[str] | None = None) -> Table | RawTable | Tensor:
    """Return a `Table` as it is, and anything else as `as_raw_table` does."""
    return X if isinstance(X, Table) else as_raw_table(X, expected)


def training_table(
    X: Any,
    shards: Shards = ALONE,
    notation: Notation = _NO_FLAGS,
    *,
    text: Container[int] = (),
    numbers: Container[int] = (),
    literal: bool = False,
    numeric: bool = False,
) -> Table | Tensor:
    """Read `X` by the schema that all ranks' rows suggest. A numeric array is a tensor, and is not copied.

    What would be categories is read as numbers, or refused, in the columns `numbers`, and in all of a `numeric` table.
    """
    with shards.together():
        given = table_or_raw(X)
        if isinstance(given, Table):
            given.require_read()
        elif isinstance(given, Tensor):
            require_exact(given)
    shards.require_same(given.shape[1], "number of columns")
    if not any(shards.share(isinstance(given, RawTable))):
        assert not isinstance(given, RawTable)
        return given
    raw = given if isinstance(given, RawTable) else _as_numbers(given)
    schema = inferred(raw, notation, shards, text=text, numbers=numbers, literal=literal, numeric=numeric)
    with shards.together():
        cells = converted(raw, schema, may_be_text=not numeric)
    types = zip(*shards.share([column.dtype for column in cells]))  # a rank may hold float32, and another not
    return Table(
        schema, [column.astype(np.result_type(*own), copy=False) for column, own in zip(cells, types)]
    )


def read_column(
    X: Any, shards: Shards, notation: Notation = _NO_FLAGS, *, may_be_times: bool = False
) -> ndarray:
    """Read a table of one column, such as weights or costs, as float64. Dates and times become seconds."""
    with shards.together():
        raw = as_raw_table(X)
    assert isinstance(raw, RawTable)
    schema = inferred(raw, notation, shards, numbers={0}, numeric=True)
    kind = schema.columns[0].kind
    if kind not in ("number", "boolean") and not may_be_times:
        raise ValueError(f"the column {raw.name(0)} of {raw.path} should hold numbers, but it holds {kind}s")
    noun = "a date or a number" if may_be_times and kind == "number" else None
    with shards.together():
        return np.array(converted(raw, schema, noun=noun)[0], float)


def require_exact(matrix: Tensor) -> None:
    """Refuse to train on whole numbers that would be merged as floats."""
    if matrix.dtype != torch.int64 or not len(matrix):
        return
    is_long = (matrix.amax(0) >= EXACT) | (matrix.amin(0) <= -EXACT)
    for index in is_long.nonzero().flatten().tolist():
        advice = "give it a categorical type in a frame, and otherwise convert X to floats"
        require_apart(matrix[:, index].unique().tolist(), str(index), advice)


def read_by(schema: Schema, given: Table | RawTable | Tensor, source: str = "X") -> Table | Tensor:
    """Read `given` by a schema. A matrix has no kinds, so its numbers are taken as they are: 0 or 1, or seconds."""
    if isinstance(given, Table):
        require_same_schema(schema, given, source)
        given.require_read()
        return given
    require_same_columns(schema, given, source)
    if isinstance(given, RawTable):
        return Table(schema, converted(given, schema))
    if not schema.categories and not schema.notation.missing:
        return given
    raw = _as_numbers(given)
    return Table(schema, converted(raw, dataclasses.replace(schema, literal=True)))


def require_same_schema(schema: Schema, given: Table, source: str = "X") -> None:
    if given.schema == schema:
        return
    if given.names and not schema.names:
        raise ValueError(
            f"{source} is a table, but training had a matrix. If that came from a dataset's `encoder`, pass {source} "
            "through the same one"
        )
    raise ValueError(
        f"the columns of {source} were not read as those of training were, so they may mean something else. Read a "
        "new file with DataFile(path).rows_for the model or its dataset, and pass a new frame as it is"
    )


def require_same_columns(schema: Schema, given: RawTable | Tensor, source: str = "X") -> None:
    names = given.names if isinstance(given, RawTable) else None
    width = given.shape[1]
    positions = [str(index) for index in range(width)] if names else []
    expected = schema.names or (positions if sorted(names or ()) == sorted(positions) else None)
    if names and expected and list(map(composed, names)) != list(map(composed, expected)):
        raise ValueError(f"{source} has the columns {names}; expected {expected}, in that order")
    if width != len(schema.columns):
        raise ValueError(f"{source} has {width} features, but the model was trained on {len(schema.columns)}")


def stacked(table: Table | Tensor, X_val: Any) -> Table | Tensor:
    """Return the table with the rows of `X_val` below its own, read by its schema."""
    schema = schema_of(table)
    below = table_or_raw(X_val, schema.names)
    if below.shape[1] != table.shape[1]:
        raise ValueError(f"X_val has {below.shape[1]} columns, but X has {table.shape[1]}")
    below = read_by(schema, below, "X_val")
    if isinstance(table, Tensor) and isinstance(below, Tensor):
        return torch.cat([table, below.to(table.device)])
    return joined([Table.of(table), Table.of(below)])


def joined(parts: list[Table]) -> Table:
    """Return the rows of tables of one schema as one table."""
    return Table(parts[0].schema, [np.concatenate(own) for own in zip(*(part.columns for part in parts))])


def schema_of(table: Table | Tensor) -> Schema:
    return table.schema if isinstance(table, Table) else Schema.of_matrix(table.shape[1])


def units_of(table: Table | Tensor) -> tuple[Unit, ...]:
    if isinstance(table, Tensor):
        unit: Unit = "float32" if table.dtype == torch.float32 else "number"
        return (unit,) * table.shape[1]
    units: list[Unit] = []
    for column, cells in zip(table.schema.columns, table.columns):
        if column.kind == "number" or column.kind == "category":
            units.append("float32" if cells.dtype == np.float32 else "number")
        else:
            units.append(column.kind)
    return tuple(units)


def _as_series(cells: ndarray, kind: Kind) -> Any:
    import pandas as pd

    if kind == "number":
        return pd.Series(cells)
    if kind in ("category", "boolean"):
        return pd.Series(cells).astype(kind)
    spans = np.rint(cells * 1e6).astype("timedelta64[us]")
    if kind in ("time of day", "duration"):
        return pd.Series(spans)
    moments = pd.Series(np.datetime64(0, "us") + spans)
    return moments.dt.tz_localize("UTC") if kind == "zoned time" else moments


def _as_numbers(matrix: Table | Tensor) -> RawTable:
    return RawTable(None, [Values(column, "number") for column in Table.of(matrix).columns])

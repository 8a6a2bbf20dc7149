"""Arrays and data frames as columns of numbers or of text."""

import datetime
from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import narwhals as nw
import numpy as np
import torch
from numpy import ndarray
from scipy.sparse import issparse
from sklearn.utils import check_array
from torch import Tensor

from ..trees.binning import as_features
from .targets import is_blank, plain
from .units import DAY, Unit


@dataclass(frozen=True)
class Table:
    """Columns of numbers (NaN where blank) or of objects (text, and None where blank)."""

    names: list[str] | None
    columns: list[ndarray]
    units: tuple[Unit, ...] = ()  # of each column, if they are known

    @classmethod
    def of(cls, table: "Table | Tensor") -> "Table":
        return table if isinstance(table, Table) else cls(None, list(plain(table).T))

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.columns[0]), len(self.columns)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: ndarray) -> "Table":
        return Table(self.names, [column[rows] for column in self.columns], self.units)

    def name(self, position: int) -> str:
        return repr(self.names[position]) if self.names else str(position)


def as_table(X: Any, text: Container[int] = ()) -> Table | Tensor:
    """A tensor, without a copy, if `X` is a numeric array, and otherwise a `Table`.

    The columns `text` stay text even if, in these rows, they all look like numbers.
    """
    if _is_plain_matrix(X):  # this spares the checks below, which take longer than predicting one row
        return torch.from_numpy(X)
    if is_mapping(X):
        return _from_mapping(X, text)
    if isinstance(X, Tensor):
        return as_features(X)
    frame = nw.from_native(X, eager_only=True, pass_through=True)
    if isinstance(frame, nw.DataFrame):
        if 0 in frame.shape:
            raise ValueError(
                f"X has {frame.shape[0]} rows and {frame.shape[1]} columns; it needs at least one of each"
            )
        names = frame.columns if all(isinstance(name, str) for name in frame.columns) else None
        columns = [_column(series, i in text) for i, series in enumerate(frame.iter_columns())]
        return Table(names, columns, tuple(map(_unit_of_series, frame.iter_columns(), columns)))
    array = check_array(X, dtype=None, ensure_all_finite=False, input_name="X")
    if array.dtype.kind in "OUS":
        given = array.astype(object).T
        columns = [cells if i in text else _numbers_or_text(cells, str(i)) for i, cells in enumerate(given)]
        return Table(None, columns, tuple(map(_unit_of_cells, given, columns)))
    return as_features(array)


def _is_plain_matrix(X: Any) -> bool:
    is_matrix = type(X) is ndarray and X.ndim == 2 and X.size > 0
    return is_matrix and X.dtype in (np.float64, np.float32) and X.flags.carray


def stacked(table: Table | Tensor, X_val: Any) -> Table | Tensor:
    """The table with the rows of `X_val` below its own."""
    text = (
        [place for place, column in enumerate(table.columns) if column.dtype == object]
        if isinstance(table, Table)
        else []
    )
    below = as_table(X_val, text)
    if below.shape[1] != table.shape[1]:
        raise ValueError(f"X_val has {below.shape[1]} columns, but X has {table.shape[1]}")
    if isinstance(table, Tensor) and isinstance(below, Tensor):
        return torch.cat([table, below.to(table.device)])
    upper = Table.of(table)
    lower = Table.of(below)
    if upper.names and lower.names and upper.names != lower.names:
        raise ValueError(
            f"X_val has the columns {lower.names}; expected those of X, {upper.names}, in that order"
        )
    columns = []
    for place, (first, second) in enumerate(zip(upper.columns, lower.columns)):
        if first.dtype != object and second.dtype == object:
            second = _numbers_or_text(second, upper.name(place))
            if second.dtype == object:
                raise ValueError(f"column {upper.name(place)} holds numbers in X, but text in X_val")
        columns.append(np.concatenate([first, second]))
    return Table(upper.names, columns, units_of(table))


def units_of(table: Table | Tensor) -> tuple[Unit, ...]:
    if isinstance(table, Table):
        return table.units
    unit: Unit = "float32" if table.dtype == torch.float32 else "number"
    return (unit,) * table.shape[1]


def is_mapping(X: Any) -> bool:
    return isinstance(X, Mapping) and not issparse(X)  # one of SciPy's sparse formats is a dict


def _from_mapping(X: Mapping[Any, Any], text: Container[int]) -> Table:
    """Names to columns. There may be no rows, as on a rank that holds none of a test set."""
    if not X or not all(isinstance(name, str) for name in X):
        raise ValueError(f"X has the keys {list(X)[:5]}; expected the names of one or more columns, as text")
    arrays = {name: _as_array(values) for name, values in X.items()}
    first = next(iter(arrays.values()))
    for name, array in arrays.items():
        if array.ndim != 1 or array.shape != first.shape:
            raise ValueError(
                f"the column {name!r} has shape {list(array.shape)}; expected flat columns of one length"
            )
    columns = [_array_column(array, name, i in text) for i, (name, array) in enumerate(arrays.items())]
    return Table(list(arrays), columns, tuple(map(_unit_of_cells, arrays.values(), columns)))


def _as_array(values: Any) -> ndarray:
    if isinstance(values, list | tuple):
        return np.asarray(values, object)  # NumPy would otherwise make a word of a NaN among text
    return np.asarray(plain(values))


def _array_column(values: ndarray, name: str, text: bool) -> ndarray:
    kind = values.dtype.kind
    if kind in "biuf":
        return values if values.dtype == np.float32 else values.astype(np.float64, copy=False)
    if kind in "Mm":
        durations = values - np.datetime64(0, "s") if kind == "M" else values
        return durations / np.timedelta64(1, "s")
    cells = values.astype(object, copy=False)
    if text or all(isinstance(cell, str) or is_blank(cell) for cell in cells):
        return cells  # as in a frame's column of strings, "01" is a category and not a number
    return _numbers_or_text(cells, repr(name))


def _column(series: Any, text: bool) -> ndarray:
    kind = series.dtype
    blank = series.is_null().to_numpy().astype(bool)
    if kind.is_nested():
        raise ValueError(f"the column {series.name!r} holds {kind}; expected numbers, dates or text")
    if kind.is_numeric() or kind == nw.Boolean:
        return series.cast(nw.Float32 if kind == nw.Float32 else nw.Float64).to_numpy()
    if kind in (nw.Date, nw.Datetime, nw.Duration):
        times = series.cast(nw.Datetime) if kind == nw.Date else series
        ticks = times.dt.total_microseconds() if kind == nw.Duration else times.dt.timestamp("us")
        return np.where(blank, np.nan, ticks.cast(nw.Float64).to_numpy() / 1e6)
    values = np.fromiter(series.to_list(), object, len(blank))
    values[blank] = None
    if text or kind in (nw.String, nw.Categorical, nw.Enum):
        return values
    return _numbers_or_text(values, repr(series.name))


def _unit_of_series(series: Any, column: ndarray) -> Unit:
    is_plain = column.dtype == object or series.dtype.is_numeric()
    return _unit_of_cells([] if is_plain else series.drop_nulls().head(1).to_list(), column)


def _unit_of_cells(cells: Iterable[Any], column: ndarray) -> Unit:
    """What the first of the `cells` that is not blank says of the `column` that was made from them."""
    if column.dtype == object:
        return "number"
    if column.dtype == np.float32:
        return "float32"
    first = next((cell for cell in cells if not is_blank(cell)), None)
    if isinstance(first, bool | np.bool_):
        return "boolean" if np.isin(column[~np.isnan(column)], (0, 1)).all() else "number"
    if isinstance(first, datetime.timedelta | np.timedelta64):
        return "duration"
    if not isinstance(first, datetime.date | np.datetime64):
        return "number"
    if getattr(first, "tzinfo", None) is not None:
        return "zoned time"
    return "time" if (column % DAY > 0).any() else "date"


def _numbers_or_text(values: ndarray, name: str) -> ndarray:
    """Objects that are all numbers, dates or blank are a numeric column."""
    try:
        return np.array([as_number(value) for value in values])
    except ValueError:
        return values
    except TypeError as error:
        raise TypeError(f"column {name} must hold numbers, dates or text: {error}") from None


def as_number(value: Any) -> float:
    if as_word(value) is None:
        return np.nan
    if isinstance(value, datetime.datetime):
        return value.replace(tzinfo=value.tzinfo or datetime.UTC).timestamp()
    if isinstance(value, datetime.date):
        return datetime.datetime.combine(value, datetime.time(), datetime.UTC).timestamp()
    if isinstance(value, datetime.timedelta):
        return value.total_seconds()
    return float(value)


def as_word(value: Any) -> str | None:
    """A cell as text. A whole number reads the same as an int and as a float, which a blank can turn it into."""
    if is_blank(value):
        return None
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    return str(value).strip()


def factorize(column: ndarray) -> tuple[list[str | None], ndarray]:
    """The words of the distinct cells, which may repeat, and each row's place among them."""
    if column.dtype != object:
        values, places = np.unique(column, return_inverse=True)
        return [as_word(value) for value in values], places
    seen: dict[Any, int] = {}
    places = np.fromiter((seen.setdefault(value, len(seen)) for value in column), np.int64, len(column))
    return [as_word(value) for value in seen], places

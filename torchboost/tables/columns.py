"""Arrays and data frames as columns of numbers or of text."""

import datetime
from collections.abc import Container
from dataclasses import dataclass
from typing import Any

import narwhals as nw
import numpy as np
from numpy import ndarray
from sklearn.utils import check_array
from torch import Tensor

from ..trees.binning import as_features
from .targets import is_blank


@dataclass(frozen=True)
class Table:
    """Columns of numbers (NaN where blank) or of objects (text, and None where blank)."""

    names: list[str] | None
    columns: list[ndarray]

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.columns[0]), len(self.columns)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: ndarray) -> "Table":
        return Table(self.names, [column[rows] for column in self.columns])

    @classmethod
    def joined(cls, parts: list["Table"]) -> "Table":
        """The rows of tables with the same columns, in order."""
        return cls(
            parts[0].names, [np.concatenate(column) for column in zip(*(part.columns for part in parts))]
        )

    def name(self, position: int) -> str:
        return repr(self.names[position]) if self.names else str(position)


def as_table(X: Any, text: Container[int] = ()) -> Table | Tensor:
    """A tensor, without a copy, if `X` is a numeric array, and otherwise a `Table`.

    The columns `text` stay text even if, in these rows, they all look like numbers.
    """
    if isinstance(X, Table):
        return X
    if isinstance(X, Tensor):
        return as_features(X)
    frame = nw.from_native(X, eager_only=True, pass_through=True)
    if isinstance(frame, nw.DataFrame):
        if 0 in frame.shape:
            raise ValueError(
                f"X has {frame.shape[0]} rows and {frame.shape[1]} columns; it needs at least one of each"
            )
        names = frame.columns if all(isinstance(name, str) for name in frame.columns) else None
        return Table(names, [_column(series, i in text) for i, series in enumerate(frame.iter_columns())])
    array = check_array(X, dtype=None, ensure_all_finite=False, input_name="X")
    if array.dtype.kind in "OUS":
        columns = enumerate(array.astype(object).T)
        return Table(None, [cells if i in text else _numbers_or_text(cells, str(i)) for i, cells in columns])
    return as_features(array)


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
    return float(value)


def as_word(value: Any) -> str | None:
    """A cell as text. A whole number reads the same as an int and as a float, which a blank can turn it into."""
    if is_blank(value):
        return None
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    return str(value).strip()

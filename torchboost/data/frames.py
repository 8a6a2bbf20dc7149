"""Frames, mappings, rows and arrays as raw tables of cells."""

import json
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from typing import Any

import narwhals as nw
import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from ..runtime.inputs import as_tensor
from .cells import (
    EXACT,
    Cells,
    Kind,
    Origin,
    RawTable,
    Values,
    Words,
    as_word,
    is_blank,
    is_saved_index,
    plain,
    require_width,
)
from .numerals import NumberText
from .units import DAY

# From pandas' names for periods to NumPy's.
_PERIODS = {"M": "M", "D": "D", "h": "h", "H": "h", "min": "m", "T": "m", "s": "s", "S": "s"}
_WEEKDAYS = "MON", "TUE", "WED", "THU", "FRI", "SAT", "SUN"


def as_raw_table(X: Any, expected: Sequence[str] | None = None) -> RawTable | Tensor:
    """Return the cells of `X`, or a tensor that shares a numeric array. `expected` names a model's columns."""
    if isinstance(X, RawTable):
        return X
    if _is_plain_matrix(X):  # this spares the checks below, which take longer than predicting one row
        return torch.from_numpy(X)
    if isinstance(X, Tensor):
        return as_matrix(X)
    if is_mapping(X):
        return _from_mapping({key: X[key] for key in _without_index(X, expected)})
    if _is_rows(X):
        return _from_rows(X, expected)
    if is_frame(X):
        return _from_frame(X, expected)
    from sklearn.utils import check_array  # it is slow to import

    array = check_array(X, dtype=None, ensure_all_finite=False, input_name="X")
    if array.dtype.kind not in "OUS":
        return as_matrix(array)
    require_width(array.shape[1], "X")
    return RawTable(
        None, [_of_objects(cells, str(index)) for index, cells in enumerate(array.astype(object).T)]
    )


def as_matrix(X: Any) -> Tensor:
    features = as_tensor(X, "X")
    if features.ndim != 2 or not features.shape[1]:
        raise ValueError(
            f"X has shape {list(features.shape)}; expected [rows, features], with at least one feature"
        )
    return features


def has_columns(X: Any) -> bool:
    """Say whether each column of `X` has a type of its own."""
    if isinstance(X, Tensor | ndarray):
        return False
    return is_mapping(X) or _is_rows(X) or is_frame(X)


def is_mapping(X: Any) -> bool:
    return isinstance(X, Mapping) and not hasattr(X, "toarray")  # one of SciPy's sparse formats is a dict


def is_frame(X: Any) -> bool:
    return isinstance(nw.from_native(X, pass_through=True), nw.DataFrame | nw.LazyFrame)


def frame_names(X: Any) -> list[Any]:
    frame = nw.from_native(X)
    return list(frame.collect_schema() if isinstance(frame, nw.LazyFrame) else frame.columns)


def of_series(series: Any) -> Cells:
    """Return the cells of a narwhals series."""
    dtype = series.dtype
    if dtype.is_nested():
        raise ValueError(f"the column {series.name!r} holds {dtype}; expected numbers, dates or text")
    if dtype.is_numeric():
        return _of_numbers(series)
    if dtype == nw.Boolean:
        return Values(series.cast(nw.Float32).to_numpy().astype(float), "boolean")
    if dtype in (nw.Date, nw.Datetime, nw.Duration):
        return _of_times(series)
    if series.implementation.is_pyarrow() and dtype == nw.String:
        return _of_arrow_text(series.to_native(), "text")
    if frequency := _frequency(series):
        return of_periods(_ordinals(series), frequency, series.name)
    cells = np.fromiter(series.to_list(), object, len(series))
    cells[series.is_null().to_numpy().astype(bool)] = None
    if dtype in (nw.Categorical, nw.Enum):
        return _words(cells, "categories")
    # pandas may call a column of mixed objects one of strings.
    is_text = dtype == nw.String and all(isinstance(cell, str | None) for cell in cells)
    return _words(cells, "text") if is_text else _of_objects(cells, repr(series.name))


def of_arrow(column: Any, name: str, origin: Origin = "text") -> Cells:
    """Return the cells of an Arrow column. `origin` is that of its words, if it holds text."""
    series = nw.from_native(column, series_only=True).alias(name)
    return _of_arrow_text(column, origin) if series.dtype == nw.String else of_series(series)


def of_periods(ordinals: ndarray, frequency: str, name: str) -> Values:
    """Read pandas' periods, counted from 1970, as their text would be: a year as a number, others by their start."""
    span, _, end = frequency.partition("-")
    if span in ("Y", "A"):
        return Values(ordinals + 1970, "number")
    if span == "Q":
        return _of_datetimes((3 * ordinals).astype("datetime64[M]"))
    if span == "W":
        return _of_datetimes((7 * ordinals + _WEEKDAYS.index(end) - 16).astype("datetime64[D]"))
    if span not in _PERIODS:
        raise ValueError(
            f"the column {name!r} holds periods of {frequency!r}; convert them with to_timestamp()"
        )
    return _of_datetimes(ordinals.astype(f"datetime64[{_PERIODS[span]}]"))


def period_frequency(field: Any) -> str | None:
    """Return the frequency of an Arrow field of periods. Arrow knows their type only once pandas has used it."""
    metadata = field.metadata or {}
    if metadata.get(b"ARROW:extension:name") == b"pandas.period":
        return json.loads(metadata[b"ARROW:extension:metadata"])["freq"]
    return getattr(field.type, "freq", None)


def index_names(arrow_schema: Any) -> list[str]:
    """List the columns in which pandas has saved a frame's index."""
    noted = (arrow_schema.pandas_metadata or {}).get("index_columns", [])
    return [name for name in noted if isinstance(name, str)]


def _is_plain_matrix(X: Any) -> bool:
    is_matrix = type(X) is ndarray and X.ndim == 2 and X.size > 0
    return is_matrix and X.dtype in (np.float64, np.float32) and X.flags.carray


def _is_rows(X: Any) -> bool:
    return isinstance(X, list | tuple) and bool(X) and isinstance(X[0], Mapping)


def _from_frame(X: Any, expected: Sequence[str] | None) -> RawTable:
    frame = nw.from_native(X)
    require_width(len(frame_names(X)), "X")
    frame = frame.collect() if isinstance(frame, nw.LazyFrame) else frame
    arrow = frame.to_native().schema if frame.implementation.is_pyarrow() else None
    features = set(_without_index(frame.columns, expected, index_names(arrow) if arrow else ()))
    keys = []
    columns = []
    for key, series in zip(frame.columns, frame.iter_columns()):
        if key not in features:
            continue
        frequency = arrow and period_frequency(arrow.field(key))
        keys.append(key)
        columns.append(of_periods(_ordinals(series), frequency, key) if frequency else of_series(series))
    if not keys or not len(frame):
        raise ValueError(f"X has {len(frame)} rows and {len(keys)} columns; it needs at least one of each")
    return RawTable(_names(keys), columns)


def _without_index(
    keys: Iterable[Any], expected: Sequence[str] | None, saved_index: Sequence[str] = ()
) -> list[Any]:
    """Leave out the keys of a saved index, unless the model was trained on it."""
    return [
        key for key in keys if not (key in saved_index or is_saved_index(str(key))) or key in (expected or ())
    ]


def _names(keys: list[Any]) -> list[str] | None:
    """Return the keys as text, as a Parquet file has them, or None if they are the numbers 0, 1, and so on."""
    if keys == list(range(len(keys))):
        return None
    names = [str(tuple(map(str, key)) if isinstance(key, tuple) else key) for key in keys]
    if len(set(names)) < len(names):
        twice = next(name for name in names if names.count(name) > 1)
        raise ValueError(f"X has {names.count(twice)} columns named {twice!r}; rename them")
    return names


def _from_mapping(X: Mapping[Any, Any]) -> RawTable:
    """Read a dict of columns. There may be no rows, as on a rank that holds none of a test set."""
    names = _names(list(X))
    if not names:
        raise ValueError(f"X has the keys {list(X)[:5]}; expected the names of one or more columns")
    require_width(len(names), "X")
    arrays = [_as_array(values) for values in X.values()]
    if not any(array.ndim for array in arrays):
        raise ValueError("X is a dict of single cells; pass one row as a list that holds it, [row]")
    for name, array in zip(names, arrays):
        if array.ndim != 1 or array.shape != arrays[0].shape:
            raise ValueError(
                f"the column {name!r} has shape {list(array.shape)}; expected flat columns of one length"
            )
    given = zip(names, X.values(), arrays)
    return RawTable(names, [_of_column(values, array, repr(name)) for name, values, array in given])


def _from_rows(rows: Sequence[Mapping[Any, Any]], expected: Sequence[str] | None) -> RawTable:
    """Read a dict for each row. Its keys have no order, and one that it lacks is a blank."""
    if not all(isinstance(row, Mapping) for row in rows):
        raise ValueError("X mixes rows that are dicts with rows that are not")
    keys = _without_index(dict.fromkeys(key for row in rows for key in row), expected)
    require_width(len(keys), "X")
    key_of = dict(zip(_names(keys) or map(str, keys), keys))
    names = list(expected or key_of)
    if unknown := key_of.keys() - set(names):
        raise ValueError(f"X has the key {min(unknown)!r}, which is not among the model's columns {names}")
    if not names:
        raise ValueError("the rows of X are empty; it needs at least one column")
    columns = [
        np.fromiter((row.get(key_of.get(name, name)) for row in rows), object, len(rows)) for name in names
    ]
    return RawTable(names, [_of_objects(cells, repr(name)) for name, cells in zip(names, columns)])


def _as_array(values: Any) -> ndarray:
    if isinstance(values, list | tuple):
        return np.asarray(values, object)  # NumPy would otherwise make a word of a NaN among text
    return np.asarray(plain(values))


def _of_column(given: Any, array: ndarray, name: str) -> Cells:
    series = nw.from_native(given, series_only=True, pass_through=True)
    if isinstance(series, nw.Series):
        return of_series(series)
    if array.dtype.kind in "iu" and max(-int(array.min(initial=0)), int(array.max(initial=0))) >= EXACT:
        return _words(array.astype(object), "objects")
    if array.dtype.kind in "biuf":
        return Values(array, "boolean" if array.dtype.kind == "b" else "number")
    if array.dtype.kind == "M":
        return _of_datetimes(array)
    if array.dtype.kind == "m":
        return Values(array.astype("timedelta64[us]") / np.timedelta64(1, "s"), "duration")
    cells = array.astype(object, copy=False)
    is_text = all(isinstance(cell, str) or is_blank(cell) for cell in cells)
    return _words(cells, "text") if is_text else _of_objects(cells, name)


def _of_numbers(series: Any) -> Cells:
    """Read a numeric series. Large whole numbers stay exact, in case they are codes."""
    if series.dtype.is_decimal():
        return _of_objects(np.fromiter(series.to_list(), object, len(series)), repr(series.name))
    if series.dtype.is_integer():
        filled = series.drop_nulls()
        if len(filled) and max(-int(filled.min()), int(filled.max())) >= EXACT:
            return _words(np.fromiter(series.to_list(), object, len(series)), "objects")
    return Values(series.cast(nw.Float32 if series.dtype == nw.Float32 else nw.Float64).to_numpy(), "number")


def _of_times(series: Any) -> Values:
    dtype = series.dtype
    if dtype == nw.Duration:
        ticks = series.to_numpy().astype("timedelta64[us]")
        return Values(ticks / np.timedelta64(1, "s"), "duration")
    if dtype == nw.Date:
        return _of_datetimes(series.cast(nw.Datetime).to_numpy())
    if dtype.time_zone is None:
        return _of_datetimes(series.to_numpy())
    in_utc = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
    return Values(_of_datetimes(in_utc.to_numpy()).numbers, "zoned time")


def _of_datetimes(moments: ndarray) -> Values:
    seconds = (moments.astype("datetime64[us]") - np.datetime64(0, "us")) / np.timedelta64(1, "s")
    kind: Kind = "time" if (seconds % DAY > 0).any() else "date"
    return Values(seconds, kind)


def _frequency(series: Any) -> str | None:
    """Return the frequency of periods in polars, which carries pandas' type for them but does not read it."""
    if not series.implementation.is_polars():
        return None
    dtype = series.to_native().dtype
    is_period = hasattr(dtype, "ext_name") and dtype.ext_name() == "pandas.period"
    return json.loads(dtype.ext_metadata())["freq"] if is_period else None


def _ordinals(series: Any) -> ndarray:
    native = series.to_native()
    if series.implementation.is_polars():
        return native.ext.storage().to_numpy().astype(float)
    return native.cast("int64").to_numpy().astype(float)


def _of_arrow_text(column: Any, origin: Origin) -> Words:
    encoded = column.cast("large_string").combine_chunks().dictionary_encode(null_encoding="encode")
    distinct = [as_word(word) for word in encoded.dictionary.to_pylist()]
    return Words(distinct, encoded.indices.to_numpy(), origin)


def _of_objects(cells: ndarray, name: str) -> Cells:
    types = set(map(type, cells))
    if all(issubclass(own, float | np.floating) for own in types):
        return Values(cells.astype(float), "number")
    if strange := [own for own in types if issubclass(own, dict | list | set | tuple | ndarray)]:
        raise TypeError(
            f"column {name} holds a {strange[0].__name__}; each cell of the argument must be a string, a number "
            "or a date"
        )
    return _words(cells, "objects")


def _words(cells: ndarray, origin: Origin) -> Words:
    seen: dict[tuple[type, Any], int] = {}  # True equals 1, but is another word
    indices = np.fromiter(
        (seen.setdefault((type(cell), cell), len(seen)) for cell in cells), np.int64, len(cells)
    )
    return Words([_written(cell) for _, cell in seen], indices, origin)


def _written(cell: Any) -> str | None:
    """Return a cell as a CSV file would have it."""
    if isinstance(cell, np.datetime64) and cell.dtype == "datetime64[D]":
        return as_word(cell)
    if isinstance(cell, np.datetime64 | np.timedelta64):
        return as_word(cell.astype(f"{cell.dtype.kind}8[us]").item())
    word = as_word(cell)
    return NumberText(word) if word and isinstance(cell, float | np.floating | Decimal) else word

"""Arrays and data frames, with text and blanks, as one numeric matrix."""

import datetime
import warnings
from collections.abc import Container, Iterator
from dataclasses import dataclass, field
from typing import Any, Self

import narwhals as nw
import numpy as np
import torch
from numpy import ndarray
from sklearn.utils import check_array
from torch import Tensor

from ..runtime.inputs import as_tensor
from ..runtime.shards import Shards
from ..trees.binning import as_features
from .targets import is_blank

MAX_CATEGORIES = 10_000  # in a column; the rarest beyond these count as missing
_RARE = 10.0  # a category with less weight tells nothing about its labels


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
    kind, blank = series.dtype, series.is_null().to_numpy().astype(bool)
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
        return np.array([_number(value) for value in values])
    except ValueError:
        return values
    except TypeError as error:
        raise TypeError(f"column {name} must hold numbers, dates or text: {error}") from None


def _number(value: Any) -> float:
    if _word(value) is None:
        return np.nan
    if isinstance(value, datetime.date):
        moment = (
            value
            if isinstance(value, datetime.datetime)
            else datetime.datetime.combine(value, datetime.time())
        )
        return moment.replace(tzinfo=moment.tzinfo or datetime.UTC).timestamp()
    return float(value)


def _word(value: Any) -> str | None:
    """A cell as text. A whole number reads the same as an int and as a float, which a blank can turn it into."""
    if isinstance(value, float | np.floating):
        return None if value != value else str(int(value)) if float(value).is_integer() else str(value)
    return None if is_blank(value) else str(value).strip()


def _factorize(column: ndarray) -> tuple[list[str | None], ndarray]:
    """The words of the distinct cells, which may repeat, and each row's place among them."""
    if column.dtype != object:
        values, places = np.unique(column, return_inverse=True)
        return [_word(value) for value in values], places
    seen: dict[Any, int] = {}
    places = np.fromiter((seen.setdefault(value, len(seen)) for value in column), np.int64, len(column))
    return [_word(value) for value in seen], places


@dataclass(frozen=True)
class Encoder:
    """The `categories` of each text column, in the order of their codes."""

    categories: dict[int, list[str]] = field(default_factory=dict)

    @classmethod
    def fit(
        cls, table: Table | Tensor, labels: Tensor, weights: Tensor, classes: int, shards: Shards
    ) -> Self:
        """Order each column's categories by their mix of labels, so that one threshold makes a good set.

        Rows of weight 0 play no part.
        """
        columns = table.columns if isinstance(table, Table) else []
        text = sorted(
            {
                position
                for part in shards.share([i for i, column in enumerate(columns) if column.dtype == object])
                for position in part
            }
        )
        if not text:
            return cls()
        unit = (
            2.0 ** np.ceil(np.log2(float(shards.max(weights.max())))) / 2**20
        )  # whole numbers add alike on any shards
        mass, truth = np.ceil(weights.double().cpu().numpy() / unit), labels.cpu().numpy()
        categories = {}
        for position in text:
            words, places = _factorize(columns[position])
            own = np.bincount(places * classes + truth, mass, len(words) * classes).reshape(-1, classes)
            counts: dict[str, ndarray] = {}
            for word, row in (pair for part in shards.share((words, own)) for pair in zip(*part)):
                if word is not None and row.any():
                    counts[word] = counts.get(word, 0) + row * unit
            categories[position] = _ordered(counts)
        return cls(categories)

    def transform(self, table: Table | Tensor, *, warn: bool = True) -> Tensor:
        if isinstance(table, Tensor):
            if not self.categories:
                return table
            table = Table(None, list(table.cpu().numpy().T))
        narrow = all(
            column.dtype == np.float32 or i in self.categories for i, column in enumerate(table.columns)
        )
        matrix, unseen = np.empty(table.shape, np.float32 if narrow else np.float64, order="F"), []
        for position, (column, strangers) in enumerate(self._encoded(table)):
            matrix[:, position] = column
            if strangers:
                unseen.append(f"{strangers} in column {table.name(position)}")
        if unseen and warn:
            warnings.warn(
                f"categories that were not seen in training count as missing: {', '.join(unseen)}",
                stacklevel=4,
            )
        return as_tensor(matrix, "X")

    def _encoded(self, table: Table) -> Iterator[tuple[ndarray, int]]:
        for position, column in enumerate(table.columns):
            if position in self.categories:
                codes = {word: code for code, word in enumerate(self.categories[position])}
                words, places = _factorize(column)
                strange = np.array([word is not None and word not in codes for word in words], bool)
                yield (
                    np.array([codes.get(word or "", np.nan) for word in words])[places],
                    int(strange[places].sum()),
                )
            elif column.dtype == object:
                try:
                    yield np.array([_number(value) for value in column]), 0
                except ValueError as error:
                    raise ValueError(
                        f"column {table.name(position)} held numbers in training, but now has text: {error}"
                    ) from None
            else:
                yield column, 0


def _ordered(counts: dict[str, ndarray]) -> list[str]:
    """Sort along the direction in which the categories' label shares differ most.

    Rare categories sit at the average. Sorting them by their few labels would leak those into the feature.
    """
    words = sorted(sorted(counts), key=lambda word: -counts[word].sum())[:MAX_CATEGORIES]
    if not words:
        return []
    mass = np.array([counts[word] for word in words])
    sizes = mass.sum(1, keepdims=True)
    shift = np.where(sizes >= _RARE, (mass - sizes * mass.sum(0) / mass.sum()) / (sizes + _RARE), 0)
    direction = np.linalg.eigh(np.einsum("ci,cj->ij", shift * sizes, shift))[1][:, -1]
    direction *= np.sign(direction[np.abs(direction).round(9).argmax()])
    return [word for _, word in sorted(zip((shift * direction).sum(1).round(12), words))]


def device_of(setting: str | torch.device, data: object = None) -> torch.device:
    """With "auto", a tensor on a GPU stays there, and anything else goes to a GPU if there is one."""
    if setting == "auto":
        return (
            data.device
            if isinstance(data, Tensor) and data.is_cuda
            else torch.device("cuda" if torch.cuda.is_available() else "cpu")
        )
    try:
        device = torch.device(setting)
    except (RuntimeError, TypeError):
        device = None
    if device is None or device.type not in ("cpu", "cuda"):
        raise ValueError(f"device is {setting!r}; expected 'auto', 'cpu', 'cuda' or 'cuda:N'")
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise ValueError(
            f"device is {setting!r}, but torch finds {torch.cuda.device_count()} CUDA device(s); use 'cpu' or 'auto'"
        )
    return device

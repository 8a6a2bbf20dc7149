"""A table's cells as their source holds them, before anyone has decided what they mean."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple, Protocol, TypeAlias

import numpy as np
from numpy import ndarray
from torch import Tensor

from ..runtime.text import composed
from .units import in_words

Kind: TypeAlias = Literal[
    "number", "boolean", "date", "time", "zoned time", "time of day", "duration", "category"
]

Origin: TypeAlias = Literal["file", "objects", "text", "categories"]
"""How much the source says of its words.

A CSV *file* has no types and no nulls, so "12" is a number there and "NA" a blank. Python *objects* have nulls, but
no one type. A column of *text* is text on purpose, and one of *categories* has said what it is.
"""

MAX_COLUMNS = 100_000
EXACT = 2**53  # float64 holds every whole number below it
FEW_WORDS = 32  # distinct ones, which do well as categories
TRUTHS = {"true": True, "false": False}
TRANSLATED_TRUTHS = {  # as spreadsheets write them
    **dict.fromkeys(("wahr", "vrai", "verdadero", "verdadeiro", "vero", "waar"), True),
    **dict.fromkeys(("falsch", "faux", "falso", "onwaar"), False),
}
_NO_NAME = re.compile(r"|Unnamed: \d+(\.\d+)?|__index_level_\d+__")
_NEEDLESS_END = re.compile(r"(-?(?:0|[1-9][0-9]*))\.0+|([0-9]{4}-[0-9]{2}-[0-9]{2}) 00:00:00")


class OptionNamer(Protocol):
    """How a message names the option that would settle a doubt about a file."""

    def __call__(self, name: str, value: str | None = None, /) -> str:
        """Return an argument's `name`, and perhaps a `value` for it, as the user would write them."""


def as_argument(name: str, value: str | None = None, /) -> str:
    return f"{name}=" if value is None else f"{name}={value!r}"


class Values(NamedTuple):
    """A column of cells that have a type. A blank is NaN, and a time is in seconds."""

    numbers: ndarray
    kind: Kind

    def as_words(self) -> "Words":
        distinct, indices = np.unique(self.numbers, return_inverse=True)
        return Words([self.in_words(number) for number in distinct], indices, "objects")

    def in_words(self, number: Any) -> str | None:
        if self.kind == "number" or self.kind == "category" or np.isnan(number):
            return as_word(number)
        return str(bool(number)) if self.kind == "boolean" else in_words(float(number), self.kind)


class Words(NamedTuple):
    """A column of text: its `distinct` cells, which may repeat and have None for a blank, and each row's index."""

    distinct: list[str | None]
    indices: ndarray
    origin: Origin

    def each_row(self) -> ndarray:
        return np.array(self.distinct, object)[self.indices]

    def blank_rows(self) -> ndarray:
        return np.flatnonzero(np.array([word is None for word in self.distinct], bool)[self.indices])


Cells: TypeAlias = Values | Words


@dataclass(frozen=True)
class RawTable:
    """Cells as their source holds them. `converted` reads them by a schema, as the columns of a `Table`."""

    names: list[str] | None
    columns: list[Cells]
    path: str | None = None  # if it is from a file
    first_row: int = 0  # of this rank, in the file
    option: OptionNamer | None = None  # if it is from a file, whose options can settle a doubt

    @property
    def shape(self) -> tuple[int, int]:
        first = self.columns[0]
        return len(first.numbers if isinstance(first, Values) else first.indices), len(self.columns)

    def __getitem__(self, columns: slice) -> "RawTable":
        return replace(self, names=self.names and self.names[columns], columns=self.columns[columns])

    def picked(self, names: list[str], needed: Sequence[int]) -> "RawTable":
        """Return a raw table of the columns `names`, all blank but those at the indices `needed`."""
        own = dict(zip(map(composed, self.names or ()), self.columns))
        if lacking := [names[index] for index in needed if composed(names[index]) not in own]:
            raise ValueError(f"X lacks the predictions of the voters {lacking[:10]}")
        columns: list[Cells] = [Values(np.full(self.shape[0], np.nan, np.float32), "number")] * len(names)
        for index in needed:
            columns[index] = own[composed(names[index])]
        return replace(self, names=names, columns=columns)

    def name(self, index: int) -> str:
        return repr(self.names[index]) if self.names else str(index)

    def how_to_get_text(self, index: int) -> str:
        if self.option and self.names:
            return f"pass {self.option('text', self.names[index])}"
        return "give it a categorical type in a frame"

    def row_in_words(self, row: int) -> str:
        if self.path is None:
            return f"row {row}, counting from 0"
        return f"data row {self.first_row + row + 1} of {self.path}"


def require_width(columns: int, source: str) -> None:
    if columns > MAX_COLUMNS:
        raise ValueError(f"{source} has {columns:,} columns, and the limit is {MAX_COLUMNS:,}")


def is_saved_index(name: str) -> bool:
    """Say whether a name is empty, or is one under which Arrow, Parquet or CSV brings back a frame's index."""
    return bool(_NO_NAME.fullmatch(name))


def plain(data: Any) -> Any:
    """Return a tensor as an array, and anything else as it is."""
    if not isinstance(data, Tensor):
        return data
    return (data.detach().cpu().double() if data.is_floating_point() else data.cpu()).numpy()


def is_blank(cell: Any) -> bool:
    if cell is None:
        return True
    if isinstance(cell, str):
        return not cell.strip()
    equals_itself = cell == cell
    if isinstance(equals_itself, bool | np.bool_):
        return not equals_itself  # NaN and NaT
    return equals_itself is cell  # pandas.NA


def as_word(value: Any) -> str | None:
    """Return a cell as text, or None for a blank. 2.0 gives "2", since a blank can turn ints into floats."""
    if is_blank(value):
        return None
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    return str(value).strip()


def canonical(word: str) -> str:
    """Return one spelling for a category that programs write in several ways."""
    if (truth := TRUTHS.get(word.lower())) is not None:
        return str(truth)
    if word.endswith("0") and (found := _NEEDLESS_END.fullmatch(word)):
        return found[1] or found[2]
    return composed(word).replace("\r\n", "\n").replace("\r", "\n")


def spellings(category: str) -> list[str]:
    """List the usual words that are read as this category, for a runtime that trims only plain spaces."""
    decomposed = unicodedata.normalize("NFD", category)
    others = [category.lower(), category.upper(), decomposed, f"{category}.0", f"{category} 00:00:00"]
    others += [category.replace("\n", line_end) for line_end in ("\r\n", "\r")]
    for space in "\N{NO-BREAK SPACE}\N{IDEOGRAPHIC SPACE}\t":
        others += [category + space, space + category, space + category + space]
    return [word for word in dict.fromkeys([category, *others]) if canonical(word.strip()) == category]


def factorize(column: ndarray) -> tuple[list[str | None], ndarray]:
    """Return the words of a column's distinct cells, which may repeat, and each row's index among them."""
    if column.dtype != object:
        values, indices = np.unique(column, return_inverse=True)
        return [as_word(value) for value in values], indices
    cells = column.tolist()
    seen = {value: index for index, value in enumerate(dict.fromkeys(cells))}
    indices = np.fromiter(map(seen.__getitem__, cells), np.int64, len(cells))
    return [as_word(value) for value in seen], indices

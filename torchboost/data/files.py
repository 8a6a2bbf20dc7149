"""What CSV and Parquet files have in common: named columns, whose cells come from DuckDB."""

import difflib
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import Any, Literal, NamedTuple

from numpy import ndarray

from .cells import Cells, Words, composed, is_saved_index, loosely
from .options import OptionNamer
from .schema import Notation


class Layout(NamedTuple):
    """How one CSV file is laid out. `DataFile` describes the fields."""

    encoding: str | None = None
    delimiter: str | None = None
    skip: int | None = None


class Request(NamedTuple):
    """A column, as its own "type", as "text", or as a "feature" to train on, which may lose needless digits."""

    index: int
    form: Literal["type", "text", "feature"]


class TableFile(ABC):
    names: list[str]
    delimiter: str | None = None  # of a CSV file
    index: Sequence[str] = ()  # the names under which a frame's index is saved

    def __init__(self, path: str, connection: Any, option: OptionNamer) -> None:
        self.path = path
        self.option = option
        self._connection = connection

    @abstractmethod
    def count(self) -> int:
        """The number of rows."""

    @abstractmethod
    def cells(
        self,
        wanted: Sequence[Request],
        notation: Notation,
        rows: range | None = None,
        *,
        literal: bool = False,
    ) -> list[Cells]:
        """`literal` is that of the schema that will read them."""

    def verbatim(self, indices: Sequence[int]) -> list[ndarray]:
        found = self.cells([Request(index, "text") for index in indices], Notation()) if indices else []
        return [cells.each_row() for cells in found if isinstance(cells, Words)]

    def index(self, name: str, role: str) -> int:
        """Find the column of that name, or else the only one whose name differs from it in case or spaces."""
        indices = self._places.get(composed(name)) or [
            index for index, own in enumerate(self._loose_names) if own == loosely(name)
        ]
        if len(indices) == 1:
            return indices[0]
        if indices:
            spelt = " or ".join(dict.fromkeys(repr(self.names[index]) for index in indices))
            raise ValueError(f"{self.path} has {len(indices)} columns named {spelt}; rename them")
        lack = f"{self.path} has no column {name!r} ({role})"
        by_lower_case = {own.lower(): own for own in self.names}
        if similar := difflib.get_close_matches(name.lower(), by_lower_case, 1, 0.8):
            raise ValueError(f"{lack}; the nearest is {by_lower_case[similar[0]]!r}")
        shown = ", ".join(repr(own[:80]) for own in self.names[:40]) + (
            ", ..." if len(self.names) > 40 else ""
        )
        raise ValueError(f"{lack}; its columns are {shown}{self._header_advice()}")

    def _header_advice(self) -> str:
        return ""

    def is_index(self, index: int) -> bool:
        name = self.names[index]
        return name in self.index or is_saved_index(name)

    @cached_property
    def _loose_names(self) -> list[str]:
        return list(map(loosely, self.names))

    @cached_property
    def _places(self) -> dict[str, list[int]]:
        indices: dict[str, list[int]] = {}
        for index, name in enumerate(self.names):
            indices.setdefault(composed(name), []).append(index)
        return indices


def quoted(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"

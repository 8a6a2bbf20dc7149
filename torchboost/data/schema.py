"""What each column of a model's table is, and how its cells were written."""

import dataclasses
import textwrap
from collections.abc import Container, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

from ..runtime.cautions import DataWarning, warn
from .cells import Kind, canonical

BLANKS = "?", "na", "n/a", "#n/a", "nan", "null"
"""In a CSV file these are blanks, in any column and any case."""

_SPREADSHEET_ERRORS = "#div/0!", "#value!", "#num!", "#ref!", "#null!"
_NO_VALUES = "none", "nat", "<na>", "n.a.", "\\n", "(blank)", "-nan", "0000-00-00", *_SPREADSHEET_ERRORS
"""These are blanks too, except among categories."""

_HEADINGS = {
    "number": "Numbers",
    "boolean": "Booleans",
    "date": "Dates",
    "time": "Times",
    "zoned time": "Times with a zone",
    "time of day": "Times of day",
    "duration": "Durations",
    "category": "Categories",
}
_ORDERS = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}
_MOST_NAMES = 8  # of one kind, in words


@dataclass(frozen=True)
class Notation:
    """How cells are written. `DataFile` describes the fields."""

    decimal: str | None = None
    dates: str | None = None
    missing: tuple[str, ...] = ()
    not_missing: tuple[str, ...] = ()
    first_year: int | None = None
    durations: str | None = None

    @cached_property
    def blank_categories(self) -> frozenset[str]:
        """The words for a blank among a CSV file's categories, as `blank_key` writes them."""
        return frozenset(BLANKS).difference(map(blank_key, self.not_missing)) | self.named_blanks

    @cached_property
    def blank_values(self) -> frozenset[str]:
        """The words for a blank in other kinds of column. `not_missing` does not apply, so R's NA stays a blank."""
        return frozenset(BLANKS + _NO_VALUES) | self.named_blanks

    @cached_property
    def named_blanks(self) -> frozenset[str]:
        """The words that the user has called blanks."""
        return frozenset(map(blank_key, self.missing))

    @classmethod
    def restored(cls, fields: dict[str, Any]) -> Self:
        return cls(**_with_tuples(fields))

    def updated(self, newer: "Notation") -> "Notation":
        kept = set(map(blank_key, newer.not_missing))
        return Notation(
            decimal=newer.decimal or self.decimal,
            dates=newer.dates or self.dates,
            missing=tuple(word for word in self.missing if blank_key(word) not in kept) + newer.missing,
            not_missing=self.not_missing + newer.not_missing,
            first_year=newer.first_year or self.first_year,
            durations=newer.durations or self.durations,
        )


def blank_key(word: str) -> str:
    return canonical(word.strip()).lower()


@dataclass(frozen=True)
class Column:
    """A column's kind, and what the training cells showed of how it is written."""

    kind: Kind
    unit: str = ""  # such as "€" or "%"
    decimal: str | None = None
    dates: str | None = None
    kept: tuple[str, ...] = ()  # its categories that look like blanks
    first_year: int | None = None
    durations: str | None = None

    def details(self) -> list[str]:
        order = _ORDERS.get(self.dates or "")
        years = self.first_year and f"years from {self.first_year}"
        return [
            detail for detail in (self.unit and f"in {self.unit}", order, years, self.durations) if detail
        ]


@dataclass(frozen=True)
class Schema:
    """How a model reads a table. Print it to see.

    Attributes:
        literal: Categories are compared as they are written, and a column of numbers takes cells of any kind. So it
            is for a pool's predictions, which must match labels, and for a model that was saved with no schema.
        strict: A cell that may mean two things is an error. Otherwise it takes the likelier meaning, with a warning.
    """

    names: list[str] | None
    columns: tuple[Column, ...]
    notation: Notation = Notation()
    literal: bool = False
    strict: bool = dataclasses.field(default=False, compare=False)

    @classmethod
    def implied(cls, size: int, names: list[str] | None, categories: Container[int]) -> Self:
        """Return a literal schema, which knows only the indices of the columns of `categories`."""
        number = Column("number")
        category = Column("category")
        columns = tuple(category if index in categories else number for index in range(size))
        return cls(names, columns, literal=True)

    @classmethod
    def of_matrix(cls, size: int) -> Self:
        return cls(None, (Column("number"),) * size, strict=True)

    @property
    def kinds(self) -> dict[str | int, Kind]:
        """Each column's kind, by its name or else by its position."""
        keys: Sequence[str | int] = self.names or range(len(self.columns))
        return {key: column.kind for key, column in zip(keys, self.columns)}

    @cached_property
    def categories(self) -> frozenset[int]:
        """The indices of the columns that hold categories."""
        return frozenset(index for index, column in enumerate(self.columns) if column.kind == "category")

    def refuse_doubt(self, message: str) -> None:
        """Raise an error about a cell of two meanings, or only warn if the schema is not `strict`."""
        if self.strict:
            raise ValueError(message)
        warn(DataWarning(message))

    def __str__(self) -> str:
        names: dict[str, list[str]] = {kind: [] for kind in _HEADINGS}
        for index, column in enumerate(self.columns):
            name = repr(self.names[index]) if self.names else f"x[{index}]"
            details = ", ".join(column.details())
            names[column.kind].append(f"{name} ({details})" if details else name)
        lines = [f"{_HEADINGS[kind]}: {listed(own)}." for kind, own in names.items() if own]
        if self.notation.missing:
            lines.append(f"Also read as blanks: {listed(list(map(repr, self.notation.missing)))}.")
        return "\n".join(textwrap.fill(line, 100, subsequent_indent="  ") for line in lines)

    def saved(self) -> dict[str, Any]:
        """Return the schema as JSON holds it, for `restored`."""
        return {
            "names": self.names,
            "columns": [{key: value for key, value in vars(own).items() if value} for own in self.columns],
            "notation": dataclasses.asdict(self.notation),
            "literal": self.literal,
            "strict": self.strict,
        }

    @classmethod
    def restored(cls, fields: dict[str, Any]) -> Self:
        columns = tuple(Column(**_with_tuples(column)) for column in fields["columns"])
        notation = Notation.restored(fields["notation"])
        return cls(fields["names"], columns, notation, fields["literal"], fields["strict"])


def listed(names: list[str]) -> str:
    if len(names) <= _MOST_NAMES + 1:
        return ", ".join(names)
    return f"{', '.join(names[:_MOST_NAMES])} and {len(names) - _MOST_NAMES:,} more"


def _with_tuples(fields: dict[str, Any]) -> dict[str, Any]:
    return {key: tuple(value) if isinstance(value, list) else value for key, value in fields.items()}

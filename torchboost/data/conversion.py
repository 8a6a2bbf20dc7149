"""Cells as the kinds that a schema gives them. Nothing here decides a kind."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import NoReturn

import numpy as np
from numpy import ndarray

from . import numerals, times
from .cells import FEW_WORDS, TRUTHS, Cells, Kind, RawTable, Values, Words, canonical
from .parsers import other_unit, parser_for, stray_advice
from .schema import Column, Schema, blank_key

_NOUNS = {
    "number": "a number",
    "boolean": "true or false",
    "date": "a date",
    "time": "a date and time",
    "zoned time": "a date and time",
    "time of day": "a time of day",
    "duration": "a duration",
}
_ALIKE = ("number", "boolean"), times.MOMENTS, times.SPANS
_LONGEST_EXAMPLE = 80


class Unreadable(ValueError):
    """A cell is not of its column's kind."""


def converted(
    raw: RawTable, schema: Schema, *, may_be_text: bool = False, noun: str | None = None
) -> list[ndarray]:
    """Convert the cells to columns of floats, with NaN for a blank, or of categories, with None.

    `may_be_text` is whether an error may suggest that the column be read as text, and `noun` is what it says
    that a cell should be, if not the column's kind.
    """
    return [_Conversion(raw, schema, index, may_be_text, noun).result() for index in range(len(raw.columns))]


def categories_of(cells: Cells, schema: Schema, index: int) -> Words:
    """Return a column's cells as categories: in one spelling each, and with None for a blank."""
    words = cells if isinstance(cells, Words) else cells.as_words()
    notation = schema.notation
    if schema.literal:
        distinct = [word and str(word) for word in words.distinct]
        blank = notation.blank_categories if words.origin == "file" else notation.named_blanks
        kept: Collection[str] = ()
    else:
        distinct = [word and canonical(str(word)) for word in words.distinct]
        blank = notation.blank_categories
        kept = [word for word in schema.columns[index].kept if blank_key(word) not in notation.named_blanks]
    categories = [
        None if word and word not in kept and blank_key(word) in blank else word for word in distinct
    ]
    return words._replace(distinct=categories)


def blank_numbers(schema: Schema, column: Column) -> list[float]:
    """Return the values of the `missing` words in this column, so that -999 and -999.0 are both blanks."""
    if not schema.notation.missing or column.kind in ("boolean", "category"):
        return []
    words = [word.strip() for word in schema.notation.missing if word.strip()]
    parser = parser_for(Column(column.kind, dates=column.dates), schema.notation, words)
    numeric = [word for word in words if word.lower() not in TRUTHS and not numerals.is_dash(word)]
    values = [parser.value(word) for word in numeric]
    return [value for value in values if value is not None]


@dataclass(frozen=True)
class _Conversion:
    raw: RawTable
    schema: Schema
    index: int
    may_be_text: bool
    noun: str | None

    @property
    def column(self) -> Column:
        return self.schema.columns[self.index]

    def result(self) -> ndarray:
        cells = self.raw.columns[self.index]
        if self.column.kind == "category":
            return categories_of(cells, self.schema, self.index).each_row()
        if isinstance(cells, Words):
            return self._without_blank_numbers(self._parsed(cells))
        is_narrow = cells.numbers.dtype == np.float32
        numbers = self._without_blank_numbers(
            cells.numbers if is_narrow else np.asarray(cells.numbers, float)
        )
        if not self.schema.literal:
            self._require_kind(Values(numbers, cells.kind))
        return numbers

    def _parsed(self, cells: Words) -> ndarray:
        notation = self.schema.notation
        words = [word for word in cells.distinct if word and blank_key(word) not in notation.blank_values]
        column = parser_for(self.column, notation, words).settled() if self.schema.strict else self.column
        parser = parser_for(column, notation, words, literal=self.schema.literal)
        values = {word: parser.value(word) for word in words}
        found = [values.get(word or "", np.nan) for word in cells.distinct]
        is_stray = np.array([value is None for value in found], bool)[cells.indices]
        if is_stray.any():
            word = str(cells.distinct[cells.indices[is_stray.argmax()]])
            if self.raw.names and word.lstrip("\ufeff") == self.raw.names[self.index]:
                self._refuse(word, is_stray, "That row repeats the header, as in joined files, so remove it")
            advice = parser.cause(word, self.raw.option) or self._advice(word, values, is_stray)
            is_typed = cells.origin != "file"
            may_be_codes = is_typed or len(values) <= FEW_WORDS or not numerals.is_known(self.column.unit)
            self._refuse(word, is_stray, advice + (self._text_advice() if may_be_codes else ""))
        if (doubt := parser.doubt(self.raw.option)) and not self._has_decimal_points_beside(cells):
            self.schema.refuse_doubt(f"the column {self.raw.name(self.index)} has {doubt}")
        self._require_zones_alike(parser.kinds)
        return np.array(found, float)[cells.indices]

    def _has_decimal_points_beside(self, cells: Words) -> bool:
        """Say whether another column of a CSV file shows that this one's points are decimal marks."""
        if self.column.kind != "number" or cells.origin != "file":
            return False
        others = (other.numbers for other in self.raw.columns if isinstance(other, Values))
        return any((np.modf(numbers)[0] > 0).any() for numbers in others)

    def _without_blank_numbers(self, numbers: ndarray) -> ndarray:
        if blank := blank_numbers(self.schema, self.column):
            return np.where(np.isin(numbers, np.array(blank, numbers.dtype)), np.nan, numbers)
        return numbers

    def _require_kind(self, cells: Values) -> None:
        wanted = self.column.kind
        numbers = cells.numbers
        advice = f"Convert the column, which now holds {_NOUNS[cells.kind]} in each cell"
        if self.column.unit == "%" and cells.kind == "number":
            is_stray = np.abs(numbers) > 0
            advice = other_unit("", "%")
        elif wanted == "boolean" and cells.kind == "number":
            is_stray = (numbers != 0) & (numbers != 1) & ~np.isnan(numbers)
            advice = "Mend the cell"
        elif any(wanted in kinds and cells.kind in kinds for kinds in _ALIKE):
            if cells.kind in times.MOMENTS and not np.isnan(numbers).all():
                self._require_zones_alike({cells.kind})
            return
        else:
            is_stray = ~np.isnan(numbers)
        if is_stray.any():
            self._refuse(str(cells.in_words(numbers[is_stray.argmax()])), is_stray, advice)

    def _require_zones_alike(self, kinds: set[Kind]) -> None:
        name = self.raw.name(self.index)
        if self.column.kind == "zoned time" and kinds - {"zoned time"}:
            self.schema.refuse_doubt(
                f"the column {name} has times with no zone, but training has times with one, so they may be hours "
                "off. Give each its zone, as in 2024-01-31 14:05+01:00"
            )
        elif self.column.kind != "zoned time" and "zoned time" in kinds:
            self.schema.refuse_doubt(
                f"the column {name} has times with a zone, but had none in training, so they may be hours off. "
                "Write them without it, as the clocks of training would show them"
            )

    def _refuse(self, word: str, is_stray: ndarray, advice: str) -> NoReturn:
        name = self.raw.name(self.index)
        shown = word if len(word) <= _LONGEST_EXAMPLE else f"{word[:_LONGEST_EXAMPLE]}..."
        others = int(is_stray.sum()) - 1
        more = f", and nor can {others:,} more" if others else ""
        raise Unreadable(
            f"the column {name} has {shown!r} in {self.raw.row_in_words(int(is_stray.argmax()))}, which cannot "
            f"be read as {self.noun or _NOUNS[self.column.kind]}{more}. {advice}"
        )

    def _advice(self, word: str, values: dict[str, float | None], is_stray: ndarray) -> str:
        """Say what to do about an unreadable word in which the parser sees no cause."""
        if times.is_like_a_moment(word) and (self.noun or self.column.kind in times.MOMENTS):
            return "It may mean more than one time; write it as 2024-01-31, 2024-01 or 2024-01-31 14:05+01:00"
        if len(values) > 1 and set(values.values()) == {None}:
            return "None of its cells can, so check that it is the right column"
        advice = stray_advice(word, self.raw.option)
        is_only_last = len(is_stray) > 1 and not is_stray[:-1].any()
        if self.raw.path and is_only_last:
            return f"It ends the file, so remove it if it is a footer. {advice}"
        return advice

    def _text_advice(self) -> str:
        return (
            f". If the column holds codes, {self.raw.how_to_get_text(self.index)}" if self.may_be_text else ""
        )

"""Decides what each column is, from its training cells. No other code does."""

import re
import warnings
from collections import Counter
from collections.abc import Container, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import numpy as np

from ..runtime.shards import Shards
from . import numerals, times
from .cells import FEW_WORDS, TRANSLATED_TRUTHS, TRUTHS, Cells, Kind, Origin, Sheet, Values, Words, canonical
from .options import OptionNamer
from .parsers import Moments, Numbers, parser_for
from .schema import BLANKS, Column, Notation, Schema, blank_key

MAX_DISTINCT = 1_000_000  # categories in a column
MAX_LENGTH = 100_000  # characters in a cell
_TRIED = 200  # distinct words, of which one must be of a kind for the rest to be tried
_PADDED = re.compile(r"[-+]?0[0-9]+")
_INITIALS = re.compile(r"[A-Z]{2,5}")
_WHOLE = re.compile(r"[-+]?[0-9]+(?:\.0+)?")
_WIDEST_FIRST: tuple[Kind, ...] = "zoned time", "time", "date", "duration", "time of day", "number", "boolean"
_SUREST_FIRST: tuple[Origin, ...] = "categories", "text", "file", "objects"


def inferred(
    sheet: Sheet, notation: Notation, shards: Shards, *, text: Container[int] = (), literal: bool = False
) -> Schema:
    """All ranks get the schema of all their rows. The columns `text` hold categories, whatever they look like."""
    own = [cells.origin if isinstance(cells, Words) else _kind_of(cells) for cells in sheet.columns]
    columns = []
    for place, found in enumerate(zip(*shards.share(own))):
        origin = next((origin for origin in _SUREST_FIRST if origin in found), None)
        if origin is None and place not in text:
            columns.append(Column(next((kind for kind in _WIDEST_FIRST if kind in found), "number")))
            continue
        counts = _counts(sheet.columns[place], shards)
        census = _Census(sheet.name(place), counts, origin or "objects", notation, sheet.option)
        columns.append(census.categories() if place in text else census.column(literal))
    return Schema(sheet.names, tuple(columns), notation, literal)


def _kind_of(cells: Values) -> Kind | None:
    """Or None, if the column has only blanks."""
    is_blank = np.isnan(cells.numbers[:1]).all() and np.isnan(cells.numbers).all()
    return None if is_blank and cells.kind == "number" else cells.kind


def _counts(cells: Cells, shards: Shards) -> Counter[str]:
    words = cells if isinstance(cells, Words) else cells.as_words()
    counts: Counter[str] = Counter()
    for distinct, rows in shards.share((words.distinct, np.bincount(words.places).tolist())):
        for word, count in zip(distinct, rows):
            if word and count:
                counts[word] += count
    return counts


class _Guess(NamedTuple):
    """A column that some of the words could make: those that are `alike`."""

    column: Column
    alike: list[str]


@dataclass(frozen=True)
class _Census:
    """A column's words, with the number of rows of each."""

    name: str
    counts: Counter[str]
    origin: Origin
    notation: Notation
    option: OptionNamer | None

    def column(self, literal: bool) -> Column:
        words = [word for word in self.counts if blank_key(word) not in self.notation.blank_values]
        if self.origin == "categories" or (literal and self.origin == "text"):
            return self.categories()
        if not words:
            has_categories = any(
                blank_key(word) not in self.notation.blank_categories for word in self.counts
            )
            return self.categories() if has_categories or self.origin == "text" else Column("number")
        if literal:
            found = [numerals.read_numeral(word, self.notation.decimal) for word in words]
            return Column("number") if all(own and not own.unit for own in found) else self.categories()
        if all(word.lower() in TRUTHS or word.lower() in TRANSLATED_TRUTHS for word in words):
            return Column("boolean")
        for guess in self._guesses(words):
            if self._is_likely(guess, words):
                return self._checked(guess.column, words)
        self._warn_of_doubts(words)
        return self.categories()

    def _warn_of_doubts(self, words: list[str]) -> None:
        """In a column that comes out as categories."""
        if all(map(times.is_like_a_moment, words)):
            warnings.warn(
                f"the column {self.name} looks like times, but is read as categories, since {words[0][:80]!r} is in "
                "no form that is read for sure. Write them as 2024-01-31 or 2024-01-31 14:05+01:00",
                stacklevel=2,
            )
        is_blanked = (
            self.origin == "file" and "na" in self.notation.blank_categories - self.notation.named_blanks
        )
        if self.option and is_blanked and "NA" in self.counts and all(map(_INITIALS.fullmatch, words)):
            warnings.warn(
                f"the column {self.name} has 'NA' among codes such as {words[0]!r}, and it is read as a blank. If it "
                f"is a code, pass {self.option('not_missing', 'NA')}, and otherwise {self.option('missing', 'NA')}",
                stacklevel=2,
            )

    def categories(self) -> Column:
        if len(self.counts) > MAX_DISTINCT:
            raise ValueError(
                f"the column {self.name} has {len(self.counts):,} categories, and the limit is {MAX_DISTINCT:,}. "
                "Drop it, if it is an identifier or free text"
            )
        longest = max(self.counts, key=len, default="")
        if len(longest) > MAX_LENGTH:
            raise ValueError(
                f"the column {self.name} has a cell of {len(longest):,} characters, {longest[:30]!r}..., and the "
                f"limit is {MAX_LENGTH:,}. Drop the column, or shorten the cell"
            )
        if self.origin == "file":
            return Column("category")
        return Column(
            "category",
            kept=tuple(sorted({canonical(word) for word in self.counts if word.lower() in BLANKS})),
        )

    def _guesses(self, words: list[str]) -> Iterator[_Guess]:
        first = list(islice(words, _TRIED))
        if any(map(_moment, first)):
            yield self._moments(words)
        if any(map(times.read_span, first)):
            spans = {word: span for word in words if (span := times.read_span(word))}
            yield _Guess(Column(_widest(list(spans.values()))), list(spans))
        if any(map(_numeral, first)) and not self._are_codes(words):
            yield self._numbers(words)

    def _moments(self, words: list[str]) -> _Guess:
        moments = {word: moment for word in words if (moment := _moment(word))}
        orders = Moments(Column("date"), self.notation, moments).orders
        order_matters = times.fitting_orders(moments) != times.ORDERS or not all(
            times.read_moment(word, times.ORDERS) for word in moments
        )
        order = orders[0] if order_matters and len(orders) == 1 else None
        return _Guess(Column(_widest(list(moments.values())), dates=order), list(moments))

    def _numbers(self, words: list[str]) -> _Guess:
        units = {word: numeral.unit for word in words if (numeral := _numeral(word))}
        rows: Counter[str] = Counter()
        for word, own in units.items():
            rows[own] += self.counts[word]
        is_plain = {own: own == "" or numerals.is_known(own) for own in rows}
        commonest = max(sorted(rows), key=rows.__getitem__)
        unit = commonest or max(filter(numerals.is_currency, sorted(rows)), key=rows.__getitem__, default="")
        alike = [word for word, own in units.items() if own == unit or is_plain[own]]
        decimal = Numbers(Column("number"), Notation(), alike).decimal
        if decimal is None and unit and not self.option and self._has_decimal_commas(alike):
            decimal = ","  # "12,50 €" is a price, whereas "1,2" may be a list
        return _Guess(Column("number", unit, decimal), alike)

    @staticmethod
    def _has_decimal_commas(words: list[str]) -> bool:
        fits = {mark: all(numerals.read_numeral(word, mark) for word in words) for mark in ".,"}
        return fits[","] and not fits["."]

    def _are_codes(self, words: list[str]) -> bool:
        """Leading zeros show it. In a column that is text on purpose, so do whole numbers, or 1.1 beside 1.10."""
        if any(word[0] in "0+-" and _PADDED.fullmatch(word) for word in words):
            return True
        if self.origin != "text":
            return False
        found = {word: numeral for word in words if (numeral := _numeral(word))}
        is_bare = not any(numeral.unit or "," in word for word, numeral in found.items())
        merges = len(set(found.values())) < len(set(map(canonical, found)))
        return all(map(_WHOLE.fullmatch, found)) or (is_bare and merges)

    def _is_likely(self, guess: _Guess, words: list[str]) -> bool:
        """Whether the words that do not fit are mistakes, and not a sign that all are categories."""
        column = guess.column
        rows = sum(map(self.counts.__getitem__, words))
        strays = rows - sum(map(self.counts.__getitem__, guess.alike))
        if column.kind != "number":
            return not strays or (2 * strays < rows and len(guess.alike) > FEW_WORDS)
        units = {numeral.unit for word in guess.alike if (numeral := _numeral(word))}
        if len(words) <= FEW_WORDS and any(unit and not numerals.is_currency(unit) for unit in units):
            return not strays and len(units) == 1  # "64 GB" and "1 TB" are categories
        return 2 * strays < rows and (len(guess.alike) > 10 or bool(column.unit) or 10 * strays <= rows)

    def _checked(self, column: Column, words: list[str]) -> Column:
        """A word that cannot be read stops a CSV file, when it is converted. Typed text can stay as it is."""
        if self.origin == "file":
            return column
        parser = parser_for(column, self.notation, words)
        stray = next((word for word in words if parser.value(word) is None), None)
        if stray is None:
            return column
        cause = parser.cause(stray, self.option) or "Mend such cells, or declare it categorical"
        warnings.warn(
            f"the column {self.name} looks like {column.kind}s, but is read as categories because of "
            f"{stray[:80]!r}. {cause}",
            stacklevel=2,
        )
        return self.categories()


def _numeral(word: str) -> numerals.Numeral | None:
    return numerals.read_numeral(word, ".") or numerals.read_numeral(word, ",")


def _moment(word: str) -> times.Time | None:
    return next(filter(None, (times.read_moment(word, (order,)) for order in times.ORDERS)), None)


def _widest(found: list[times.Time]) -> Kind:
    kinds = {time.kind for time in found}
    return next(kind for kind in _WIDEST_FIRST if kind in kinds)

"""Decides what each column is, from its training cells. No other code does."""

import re
from collections import Counter
from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import NamedTuple

import numpy as np

from ..runtime.cautions import DataWarning, warn
from ..runtime.shards import Shards
from . import numerals, times
from .cells import (
    EXACT,
    FEW_WORDS,
    TRANSLATED_TRUTHS,
    TRUTHS,
    Cells,
    Kind,
    Origin,
    RawTable,
    Values,
    Words,
    canonical,
)
from .parsers import Datetimes, Durations, Numbers
from .schema import BLANKS, Column, Notation, Schema, blank_key

MAX_DISTINCT = 1_000_000  # categories in a column
MAX_LENGTH = 100_000  # characters in a cell
_TRIED = 200  # distinct words, of which one must be of a kind for the rest to be tried
_PADDED = re.compile(r"[-+]?0[0-9]+")
_INITIALS = re.compile(r"[A-Z]{2,5}")
_WHOLE = re.compile(r"[-+]?[0-9]+(?:\.0+)?")
_LONG_WHOLE = re.compile(r"[-+]?[0-9]{16,300}")
_NUMBER = re.compile(r"[-+]?[0-9]+(?:[.,][0-9]+)*")
_LETTERS = re.compile(r"[^\W\d]+")
_CODE = re.compile(r"[^\W\d]\D*\d+|.*@.*")  # such as A12, or an email address
_WIDEST_FIRST: tuple[Kind, ...] = "zoned time", "time", "date", "duration", "time of day", "number", "boolean"
_SUREST_FIRST: tuple[Origin, ...] = "categories", "text", "file", "objects"


def inferred(
    raw: RawTable,
    notation: Notation,
    shards: Shards,
    *,
    text: Container[int] = (),
    numbers: Container[int] = (),
    literal: bool = False,
    numeric: bool = False,
) -> Schema:
    """Return the schema of all ranks' rows.

    Whatever they look like, the columns `text` hold categories, and the columns `numbers` hold no codes.
    What would be categories is taken for numbers in the columns `numbers`, and in all of a `numeric` table.
    """
    own = [cells.origin if isinstance(cells, Words) else _kind_of(cells) for cells in raw.columns]
    columns = []
    for index, found in enumerate(zip(*shards.share(own))):
        origin = next((origin for origin in _SUREST_FIRST if origin in found), None)
        if origin is None and index not in text:
            columns.append(Column(next((kind for kind in _WIDEST_FIRST if kind in found), "number")))
            continue
        counts = _counts(raw.columns[index], shards)
        has_blanks = bool(counts.pop("", 0))
        words = _WordCounts(raw, index, counts, has_blanks, origin or "objects", notation, index in numbers)
        column = words.categories() if index in text else words.column(literal)
        if column.kind == "category" and (numeric or index in numbers):
            column = Column("number")  # so that conversion names the cell that is none
        elif column.kind == "category" and not (index in text or literal or origin == "categories"):
            words.warn_if_quantities()
        columns.append(column)
    return Schema(raw.names, tuple(columns), notation, literal, strict=True)


def require_apart(whole_numbers: Iterable[int], name: str, advice: str) -> None:
    """Refuse a column in which two whole numbers, such as long identifiers, would become one float."""
    seen: dict[float, int] = {}
    for number in whole_numbers:
        if abs(number) >= EXACT and (other := seen.setdefault(float(number), number)) != number:
            raise ValueError(
                f"the column {name} has {other} and {number}, which are too long to be told apart as numbers. "
                f"Drop it if it is an identifier. If it holds codes, {advice}"
            )


def _kind_of(cells: Values) -> Kind | None:
    """Return the kind of typed cells, or None if they are all blank."""
    is_blank = np.isnan(cells.numbers[:1]).all() and np.isnan(cells.numbers).all()
    return None if is_blank and cells.kind == "number" else cells.kind


def _counts(cells: Cells, shards: Shards) -> Counter[str]:
    """Count each word's rows, on all ranks. Blanks count under the empty word."""
    words = cells if isinstance(cells, Words) else cells.as_words()
    counts: Counter[str] = Counter()
    for distinct, rows in shards.share((words.distinct, np.bincount(words.indices).tolist())):
        for word, count in zip(distinct, rows):
            if count:
                counts[word or ""] += count
    return counts


class _Guess(NamedTuple):
    """A column that some of the words could make: those that are `alike`."""

    column: Column
    alike: list[str]


@dataclass(frozen=True)
class _WordCounts:
    """A column's words, with the number of rows of each."""

    raw: RawTable
    index: int
    counts: Counter[str]
    has_blanks: bool
    origin: Origin
    notation: Notation
    has_quantities: bool  # as the user has said

    @property
    def name(self) -> str:
        return self.raw.name(self.index)

    @cached_property
    def filled(self) -> list[str]:
        """The distinct words that do not stand for a blank."""
        return [word for word in self.counts if blank_key(word) not in self.notation.blank_values]

    def column(self, literal: bool) -> Column:
        words = self.filled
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
                if not self.has_quantities:
                    self._require_apart(guess.alike)
                return guess.column
        self._check_na_among_codes(words)
        return self.categories()

    def warn_if_quantities(self) -> None:
        """Warn of categories that seem to be amounts or times in a notation that is not read, such as $318.5K."""
        words = self.filled
        if words and all(map(times.is_like_a_moment, words)):
            found = f"looks like times, but is read as categories, since {words[0][:80]!r}"
        else:
            if len(words) <= FEW_WORDS:
                return
            sample = sorted(words)[:: 1 + len(words) // _TRIED]
            shapes = [_LETTERS.sub("a", _NUMBER.sub("0", word)) for word in sample]
            shape, count = Counter(shapes).most_common(1)[0]
            example = sample[shapes.index(shape)]
            are_codes = _CODE.fullmatch(example) or (shape == "0" and self._are_codes(words))
            if "0" not in shape or count < 0.9 * len(sample) or are_codes:
                return
            if shape == "0":  # the numbers are readable, so the commonest other word is the cause
                strays = (word for word in words if not _numeral(word))
                example = max(strays, key=self.counts.__getitem__, default=example)
            found = (
                f"seems to hold quantities, but is read as {len(words):,} categories, since {example[:80]!r}"
            )
        warn(
            DataWarning(
                f"the column {self.name} {found} is in no form that is read for sure. Write plain numbers, or times "
                f"such as 2024-01-31 14:05. If it holds codes, {self.raw.how_to_get_text(self.index)}"
            )
        )

    def _require_apart(self, words: list[str]) -> None:
        option = self.raw.option
        rounding = "convert it to floats"
        if option and self.raw.names:
            rounding = f"pass {option('numbers', self.raw.names[self.index])}"
        whole = (int(word) for word in words if _LONG_WHOLE.fullmatch(word))
        require_apart(whole, self.name, f"{self.raw.how_to_get_text(self.index)}, and otherwise {rounding}")

    def _check_na_among_codes(self, words: list[str]) -> None:
        """Speak up about an NA that may be North America. Beside other blanks it would be lost, so that is refused."""
        option = self.raw.option
        is_blanked = (
            self.origin == "file" and "na" in self.notation.blank_categories - self.notation.named_blanks
        )
        if option and is_blanked and "NA" in self.counts and all(map(_INITIALS.fullmatch, words)):
            found = f"the column {self.name} has 'NA' among codes such as {words[0]!r}"
            fix = f"If it is a code, pass {option('not_missing', 'NA')}, and otherwise {option('missing', 'NA')}"
            if self.has_blanks:
                raise ValueError(f"{found}, and empty cells too. {fix}")
            warn(DataWarning(f"{found}, and it is read as a blank. {fix}"))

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
            yield self._spans(words)
        if any(map(_numeral, first)) and (self.has_quantities or not self._are_codes(words)):
            yield self._numbers(words)

    def _moments(self, words: list[str]) -> _Guess:
        moments = {word: moment for word in words if (moment := _moment(word))}
        orders = Datetimes(Column("date"), self.notation, moments).orders
        order_matters = times.fitting_orders(moments) != times.ORDERS or not all(
            times.read_moment(word, times.ORDERS) for word in moments
        )
        order = orders[0] if order_matters and len(orders) == 1 else None
        column = Column(_widest(list(moments.values())), dates=order)
        return _Guess(Datetimes(column, self.notation, moments).settled(), list(moments))

    def _spans(self, words: list[str]) -> _Guess:
        spans = {word: span for word in words if (span := times.read_span(word))}
        short = list(filter(times.has_two_parts, spans))
        column = Column(_widest(list(spans.values())))
        if short and times.are_on_a_clock(spans):
            column = Column("time of day")
        elif short and (len(short) < len(spans) or self.notation.durations == "m:s"):
            column = Column("duration")
        return _Guess(Durations(column, self.notation, spans).settled(), list(spans))

    def _numbers(self, words: list[str]) -> _Guess:
        units = {word: numeral.unit for word in words if (numeral := _numeral(word))}
        rows: Counter[str] = Counter()
        for word, own in units.items():
            rows[own] += self.counts[word]
        commonest = max(sorted(rows), key=rows.__getitem__)
        unit = commonest or max(filter(numerals.is_currency, sorted(rows)), key=rows.__getitem__, default="")
        fits = {
            own: not own or numerals.is_known(own) or numerals.singular(own) == numerals.singular(unit)
            for own in rows
        }
        alike = [word for word, own in units.items() if fits[own]]
        decimal = Numbers(Column("number"), Notation(), alike).decimal
        if numerals.is_currency(unit) and any(map(numerals.may_have_thousands, alike)):
            decimal = "." if numerals.proves_points(alike) else None  # so that $3.459 can be read alone later
        if decimal is None and unit and not self.raw.option and self._has_decimal_commas(alike):
            decimal = ","  # "12,50 €" is a price, whereas "1,2" may be a list
        return _Guess(Column("number", unit, decimal), alike)

    @staticmethod
    def _has_decimal_commas(words: list[str]) -> bool:
        fits = {mark: all(numerals.read_numeral(word, mark) for word in words) for mark in ".,"}
        return fits[","] and not fits["."]

    def _are_codes(self, words: list[str]) -> bool:
        """Say whether numerals are codes: by leading zeros or, in a text column, whole numbers or 1.1 beside 1.10."""
        if any(word[0] in "0+-" and _PADDED.fullmatch(word) for word in words):
            return True
        if self.origin != "text":
            return False
        found = {word: numeral for word in words if (numeral := _numeral(word))}
        is_bare = not any(numeral.unit or "," in word for word, numeral in found.items())
        merges = len(set(found.values())) < len(set(map(canonical, found)))
        return all(map(_WHOLE.fullmatch, found)) or (is_bare and merges)

    def _is_likely(self, guess: _Guess, words: list[str]) -> bool:
        """Say whether the words that do not fit a guess are mistakes, and not a sign that all are categories."""
        column = guess.column
        rows = sum(map(self.counts.__getitem__, words))
        strays = rows - sum(map(self.counts.__getitem__, guess.alike))
        if column.kind != "number":
            return not strays or (2 * strays < rows and len(guess.alike) > FEW_WORDS)
        units = {numerals.singular(numeral.unit) for word in guess.alike if (numeral := _numeral(word))}
        if len(words) <= FEW_WORDS and any(unit and not numerals.is_currency(unit) for unit in units):
            return not strays and len(units) == 1  # "64 GB" and "1 TB" are categories
        return 2 * strays < rows and (len(guess.alike) > 10 or bool(column.unit) or 10 * strays <= rows)


def _numeral(word: str) -> numerals.Numeral | None:
    return numerals.read_numeral(word, ".") or numerals.read_numeral(word, ",")


def _moment(word: str) -> times.Time | None:
    return next(filter(None, (times.read_moment(word, (order,)) for order in times.ORDERS)), None)


def _widest(found: list[times.Time]) -> Kind:
    kinds = {time.kind for time in found}
    return next(kind for kind in _WIDEST_FIRST if kind in kinds)

"""For each kind but categories, how a column's words become numbers, and what to say of one that does not."""

import shlex
from abc import ABC, abstractmethod
from collections.abc import Collection
from contextlib import suppress
from functools import cached_property

from . import numerals, times
from .cells import TRUTHS, Kind
from .schema import Column, Notation

_ANSWERS = (
    TRUTHS
    | dict.fromkeys(("t", "yes", "y", "1", "1.0"), True)
    | dict.fromkeys(("f", "no", "n", "0", "0.0"), False)
)


class Parser(ABC):
    """It sees all of the column's `words` that are not blanks, since one may show how another is written."""

    def __init__(self, column: Column, notation: Notation, words: Collection[str]) -> None:
        self.column = column
        self.notation = notation
        self.words = words
        self.kinds: set[Kind] = set()  # of the times that it has read

    @abstractmethod
    def value(self, word: str) -> float | None: ...

    def cause(self, word: str, *, has_flags: bool) -> str | None:
        """Why a word that looks right has no value, and what to do. It names a flag only if that reads the word."""
        return None


class Truths(Parser):
    def value(self, word: str) -> float | None:
        return _ANSWERS.get(word.lower())


class Numbers(Parser):
    @cached_property
    def decimal(self) -> str | None:
        if given := self.notation.decimal or self.column.decimal:
            return given
        has_commas = any("," in word for word in self.words)
        return "." if has_commas and numerals.proves_points(self.words) else None

    def value(self, word: str) -> float | None:
        numeral = numerals.read_numeral(word, self.decimal)
        if numeral is None:
            return TRUTHS.get(word.lower())
        return numeral.value if self._is_in_unit(numeral) else None

    def cause(self, word: str, *, has_flags: bool) -> str | None:
        if numeral := numerals.read_numeral(word, self.decimal):
            return other_unit(numeral.unit, self.column.unit)
        readings = {mark: found.value for mark in ".," if (found := numerals.read_numeral(word, mark))}
        if not readings:
            return None
        possible = [mark for mark in readings if self._may_have(mark)]
        if not possible:
            return "Its decimal mark is not that of the other cells; write them all alike"
        if len(possible) == 2:
            fix = "pass --decimal . for the first, or --decimal , for the second"
            return (
                f"It may mean {readings['.']:.15g} or {readings[',']:.15g}; "
                f"{fix if has_flags else 'convert the column to numbers'}"
            )
        if has_flags:
            return f"Pass --decimal {possible[0]} if it means {readings[possible[0]]:.15g}"
        return f"If it means {readings[possible[0]]:.15g}, convert the column to numbers"

    def _is_in_unit(self, numeral: numerals.Numeral) -> bool:
        """A currency is only a cell's format, if training named none. 15 may be 15% or 1500%."""
        wanted = self.column.unit
        if not numeral.unit:
            return wanted != "%" or numeral.value == 0
        return numeral.unit == wanted or (not wanted and numerals.is_currency(numeral.unit))

    def _may_have(self, mark: str) -> bool:
        other = "," if mark == "." else "."
        return all(
            numerals.read_numeral(word, mark) or not numerals.read_numeral(word, other) for word in self.words
        )


def other_unit(found: str, wanted: str) -> str:
    if wanted == "%" and not found:
        return "The column is in %, and a bare number may be a percentage or a fraction; write it with its %"
    own = f"is in {wanted}" if wanted else "has no unit"
    return f"It is in {found}, but the column {own}; convert it"


class Moments(Parser):
    @cached_property
    def orders(self) -> tuple[str, ...]:
        given = self.notation.dates or self.column.dates
        return (given,) if given else times.fitting_orders(self.words)

    def value(self, word: str) -> float | None:
        moment = times.read_moment(word, self.orders)
        if moment is None:
            return None
        self.kinds.add(moment.kind)
        return moment.seconds

    def cause(self, word: str, *, has_flags: bool) -> str | None:
        fitting = [order for order in times.ORDERS if times.read_moment(word, (order,))]
        if not fitting:
            return None
        possible = [order for order in fitting if order in times.fitting_orders(self.words)]
        if not possible:
            return "Its day and month are not in the order of the other cells; write them all alike"
        flags = " or ".join(f"--dates {order}" for order in possible)
        fix = f"pass {flags}" if has_flags else "convert the column to dates"
        if len(self.orders) == 1:
            return f"Its day, month and year are not in the order {self.orders[0]}; {fix}"
        return f"No cell shows the order of day, month and year; {fix}"


class Spans(Parser):
    def value(self, word: str) -> float | None:
        span = times.read_span(word)
        if span is None:
            return None
        self.kinds.add(span.kind)
        return span.seconds


class Anything(Numbers):
    """For the numbers of a literal schema."""

    def value(self, word: str) -> float | None:
        if (number := super().value(word)) is not None:
            return number
        if time := times.read_moment(word, times.ORDERS) or times.read_span(word):
            return time.seconds
        if self.decimal != ",":
            with suppress(ValueError):
                return float(word)
        return None


def parser_for(
    column: Column, notation: Notation, words: Collection[str], *, literal: bool = False
) -> Parser:
    if column.kind in times.MOMENTS:
        return Moments(column, notation, words)
    if column.kind in times.SPANS:
        return Spans(column, notation, words)
    if column.kind == "boolean":
        return Truths(column, notation, words)
    return (Anything if literal else Numbers)(column, notation, words)


def stray_advice(word: str, *, has_flags: bool) -> str:
    """A word with a digit in it is a value of some sort, which calling it a blank would lose."""
    if not has_flags or any(letter.isdigit() for letter in word):
        return "Mend the cell"
    return f"Mend the cell, or pass --missing={shlex.quote(word)} if it means a blank"

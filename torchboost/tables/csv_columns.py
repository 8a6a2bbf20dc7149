"""A CSV file's columns, gathered a batch of text at a time."""

import array
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy import ndarray

from . import frames, numerals
from .cells import Cells, Values
from .schema import Notation

_MOST_WHOLE = 2**24  # that float32 can count to


class TextColumn:
    def __init__(self) -> None:
        self._parts: list[Any] = []

    def add(self, part: Any) -> None:
        self._parts.append(pa.concat_arrays([part]))  # a copy, or it would keep its whole batch alive

    def cells(self) -> Cells:
        return frames.of_arrow(pa.chunked_array(self._parts, pa.string()), "", "file")


class NumberColumn:
    """Plain numbers, which are quicker as values than as words. It gives up at a cell that the schema must see.

    If it `doubts_points`, it gives up too where each of them may part thousands. It grows in place, where joining
    its parts would take twice the memory.
    """

    def __init__(self, typecode: Literal["f", "d"], notation: Notation, *, doubts_points: bool) -> None:
        self._numbers: array.array[Any] | None = array.array(typecode)
        self._notation = notation
        self._needs_tidying = notation.decimal == ","
        self._doubts_points = doubts_points
        self._has_points = False

    def add(self, part: Any) -> None:
        if self._numbers is None:
            return
        numbers = self._parsed(part)
        largest = np.inf if numbers is None else np.fmax.reduce(np.abs(numbers), initial=0)
        if numbers is None or largest == np.inf:
            self._numbers = None
            return
        if self._doubts_points:
            pointed = part.filter(pc.match_substring(part, ".")).to_pylist()
            self._doubts_points = all(numerals.may_have_thousands(word.strip()) for word in pointed)
            self._has_points |= bool(pointed)
        if self._numbers.typecode == "f" and largest >= _MOST_WHOLE:
            self._numbers = array.array("d", self._numbers)
        self._numbers.frombytes(numbers.astype(self._numbers.typecode, copy=False).view(np.uint8).data)

    def cells(self) -> Cells | None:
        if self._numbers is None or (self._doubts_points and self._has_points):
            return None
        return Values(np.asarray(self._numbers), "number")

    def _parsed(self, part: Any) -> ndarray | None:
        text = self._tidied(part) if self._needs_tidying else part
        try:
            numbers = text.cast(pa.float64()).to_numpy(zero_copy_only=False)
        except pa.ArrowInvalid:
            if self._needs_tidying:
                return None
            self._needs_tidying = True
            return self._parsed(part)
        return None if _has_leading_zeros(text, numbers) else numbers

    def _tidied(self, part: Any) -> Any:
        """With no spaces around a cell, a null for a blank, and a point for the decimal mark."""
        text = pc.ascii_trim_whitespace(part)
        is_blank = pc.is_in(pc.ascii_lower(text), pa.array(["", *self._notation.blank_values]))
        if self._notation.decimal == ",":
            text = pc.replace_substring(text, ".", "_")  # so that 1.012 is left to the schema
            text = pc.replace_substring(text, ",", ".")
        return pc.if_else(is_blank, None, text)


def fits_float32(numbers: ndarray) -> bool:
    with np.errstate(over="ignore"):
        return len(np.unique(numbers.astype(np.float32))) >= 0.99 * len(np.unique(numbers))


def _has_leading_zeros(text: Any, numbers: ndarray) -> bool:
    """As codes such as 012 do."""
    is_whole = numbers == np.rint(numbers)
    if not is_whole.any():
        return False
    digits = pc.ascii_ltrim(text if is_whole.all() else text.filter(is_whole), "+-")
    return bool(pc.any(pc.and_(pc.greater_equal(digits, "00"), pc.less(digits, "0:"))).as_py())

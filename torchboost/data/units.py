"""What a column's numbers stand for, so that a threshold can be round in those terms, and written in them.

Dates and times are seconds since 1970 in UTC, and durations and times of day are seconds.
"""

import datetime
import math
from collections.abc import Iterator
from decimal import Decimal
from typing import Literal, TypeAlias

import numpy as np

Unit: TypeAlias = Literal[
    "number", "float32", "boolean", "date", "time", "zoned time", "time of day", "duration"
]

TIMES = "date", "time", "zoned time", "time of day", "duration"
DAY = 86_400
_SPANS = {"day": DAY, "hour": 3600, "minute": 60, "second": 1}
_FRACTIONS = [Decimal(10) ** -digits for digits in range(1, 7)]
_DIGITS = 17  # that tell any two float64 apart
_EPOCH = datetime.datetime(1970, 1, 1)
_YEARS_1_TO_9999 = -62_135_596_800, 253_402_300_800


def roundest(low: float, high: float, unit: Unit) -> float:
    """Return the roundest number that is at least `low` and below `high`."""
    if high == math.inf and math.isfinite(low):
        high = low + abs(low) + 1
    if not math.isfinite(high - low):
        return low
    for step in _steps(max(abs(low), abs(high)), unit):
        middle = (Decimal(low) + Decimal(high)) / 2 / step
        for multiple in sorted(
            {math.floor(middle), math.ceil(middle)}, key=lambda whole: abs(whole - middle)
        ):
            edge = float(multiple * step)
            if unit == "float32" and low <= edge <= high:  # a cell that reads as the edge must not exceed it
                edge = max(edge, float(np.float32(edge)))
            if low <= edge < high:
                return edge
    return low


def in_words(value: float, unit: Unit) -> str:
    """Write a value in its unit, so that reading the text gives the very same value."""
    if unit == "duration" and math.isfinite(value):
        name = next((name for name, span in _SPANS.items() if value % span == 0), "second")
        count = value / _SPANS[name]
        return f"{_number(count)} {name}{'' if count == 1 else 's'}"
    if unit == "time of day" and 0 <= value < DAY:
        return (_EPOCH + datetime.timedelta(seconds=value)).time().isoformat()
    if unit in ("date", "time", "zoned time") and _YEARS_1_TO_9999[0] <= value < _YEARS_1_TO_9999[1]:
        moment = _EPOCH + datetime.timedelta(seconds=value)
        if unit == "date" and value % DAY == 0:
            return moment.date().isoformat()
        return moment.isoformat(" ") + (" UTC" if unit == "zoned time" else "")
    if unit == "float32" and float(np.float32(value)) == value:
        return _number(float(str(np.float32(value))))
    return _number(value)


def _number(value: float) -> str:
    return repr(float(value) + 0.0).removesuffix(".0")


def _steps(size: float, unit: Unit) -> Iterator[Decimal]:
    """Yield the steps whose multiples count as round, from the roundest down."""
    if unit in TIMES:
        yield from map(Decimal, _SPANS.values())
        yield from _FRACTIONS
        return
    above = Decimal(size).adjusted() + 1
    for power in range(above, above - _DIGITS, -1):
        yield Decimal(10) ** power
        yield Decimal(10) ** power / 2

"""Dates, times and durations as programs and people write them. All become seconds, since 1970 if they are moments."""

import datetime
import functools
import re
import time
from collections.abc import Iterable
from typing import NamedTuple

from .cells import Kind
from .units import DAY

ORDERS = "dmy", "mdy", "ymd"
MOMENTS = "date", "time", "zoned time"
SPANS = "time of day", "duration"

_EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)
_MONTHS = "january february march april may june july august september october november december"
_MONTH_NUMBERS = {
    spelling: number for number, name in enumerate(_MONTHS.split(), 1) for spelling in (name, name[:3])
} | {"sept": 9}
_FLAGS = re.ASCII | re.IGNORECASE
_CLOCK = r"(?P<hours>\d+):(?P<minutes>[0-5]\d)(?::(?P<seconds>[0-5]\d(?:[.,]\d+)?))?\s?(?P<half>[ap]m)?"
_ZONE = r"(?P<zone>z|utc|gmt)?(?P<offset>[-+](?:\d\d(?::?\d\d)?|(?<=[ct].)\d))?(?:\[[\w/+-]+\])?"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]{0,6},? )?"
_MOMENT = re.compile(rf"{_WEEKDAY}(?P<day>.{{6,24}}?)(?:(?:t|,? +){_CLOCK} ?{_ZONE})?", _FLAGS)
_SPAN = re.compile(rf"(?:(?P<days>-?\d+(?:\.\d+)?) days?,? ?)?(?:(?P<sign>[-+]?){_CLOCK})?", _FLAGS)
_ISO_SPAN = re.compile(r"(-?)P(?:(\d+)D)?(?:T(?:(\d+)H)?(?:(\d+)M)?(?:(\d+(?:\.\d+)?)S)?)?", re.ASCII)
_YEAR_LAST = re.compile(
    r"(\d\d?)([-/])(\d\d?)\2(\d\d|\d{4})|(\d\d?)(\.)(\d\d?)\.(\d{4})|(\d\d)(\.)(\d\d)\.(\d\d)", re.ASCII
)
_LIKE_A_MOMENT = re.compile(
    rf"\d{{4}}-W\d\d|(\d{{4}}-\d\d-\d\d|\d\d?[./]\d\d?[./]\d{{4}}).+\d:\d\d|({'|'.join(_MONTH_NUMBERS)})[- ]\d\d$",
    _FLAGS,
)
_LATE_YEAR = 2045
_PLAIN_DAYS = [
    re.compile(pattern, _FLAGS)
    for pattern in (
        r"(?P<y>\d{4})([-/.])(?P<m>\d\d?)\2(?P<d>\d\d?)(?:/\d{4}-\d\d-\d\d)?",  # or a week, by its first day
        r"(?P<y>(?:19|20)\d\d)[-/](?P<m>\d\d)",
        r"(?P<m>\d\d)/(?P<y>(?:19|20)\d\d)",
        r"(?P<y>\d{4})[- ]?q(?P<q>[1-4])",
        r"q(?P<q>[1-4])[- ](?P<y>\d{4})",
        r"(?P<d>\d\d?)[- /]?(?P<m>[a-z]{3,9})[- /]?(?P<y>\d{4}|\d\d)",
        r"(?P<m>[a-z]{3,9})\.? (?P<d>\d\d?),? (?P<y>\d{4})",
        r"(?P<m>[a-z]{3,9})[- ](?P<y>\d{4})",
    )
]


class Time(NamedTuple):
    seconds: float
    kind: Kind


def read_moment(word: str, orders: tuple[str, ...]) -> Time | None:
    """A date such as 01/02/2024 can be read only if all of the `orders` that fit it agree. A period is its start."""
    found = _MOMENT.fullmatch(word)
    midnight = found and _agreed_day(found["day"], orders)
    if found is None or midnight is None:
        return None
    clock = _clock(found)
    if clock is None or clock >= DAY * 10**6:
        return None
    seconds = ((midnight - _offset(found["offset"])) * 10**6 + clock) / 10**6
    if found["zone"] or found["offset"]:
        return Time(seconds, "zoned time")
    return Time(seconds, "time" if clock else "date")


def read_span(word: str) -> Time | None:
    if found := _ISO_SPAN.fullmatch(word):
        sign, *counts = found.groups()
        seconds = sum(float(count or 0) * span for count, span in zip(counts, (DAY, 3600, 60, 1)))
        return Time(-seconds if sign else seconds, "duration") if any(counts) else None
    found = _SPAN.fullmatch(word)
    clock = found and _clock(found)
    if found is None or clock is None:
        return None
    micros = round(float(found["days"] or 0) * DAY * 10**6) + (-clock if found["sign"] == "-" else clock)
    is_of_day = not found["days"] and 0 <= micros < DAY * 10**6
    return Time(micros / 10**6, "time of day" if is_of_day else "duration")


def is_like_a_moment(word: str) -> bool:
    """Even if it cannot be read, as with a zone such as CST, which stands for several."""
    return bool(_LIKE_A_MOMENT.match(word))


def has_late_short_year(word: str, moment: Time) -> bool:
    """Such a year may well be of the century before."""
    year = time.gmtime(max(0, moment.seconds)).tm_year
    return year >= _LATE_YEAR and str(year) not in word


def fitting_orders(words: Iterable[str]) -> tuple[str, ...]:
    """The orders of day, month and year by which the most of them can be read."""
    days = {found["day"] for word in words if (found := _MOMENT.fullmatch(word))}
    counts = {order: sum(_day(day, order) is not None for day in days) for order in ORDERS}
    return tuple(order for order in ORDERS if counts[order] == max(counts.values()))


@functools.lru_cache(2**14)
def _agreed_day(text: str, orders: tuple[str, ...]) -> int | None:
    days = {_day(text, order) for order in orders} - {None}
    return days.pop() if len(days) == 1 else None


def _day(text: str, order: str) -> int | None:
    """Its midnight."""
    if found := _YEAR_LAST.fullmatch(text):
        first, _, second, third = filter(None, found.groups())
        parts = dict(zip(order, (first, second, third)))
    elif found := next(filter(None, (pattern.fullmatch(text) for pattern in _PLAIN_DAYS)), None):
        parts = found.groupdict()
    else:
        return None
    if len(parts["y"]) == 1:
        return None
    year = int(parts["y"])
    if len(parts["y"]) == 2:
        year += 1900 if year >= 69 else 2000  # as POSIX has it
    try:
        moment = datetime.datetime(year, _month(parts), int(parts.get("d", 1)), tzinfo=datetime.UTC)
    except ValueError:
        return None
    return (moment - _EPOCH).days * DAY


def _month(parts: dict[str, str]) -> int:
    if "q" in parts:
        return 3 * int(parts["q"]) - 2
    return int(parts["m"]) if parts["m"].isdigit() else _MONTH_NUMBERS.get(parts["m"].lower(), 0)


def _clock(found: re.Match[str]) -> int | None:
    """In microseconds, which are as fine as a frame's times are read."""
    if found["hours"] is None:
        return 0
    hours = int(found["hours"])
    if found["half"]:
        if not 1 <= hours <= 12:
            return None
        hours = hours % 12 + (12 if found["half"].lower() == "pm" else 0)
    seconds = found["seconds"] or "00"
    micros = int(seconds[3:9].ljust(6, "0"))
    return ((hours * 60 + int(found["minutes"])) * 60 + int(seconds[:2])) * 10**6 + micros


def _offset(text: str | None) -> int:
    if not text:
        return 0
    seconds = 3600 * int(text[1:3]) + 60 * int(text[3:].lstrip(":") or 0)
    return -seconds if text[0] == "-" else seconds

"""Dates, times and durations as programs and people write them. All become seconds, since 1970 if they are moments."""

import datetime
import functools
import re
from collections.abc import Collection, Iterable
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
_YEAR_FIRST = re.compile(r"\d{4}")  # as in most columns, which this spares a second reading
_LIKE_A_MOMENT = re.compile(
    rf"\d{{4}}-W\d\d|(\d{{4}}-\d\d-\d\d|\d\d?[./]\d\d?[./]\d{{4}}).+\d:\d\d|({'|'.join(_MONTH_NUMBERS)})[- ]\d\d$",
    _FLAGS,
)
USUAL_FIRST_YEAR = 1969  # of the hundred that two digits stand for, as POSIX has it
_DOUBTFUL_YEARS = range(45, 69)  # which are more often of the century before
_TWO_PARTS = re.compile(r"[-+]?(\d+):[0-5]\d", re.ASCII)
_THREE_PARTS = re.compile(r"[-+]?(\d+):[0-5]\d:[0-5]\d(?:[.,]\d+)?", re.ASCII)
_ON_A_CLOCK = re.compile(r"(?:[01]\d|2[0-3]):.*|24:00(?::00)?|.*[ap]m", _FLAGS)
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


def read_moment(word: str, orders: tuple[str, ...], first_year: int = USUAL_FIRST_YEAR) -> Time | None:
    """Read a date or a time, or a period as its start. All the `orders` that fit 01/02/2024 must agree on it."""
    found = _MOMENT.fullmatch(word)
    midnight = found and _agreed_day(found["day"], orders, first_year)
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
    """Read a duration or a time of day, or return None."""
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
    """Say whether a word looks like a time, even an ambiguous one such as Apr-20 or one in the zone CST."""
    return bool(_LIKE_A_MOMENT.match(word))


def _short_year(word: str, order: str) -> int | None:
    """Return a date's year, if it is written with two digits."""
    found = None if _YEAR_FIRST.match(word) else _MOMENT.fullmatch(word)
    parts = found and _parts(found["day"], order)
    return int(parts["y"]) if parts and len(parts["y"]) == 2 else None


def has_doubtful_year(word: str, order: str) -> bool:
    return _short_year(word, order) in _DOUBTFUL_YEARS


def shown_first_year(words: Iterable[str], order: str) -> int | None:
    """Return the first of the hundred years that doubtful years of two digits fall in, if the others show it.

    Years from 69 on are of the last century, and the rest join them on the side of the one wide gap among all.
    """
    years = sorted({year for word in words if (year := _short_year(word, order)) is not None})
    if not any(year in _DOUBTFUL_YEARS for year in years) or years[-1] in _DOUBTFUL_YEARS:
        return None
    gaps = sorted(((year - years[index - 1]) % 100, year) for index, year in enumerate(years))
    (second, _), (widest, earliest) = gaps[-2:]
    return 1900 + earliest - widest // 2 if widest >= max(2 * second, 10) else None


def has_two_parts(word: str) -> bool:
    """Say whether a word is like 59:30, which may be hours and minutes, or minutes and seconds."""
    return bool(_TWO_PARTS.fullmatch(word))


def are_on_a_clock(words: Iterable[str]) -> bool:
    return all(map(_ON_A_CLOCK.fullmatch, words))


def shown_durations(words: Collection[str]) -> str | None:
    """Return "h:m" or "m:s" for the words of two parts, if those of three parts show which.

    A stopwatch leaves out the hours when there are none, so it writes 59:30 and 1:02:10, but never 0:45:10 or 75:30.
    """
    firsts = [int(found[1]) for word in words if (found := _TWO_PARTS.fullmatch(word))]
    hours = [int(found[1]) for word in words if (found := _THREE_PARTS.fullmatch(word))]
    if not firsts or not hours:
        return None
    if min(hours) == 0:
        return "h:m" if max(firsts) <= max(23, *hours) else None
    return "m:s" if max(hours) < 24 < max(firsts) < 60 else None


def fitting_orders(words: Iterable[str]) -> tuple[str, ...]:
    """Return the orders of day, month and year by which the most words can be read."""
    days = {found["day"] for word in words if (found := _MOMENT.fullmatch(word))}
    counts = {order: sum(_day(day, order) is not None for day in days) for order in ORDERS}
    return tuple(order for order in ORDERS if counts[order] == max(counts.values()))


@functools.lru_cache(2**14)
def _agreed_day(text: str, orders: tuple[str, ...], first_year: int) -> int | None:
    days = {_day(text, order, first_year) for order in orders} - {None}
    return days.pop() if len(days) == 1 else None


def _parts(text: str, order: str) -> dict[str, str] | None:
    """Split a day into the text of its year "y", and of its quarter "q", month "m" and day "d" if it has those."""
    if found := _YEAR_LAST.fullmatch(text):
        first, _, second, third = filter(None, found.groups())
        return dict(zip(order, (first, second, third)))
    found = next(filter(None, (pattern.fullmatch(text) for pattern in _PLAIN_DAYS)), None)
    return found.groupdict() if found else None


def _day(text: str, order: str, first_year: int = USUAL_FIRST_YEAR) -> int | None:
    """Return the start of the day, in seconds since 1970."""
    parts = _parts(text, order)
    if parts is None or len(parts["y"]) == 1:
        return None
    year = int(parts["y"])
    if len(parts["y"]) == 2:
        year = first_year + (year - first_year) % 100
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
    """Return the matched time of day in microseconds, which are as fine as a frame's times are read."""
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

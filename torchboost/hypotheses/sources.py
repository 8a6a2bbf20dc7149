"""The classes of the living mistake matrices, by number. `linear` says why."""

import itertools
import weakref
from typing import Any

SOURCES: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
_numbers = itertools.count()


def number_of(source: Any) -> int:
    number = next(_numbers)
    SOURCES[number] = source
    return number

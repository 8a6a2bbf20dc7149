"""The categories of the library's warnings. Whatever would make a result wrong is an error instead."""

import inspect
import os
import warnings
from pathlib import Path

_PACKAGE = f"{Path(__file__).parents[1]}{os.sep}"


class TorchboostWarning(UserWarning):
    """The parent of the categories below, for a filter on all of them.

    >>> with warnings.catch_warnings(action="ignore", category=TorchboostWarning):
    ...     warn(DataWarning("this is not shown"))
    """


class DataWarning(TorchboostWarning):
    """Something in the rows or columns deserves a look. The message says what was done with it."""


class UnusedWarning(TorchboostWarning):
    """A setting, or a part of one, has no effect on this call."""


class UnfinishedWarning(TorchboostWarning):
    """The work stopped short of its tolerance. The bounds that the result reports still hold."""


class QualityWarning(TorchboostWarning):
    """A model is poor by the measure that it reports: it loses to a constant, or misses a limit."""


def warn(warning: TorchboostWarning) -> None:
    """Give a warning at the caller's own line, so that Python's default filter shows it once for that line."""
    frame = inspect.currentframe()
    level = 1
    while frame and frame.f_code.co_filename.startswith(_PACKAGE):
        frame = frame.f_back
        level += 1
    warnings.warn(warning, stacklevel=level)

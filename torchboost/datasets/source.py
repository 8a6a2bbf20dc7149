"""A file with the options that it is read by, and its columns as sheets."""

from contextlib import AbstractContextManager
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from ..data import reader
from ..data.cells import Sheet
from ..data.columns import Table, training_table
from ..data.files import Layout, TableFile, Request
from ..data.options import OptionNamer
from ..data.schema import Notation
from ..runtime.shards import ALONE, Shards


class Source(NamedTuple):
    path: str
    layout: Layout
    notation: Notation
    option: OptionNamer

    def opened(self, known: str | None = None) -> AbstractContextManager[TableFile]:
        """`known` is the name of one of its columns."""
        return reader.opened(self.path, self.layout, known, self.option)


def places_of(file: TableFile, names: dict[str, str | None]) -> dict[str, int]:
    """Of the columns that some arguments name, by argument."""
    return {
        argument: file.find(name, file.option(argument))
        for argument, name in names.items()
        if name is not None
    }


def sheet_of(
    file: TableFile,
    wanted: list[Request],
    notation: Notation,
    shards: Shards = ALONE,
    *,
    literal: bool = False,
) -> Sheet:
    """This rank's rows."""
    rows = None
    if shards.count > 1:
        total = file.count()
        rows = range(total * shards.rank // shards.count, total * (shards.rank + 1) // shards.count)
    sheet = Sheet(
        names=[file.names[own.index] for own in wanted],
        columns=file.cells(wanted, notation, rows, literal=literal),
        path=file.path,
        first_row=rows.start if rows else 0,
        option=file.option,
    )
    if not sheet.shape[0]:
        raise ValueError(
            f"{file.path} has {'no rows' if shards.count == 1 else 'fewer rows than there are ranks'}"
        )
    return sheet


def numbers_of(
    sheet: Sheet, notation: Notation, shards: Shards = ALONE, *, may_be_times: bool = False
) -> ndarray:
    """The sheet's one column."""
    table = Table.of(training_table(sheet, shards, notation, numbers={0}, numeric=True))
    kind = table.schema.columns[0].kind
    if kind not in ("number", "boolean") and not may_be_times:
        raise ValueError(
            f"the column {sheet.name(0)} of {sheet.path} should hold numbers, but it holds {kind}s"
        )
    return np.asarray(table.columns[0], float)

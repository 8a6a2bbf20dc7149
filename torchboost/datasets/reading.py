"""The columns that a command takes from a file: to train on, or for a model that has its schema."""

import argparse
import dataclasses
import shlex
import warnings
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy import ndarray

from ..runtime.shards import ALONE, Shards
from ..tables import reader
from ..tables.cells import Sheet, Values, Words
from ..tables.columns import Table, read_by, training_table
from ..tables.conversion import Unreadable, categories_of
from ..tables.csv_file import CsvFile
from ..tables.files import Layout, TableFile, Wanted
from ..tables.schema import Notation, Schema

_OF_WORDS = "--target", "--group", "--by"
_OF_NUMBERS = "--weight", "--time", "--fp", "--fn"
_NEVER_FEATURES = "--target", "--group", "--weight", "--time"
_DELIMITERS = {"tab": "\t", "\\t": "\t", "space": " "}
_FIRST_ROWS = range(1000)


def as_flag(name: str, value: str | None = None, /) -> str:
    flag = f"--{name.replace('_', '-')}"
    if value is None:
        return flag
    return f"{flag}{'=' if value.startswith('-') else ' '}{shlex.quote(value)}"


def layout_of(options: argparse.Namespace) -> Layout:
    return Layout(options.encoding, _DELIMITERS.get(options.delimiter, options.delimiter), options.skip)


def notation_of(options: argparse.Namespace) -> Notation:
    return Notation(options.decimal, options.dates, tuple(options.missing), tuple(options.not_missing))


@dataclass(frozen=True)
class TrainingFile:
    """This rank's cells.

    Attributes:
        text: The places among the `features` of those that --text names.
        named: A sheet of one column for each flag that names one.
        left_out: In words, the columns that are no features although no flag said so.
    """

    features: Sheet
    text: set[int]
    named: dict[str, Sheet]
    left_out: list[str]
    notation: Notation

    @classmethod
    def read(cls, options: argparse.Namespace, shards: Shards) -> Self:
        notation = notation_of(options)
        with reader.opened(options.file, layout_of(options), options.target, as_flag) as file:
            named = _named_places(file, options, _OF_WORDS + _OF_NUMBERS)
            unused = {place for flag, place in named.items() if flag in _NEVER_FEATURES}
            unused |= {file.place(name, "--drop") for name in options.drop}
            rest = [place for place in range(len(file.names)) if place not in unused]
            left_out = [place for place in rest if file.is_index(place)]
            used = [file.place(file.names[place], "") for place in rest if place not in left_out]
            if not used:
                raise ValueError(f"{options.file} has no feature beside the target")
            text = {file.place(name, "--text") for name in options.text}
            wanted = [Wanted(place, "text" if place in text else "feature") for place in used]
            wanted += [
                Wanted(place, "text" if flag in _OF_WORDS else "type") for flag, place in named.items()
            ]
            sheet = _sheet(file, wanted, notation, shards)
        return cls(
            features=sheet[: len(used)],
            text={position for position, place in enumerate(used) if place in text},
            named={flag: sheet[position : position + 1] for position, flag in enumerate(named, len(used))},
            left_out=[
                repr(file.names[place]) if file.names[place] else f"column {place + 1}" for place in left_out
            ],
            notation=notation,
        )

    def words(self, flag: str) -> Words:
        """As the file has them, with None for a blank."""
        schema = dataclasses.replace(Schema.implied(1, None, {0}), notation=self.notation)
        return categories_of(self.named[flag].columns[0], schema, 0)


class NewRows(NamedTuple):
    """The model's `features`, the columns that --keep names, and those of `costs` by flag."""

    features: Table
    kept: list[ndarray]
    costs: dict[str, ndarray]


def new_rows(options: argparse.Namespace, schema: Schema, needed: list[int]) -> NewRows:
    """Only the columns at the places `needed` are read. The others are blank."""
    names = schema.names
    assert names
    notation = schema.notation.updated(notation_of(options))
    with reader.opened(options.file, layout_of(options), names[needed[0]], as_flag) as file:
        wanted = [
            Wanted(
                file.place(names[place], "the model needs it"),
                "text" if place in schema.categories else "type",
            )
            for place in needed
        ]
        costs = _named_places(file, options, ("--fp", "--fn"))
        wanted += [Wanted(place, "type") for place in costs.values()]
        kept = file.verbatim([file.place(name, "--keep") for name in options.keep])

        def read(notation: Notation) -> NewRows:
            sheet = _sheet(file, wanted, notation, literal=schema.literal)
            own = dataclasses.replace(schema, notation=notation)
            named = dataclasses.replace(sheet[: len(needed)], names=[names[place] for place in needed])
            features = read_by(own, named.picked(names, needed))
            places = enumerate(costs, len(needed))
            return NewRows(
                Table.of(features), kept, {flag: numbers_of(sheet[i : i + 1], notation) for i, flag in places}
            )

        numeric = [own for own, place in zip(wanted, needed) if schema.columns[place].kind == "number"]
        if options.decimal or notation.decimal != "," or not _has_only_points(file, numeric, notation):
            return read(notation)
        try:
            rows = read(notation)
        except Unreadable:  # a cell such as 2.34 shows that the points are decimal marks
            return read(dataclasses.replace(notation, decimal="."))
    warnings.warn(
        f"{options.file} has no decimal comma, but the model's file had, so its points are read as parting "
        "thousands. If they are decimal marks, pass --decimal . and otherwise --decimal ,",
        stacklevel=1,
    )
    return rows


def _has_only_points(file: TableFile, numeric: list[Wanted], notation: Notation) -> bool:
    """Whether a CSV file's numbers are all plain ones, and some have decimals."""
    if not isinstance(file, CsvFile):
        return False
    with_points = dataclasses.replace(notation, decimal=".")
    if not all(isinstance(cells, Values) for cells in file.cells(numeric, with_points, _FIRST_ROWS)):
        return False  # as for most such files, which are then not read twice
    found = file.cells(numeric, with_points)
    plain = [cells.numbers for cells in found if isinstance(cells, Values)]
    return len(plain) == len(found) and any((numbers % 1 > 0).any() for numbers in plain)


def numbers_of(
    sheet: Sheet, notation: Notation, shards: Shards = ALONE, *, may_be_times: bool = False
) -> ndarray:
    table = Table.of(training_table(sheet, shards, notation, numeric=True))
    kind = table.schema.columns[0].kind
    if kind not in ("number", "boolean") and not may_be_times:
        raise ValueError(
            f"the column {sheet.name(0)} of {sheet.path} should hold numbers, but it holds {kind}s"
        )
    return np.asarray(table.columns[0], float)


def _named_places(file: TableFile, options: argparse.Namespace, flags: tuple[str, ...]) -> dict[str, int]:
    given = {flag: getattr(options, flag.removeprefix("--"), None) for flag in flags}
    return {flag: file.place(name, flag) for flag, name in given.items() if isinstance(name, str)}


def _sheet(
    file: TableFile,
    wanted: list[Wanted],
    notation: Notation,
    shards: Shards = ALONE,
    *,
    literal: bool = False,
) -> Sheet:
    rows = None
    if shards.count > 1:
        total = file.count()
        rows = range(total * shards.rank // shards.count, total * (shards.rank + 1) // shards.count)
    columns = file.cells(wanted, notation, rows, literal=literal)
    sheet = Sheet(
        [file.names[own.place] for own in wanted], columns, file.path, rows.start if rows else 0, file.option
    )
    if not sheet.shape[0]:
        raise ValueError(
            f"{file.path} has {'no rows' if shards.count == 1 else 'fewer rows than there are ranks'}"
        )
    return sheet

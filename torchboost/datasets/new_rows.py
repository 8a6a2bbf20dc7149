"""A file's rows, read by the schema of a fitted model."""

import dataclasses
import warnings
from dataclasses import dataclass

import numpy as np
from numpy import ndarray

from ..estimator.classifier import BoostClassifier
from ..estimator.rule_classifier import RuleClassifier
from ..tables.cells import Values
from ..tables.columns import Table
from ..tables.conversion import Unreadable, converted
from ..tables.csv_file import CsvFile
from ..tables.files import TableFile, Wanted
from ..tables.schema import Notation
from .source import Source, numbers_of, places_of, sheet_of

_FIRST_ROWS = range(1000)


@dataclass(frozen=True)
class NewRows:
    """`X` is for the model. `kept` has columns of text, by name, and the costs are None unless they were named."""

    X: Table
    kept: dict[str, ndarray]
    fp_cost: ndarray | None = None
    fn_cost: ndarray | None = None


def new_rows(
    source: Source, model: BoostClassifier | RuleClassifier, keep: list[str], costs: dict[str, str | None]
) -> NewRows:
    """`costs` has the columns that `fp_cost` and `fn_cost` name. Columns that the model does not use are blank."""
    schema = model.schema_
    names = schema.names
    if not names:
        raise ValueError(
            "the model was fitted without column names, so its columns cannot be matched; fit it on a data frame"
        )
    needed = _needed(model)
    notation = schema.notation.updated(source.notation)
    with source.opened(names[needed[0]]) as file:
        wanted = [
            Wanted(
                file.place(names[place], "the model needs it"),
                "text" if place in schema.categories else "type",
            )
            for place in needed
        ]
        cost_places = places_of(file, costs)
        wanted += [Wanted(place, "type") for place in cost_places.values()]
        kept = dict(zip(keep, file.verbatim([file.place(name, file.option("keep")) for name in keep])))

        def read(notation: Notation) -> NewRows:
            sheet = sheet_of(file, wanted, notation, literal=schema.literal)
            features = dataclasses.replace(sheet[: len(needed)], names=[names[place] for place in needed])
            columns = converted(
                features.picked(names, needed), dataclasses.replace(schema, notation=notation)
            )
            of_rows = {
                argument: numbers_of(sheet[at : at + 1], notation)
                for at, argument in enumerate(cost_places, len(needed))
            }
            return NewRows(Table(schema, columns), kept, **of_rows)

        numeric = [own for own, place in zip(wanted, needed) if schema.columns[place].kind == "number"]
        if (
            source.notation.decimal
            or notation.decimal != ","
            or not _has_only_points(file, numeric, notation)
        ):
            return read(notation)
        try:
            rows = read(notation)
        except Unreadable:  # a cell such as 2.34 shows that the points are decimal marks
            return read(dataclasses.replace(notation, decimal="."))
    warnings.warn(
        f"{source.path} has no decimal comma, but the model's file had, so its points are read as parting "
        f"thousands. If they are decimal marks, pass {source.option('decimal', '.')} and otherwise "
        f"{source.option('decimal', ',')}",
        stacklevel=3,
    )
    return rows


def _needed(model: BoostClassifier | RuleClassifier) -> list[int]:
    """The places of the columns that it reads."""
    if (isinstance(model, RuleClassifier) or model.algorithm == "pool") and model.n_iter_:
        return np.flatnonzero(model.feature_importances_).tolist()
    return list(range(model.n_features_in_))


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

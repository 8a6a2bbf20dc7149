"""Costs on the command line: from flags or a file, and back in words.

A file has a header of true labels, and then a row for each predicted label or other action. More matrices follow below.
"""

import argparse
import re
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from .. import binary_costs
from .tables import column_named, data_file, find_label
from .voters import Model

MOST_SENTENCES = 6
_LAYOUT = "expected a header of true labels after a corner cell, then a row for each predicted label"


class Costs(NamedTuple):
    """`matrices [B, a, k]` have a row for each of the k `labels`, in order, and then one for each of the `actions`."""

    matrices: Tensor
    labels: list[Any]
    actions: tuple[str, ...] = ()

    def by_label(self, number: int) -> dict[Any, dict[Any, float]]:
        """One matrix, as a classifier takes it."""
        rows = zip([*self.labels, *self.actions], self.matrices[number].tolist())
        return {choice: dict(zip(self.labels, row)) for choice, row in rows}

    def for_the_game(self) -> Tensor:
        """`[B, k, k]`: what each label costs beyond the right one."""
        square = self.matrices[:, : len(self.labels)]
        return square - square.diagonal(0, 1, 2)[:, None]


def read_costs(path: str, options: argparse.Namespace) -> Costs:
    """Both axes are in the header's order."""
    header, *body = data_file(path, options).cells()
    places = [0, *(place for place, name in enumerate(header) if place and name)]
    corner, *labels = (str(header[place]) for place in places)
    rows = [[row[place] for place in places] for row in body]
    if not rows:
        raise ValueError(f"{path} has no rows")
    rows = [row for row in rows if row[1:] != labels or row[0] in labels]  # the header may be repeated
    if re.match(r"[^a-z]*(y.?)?(true|truth|actual|observed)", corner.lower()):
        labels, rows = _transposed(labels, rows, path)
    names = [str(row[0]) for row in rows]
    if len(labels) > 1 and (lacking := [label for label in labels if label not in names]):
        raise ValueError(
            f"{path} has the rows {names[:10]}, and none for the label {lacking[0]!r}; {_LAYOUT}"
        )
    actions = tuple(dict.fromkeys(name for name in names if name not in labels))
    choices = [*labels, *actions]
    size = len(choices)
    if len(labels) < 2 or len(set(labels)) < len(labels) or len(rows) % size:
        raise ValueError(f"{path} has the labels {labels} and {len(rows)} row(s); {_LAYOUT}")
    matrices = np.empty((len(rows) // size, size, len(labels)))
    for number, matrix in enumerate(matrices):
        block = rows[number * size : (number + 1) * size]
        if sorted(str(row[0]) for row in block) != sorted(choices):
            raise ValueError(
                f"matrix {number + 1} of {path} has the rows {[row[0] for row in block]} but the "
                f"columns {labels}; {_LAYOUT}"
            )
        for predicted, *cells in block:
            for column, cell in enumerate(cells):
                subject = f"in {path}, the cost of predicting {predicted!r} for {labels[column]!r}"
                matrix[choices.index(str(predicted)), column] = _cost(cell, options.decimal or ".", subject)
    return Costs(torch.from_numpy(matrices), labels, actions)


def _transposed(choices: list[str], rows: list[list[Any]], path: str) -> tuple[list[str], list[list[Any]]]:
    """The header and the rows in the usual layout, of a file whose rows are the true labels."""
    labels = list(dict.fromkeys(str(row[0]) for row in rows))
    turned = []
    for start in range(0, len(rows), len(labels)):
        block = {str(name): cells for name, *cells in rows[start : start + len(labels)]}
        if block.keys() != set(labels):
            raise ValueError(
                f"a matrix of {path} has the rows {list(block)}, but the true labels are {labels}"
            )
        turned += [
            [choice, *(block[label][index] for label in labels)] for index, choice in enumerate(choices)
        ]
    return labels, turned


def _cost(cell: str | None, decimal: str, subject: str) -> float:
    text = cell or ""
    try:
        cost = float(text.translate(str.maketrans(",.", ".,")) if decimal == "," else text)
    except ValueError:
        cost = np.nan
    if np.isfinite(cost):
        return cost
    message = f"{subject} is {cell or 'blank'!r}, not a finite number"
    if np.isnan(cost) and re.search("[.,]", text):
        message += f"; pass --decimal if its decimal mark is not '{decimal}'"
    raise ValueError(message)


def cost_columns(options: argparse.Namespace) -> dict[str, str]:
    """The columns that --fp and --fn name, by flag."""
    return {flag: name for flag in ("--fp", "--fn") if (name := column_named(options, flag)) is not None}


def cost_cells(rows: Any) -> dict[str, ndarray]:
    """Those columns' numbers, from a dataset or from new rows."""
    given = {"--fp": rows.fp_cost, "--fn": rows.fn_cost}
    return {flag: cells for flag, cells in given.items() if cells is not None}


def costs_of_rows(options: argparse.Namespace, rows: Any) -> dict[str, Any]:
    """`fp_cost` and `fn_cost` for `predict` or `mean_cost`, if either is a column, and otherwise nothing."""
    columns = cost_cells(rows)
    named = cost_columns(options)
    for flag, name in named.items():
        if len(bad := np.flatnonzero(~(np.isfinite(columns[flag]) & (columns[flag] >= 0)))):
            raise ValueError(
                f"the column {name!r} ({flag}) is blank or negative in {len(bad)} row(s), first in data row "
                f"{bad[0] + 1}; every row needs a cost"
            )
    if not named:
        return {}
    return {"fp_cost": columns.get("--fp", options.fp), "fn_cost": columns.get("--fn", options.fn)}


def given_costs(options: argparse.Namespace, classes: ndarray, positive: int) -> Costs | None:
    """Those that the flags ask for, in the order of the classes. --fp and --fn are numbers here."""
    flagged = options.fp is not None or options.fn is not None
    if options.costs and flagged:
        raise ValueError("pass either --costs, or --fp and --fn")
    if options.costs:
        dialect = argparse.Namespace(decimal=options.decimal, encoding=options.encoding)
        matrices, labels, actions = read_costs(options.costs, dialect)
        order = [find_label(label, classes, options.costs) for label in labels]
        if sorted(order) != list(range(len(classes))):
            raise ValueError(f"{options.costs} has costs for {labels}, but the labels are {classes.tolist()}")
        back = torch.tensor(order).argsort()
        rows = torch.cat([back, torch.arange(len(back), matrices.shape[1])])
        return Costs(matrices[:, rows][:, :, back], classes.tolist(), actions)
    if not flagged:
        return None
    if len(classes) != 2:
        raise ValueError(
            f"--fp and --fn need two classes, but there are {len(classes)}: {classes.tolist()[:20]}; pass --costs FILE"
        )
    fp, fn = (np.atleast_1d(1.0 if price is None else price) for price in (options.fp, options.fn))
    if len(fp) != len(fn) and 1 not in (len(fp), len(fn)):
        raise ValueError(
            f"--fp has {len(fp)} costs and --fn has {len(fn)}; give as many of each, or just one of either"
        )
    return Costs(oriented(binary_costs(fp, fn), positive), classes.tolist())


def given_matrix(
    options: argparse.Namespace, classes: ndarray, positive: int, means: dict[str, float] | None = None
) -> Costs | None:
    """As `given_costs`, for a command that takes one matrix. `means` stand for the columns that flags name."""
    numbers = {flag.removeprefix("--"): (means or {}).get(flag, 1.0) for flag in cost_columns(options)}
    costs = given_costs(argparse.Namespace(**vars(options) | numbers), classes, positive)
    if costs is not None and len(costs.matrices) != 1:
        raise ValueError(
            f"{options.costs} holds {len(costs.matrices)} matrices, and {options.command} takes one"
        )
    return costs


def new_costs(options: argparse.Namespace, model: Model) -> Costs | None:
    """For a saved model. One of --fp and --fn alone leaves the rest of its costs as they are."""
    positive = positive_of(model)
    given = given_matrix(options, model.classes_, positive)
    if given is None or options.costs or None not in (options.fp, options.fn):
        return given
    matrices = torch.tensor(model.costs_)[None]
    predicted = positive if options.fn is None else 1 - positive
    matrices[0, predicted, 1 - predicted] = given.matrices[0, predicted, 1 - predicted]
    return Costs(matrices, given.labels, tuple(model.actions_.tolist()[2:]))


def positive_of(model: Model) -> int:
    return 1 if model.pos_label is None else model.classes_.tolist().index(model.pos_label)


def oriented(matrices: Any, positive: int) -> Any:
    """For two classes, their rows and columns as (negative, positive), or back. Other actions are left out."""
    return matrices[..., :2, :] if positive else matrices[..., [1, 0], :][..., [1, 0]]


def costs_in_words(costs: ndarray, choices: list[Any], more: str) -> list[str]:
    """A sentence for each of the dearest mistakes, and one for the rest: `more`, unless they cost alike."""
    prices = {cell: float(cost) for cell, cost in np.ndenumerate(costs) if cell[0] != cell[1] or cost}
    is_plain = costs.shape[0] == costs.shape[1] > 2
    usual = max(sorted(set(prices.values())), key=list(prices.values()).count) if is_plain else None
    special = sorted((cell for cell in prices if prices[cell] != usual), key=lambda cell: -prices[cell])
    sentences = [
        f"Predicting {choices[predicted]!r} when the truth is {choices[true]!r} {_paid(prices[predicted, true])}."
        for predicted, true in special[:MOST_SENTENCES]
    ]
    if len(special) > MOST_SENTENCES:
        sentences.append(more)
    elif usual is not None:
        sentences.append(f"Every {'other ' if special else ''}mistake {_paid(usual)}.")
    return sentences


def _paid(cost: float) -> str:
    return f"costs {cost:g}" if cost >= 0 else f"earns {-cost:g}"

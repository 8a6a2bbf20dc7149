"""Costs on the command line: from flags or a file, and back in words."""

import argparse
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from .. import binary_costs
from .tables import column_named, data_file, find_label
from .hypothesis_class import Model

MOST_SENTENCES = 6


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
    tables = data_file(path, options).costs()
    choices = list(tables[0])
    labels = list(tables[0][choices[0]])
    matrices = [[list(row.values()) for row in table.values()] for table in tables]
    return Costs(torch.tensor(matrices, dtype=torch.float64), labels, tuple(choices[len(labels) :]))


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
        # Where a command reads a table too, --delimiter and --skip are about the table.
        dialect = argparse.Namespace(decimal=options.decimal, encoding=options.encoding)
        dialect = dialect if "file" in options else options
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

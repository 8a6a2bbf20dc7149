"""Costs on the command line: from flags or a file, and back in words.

A file has a header of true labels, and then a row for each predicted label. More matrices follow below.
"""

import argparse
import re
from typing import Any

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from .. import binary_costs
from ..tables import reader
from .tables import find_label

MOST_SENTENCES = 6


def read_costs(path: str, options: argparse.Namespace) -> tuple[list[str], Tensor]:
    """The labels, and the matrices `[B, predicted, true]` with both axes in the header's order."""
    with reader.opened(path, options) as file:
        places = [0, *(place for place, name in enumerate(file.names) if place and name)]
        corner, *labels = (file.names[place] for place in places)
        rows = [list(row) for row in zip(*file.columns([], [], verbatim=places))]
    layout = "expected a header of true labels after a corner cell, then a row for each predicted label"
    if re.match(r"true|actual", corner, re.IGNORECASE):
        raise ValueError(f"the corner of {path} says that its rows are {corner!r}; transpose it: {layout}")
    rows = [row for row in rows if row[1:] != labels or row[0] in labels]  # the header may be repeated
    size = len(labels)
    if size < 2 or len(set(labels)) < size or len(rows) % size:
        raise ValueError(f"{path} has the labels {labels} and {len(rows)} row(s); {layout}")
    matrices = np.empty((len(rows) // size, size, size))
    for number, matrix in enumerate(matrices):
        block = rows[number * size : (number + 1) * size]
        if sorted(str(row[0]) for row in block) != sorted(labels):
            raise ValueError(
                f"matrix {number + 1} of {path} has the rows {[row[0] for row in block]} but the "
                f"columns {labels}; {layout}"
            )
        for predicted, *cells in block:
            for column, cell in enumerate(cells):
                matrix[labels.index(predicted), column] = _cost(
                    cell,
                    options.decimal,
                    f"in {path}, the cost of predicting {predicted!r} for {labels[column]!r}",
                )
    return labels, torch.from_numpy(matrices)


def _cost(cell: str | None, decimal: str, subject: str) -> float:
    text = cell or ""
    try:
        cost = float(text.translate(str.maketrans(",.", ".,")) if decimal == "," else text)
    except ValueError:
        cost = np.nan
    if 0 <= cost < np.inf:
        return cost
    message = f"{subject} is {cell or 'blank'!r}, not a finite, non-negative number"
    if np.isnan(cost) and re.search("[.,]", text):
        message += f"; pass --decimal if its decimal mark is not '{decimal}'"
    raise ValueError(message)


def given_costs(options: argparse.Namespace, classes: ndarray, positive: int) -> Tensor | None:
    """The matrices `[B, k, k]` that the flags ask for, in the order of the classes."""
    flagged = options.fp is not None or options.fn is not None
    if options.costs and flagged:
        raise ValueError("pass either --costs, or --fp and --fn")
    if options.costs:
        dialect = argparse.Namespace(
            delimiter=None, skip=None, decimal=options.decimal, encoding=options.encoding
        )
        labels, matrices = read_costs(options.costs, dialect)
        order = [find_label(label, classes, options.costs) for label in labels]
        if sorted(order) != list(range(len(classes))):
            raise ValueError(f"{options.costs} has costs for {labels}, but the labels are {classes.tolist()}")
        back = torch.tensor(order).argsort()
        return matrices[:, back][:, :, back]
    if not flagged:
        return None
    if len(classes) != 2:
        raise ValueError(f"--fp and --fn need two classes, but there are {len(classes)}; pass --costs FILE")
    fp, fn = (np.atleast_1d(1.0 if price is None else price) for price in (options.fp, options.fn))
    if len(fp) != len(fn) and 1 not in (len(fp), len(fn)):
        raise ValueError(
            f"--fp has {len(fp)} costs and --fn has {len(fn)}; give as many of each, or just one of either"
        )
    return oriented(binary_costs(fp, fn), positive)


def given_matrix(options: argparse.Namespace, classes: ndarray, positive: int) -> ndarray | None:
    """As `given_costs`, for a command that takes one matrix."""
    costs = given_costs(options, classes, positive)
    if costs is not None and len(costs) != 1:
        raise ValueError(f"{options.costs} holds {len(costs)} matrices, and {options.command} takes one")
    return None if costs is None else costs[0].numpy()


def oriented(matrices: Any, positive: int) -> Any:
    """Swap between the order of the classes and (negative, positive)."""
    return matrices if positive else matrices[..., [1, 0], :][..., [1, 0]]


def costs_in_words(costs: ndarray, classes: ndarray, more: str) -> list[str]:
    """A sentence for each of the dearest mistakes, and one for the rest: `more`, unless they cost alike."""
    labels = classes.tolist()
    prices = {cell: float(cost) for cell, cost in np.ndenumerate(costs) if cell[0] != cell[1] or cost}
    usual = max(sorted(set(prices.values())), key=list(prices.values()).count) if len(labels) > 2 else None
    special = sorted((cell for cell in prices if prices[cell] != usual), key=lambda cell: -prices[cell])
    sentences = [
        f"Predicting {labels[predicted]!r} when the truth is {labels[true]!r} costs {prices[predicted, true]:g}."
        for predicted, true in special[:MOST_SENTENCES]
    ]
    if len(special) > MOST_SENTENCES:
        sentences.append(more)
    elif usual is not None:
        sentences.append(f"Every {'other ' if special else ''}mistake costs {usual:g}.")
    return sentences

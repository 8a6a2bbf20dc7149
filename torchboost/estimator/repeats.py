"""Notices rows that are copies of one another, which would sit on both sides of a split."""

import warnings

import torch
from torch import Tensor

from ..runtime.sampling import scrambled
from ..tables.data import Data

_FEWEST_ROWS = 100
_MOST_ROWS = 200_000  # that are looked at
_ALARMING = 0.3  # share of the rows that repeat an earlier one


def warn_of_repeats(data: Data, bins: Tensor) -> None:
    """Rows of few values repeat by chance. So the count is set against that of the same columns out of step."""
    rows = (data.weights > 0).nonzero()[:_MOST_ROWS, 0]
    if data.groups is not None or len(rows) < _FEWEST_ROWS:
        return
    columns = bins[:, rows.to(bins.device)].cpu()
    marks = torch.zeros_like(rows)
    for column in columns:
        marks = marks * 1_000_003 + column
    repeats = _repeats(marks * 257 + data.labels[rows])
    if repeats < _ALARMING * len(rows) or repeats < 0.99 * _repeats(marks):  # copies have the same label too
        return
    unrelated = torch.zeros_like(rows)
    for number, column in enumerate(columns):
        unrelated = unrelated * 1_000_003 + column[scrambled(rows, number).argsort()]
    if 5 * _repeats(unrelated) < repeats:
        warnings.warn(
            f"{repeats / len(rows):.0%} of the rows repeat another, label and all. Copies on both sides of a split "
            "make the model overfit, and void its error limits. Pass groups= (or --group) to keep them together, "
            "or drop them",
            stacklevel=6,
        )


def _repeats(marks: Tensor) -> int:
    return len(marks) - len(marks.unique())

"""A limit on one error rate that holds on new data, by the order statistics of held-out scores.

The method is the Neyman-Pearson umbrella of Tong, Feng and Li (arXiv:1608.03109).
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy import ndarray
from scipy import stats


class Rate(NamedTuple):
    """A `limit` on the "fpr" or the "fnr", which is the error on the `protected` class, 0 or 1."""

    name: str
    limit: float
    protected: int


@dataclass(frozen=True)
class OperatingPoint:
    """With probability `confidence`, the `rate` ("fpr" or "fnr") on new rows is at most `limit`.

    A row leaves the protected class only if its `decision_function` is strictly beyond `threshold`. The
    other figures are from the held-out rows, of which `rows` are in the protected class. `recall` is the
    other class's (for "fnr", that of the negatives). `plain_recall` is what a plain quantile, with no
    guarantee, would have given; the difference is the price of the guarantee.
    """

    rate: str
    limit: float
    confidence: float
    threshold: float
    rows: int
    observed: float
    recall: float
    plain_recall: float
    _protected: int  # 0 or 1, among the classes
    _grouped: bool = False  # whether the rows are one from each group
    _capped: bool = True  # or else the costs chose a threshold that keeps further within the limit

    def decide(self, scores: ndarray) -> ndarray:
        second_class = scores >= self.threshold if self._protected else scores > self.threshold
        return second_class.astype(np.int64)

    def __str__(self) -> str:
        errors = "false-positive" if self.rate == "fpr" else "false-negative"
        others = "Recall" if self.rate == "fpr" else "Specificity"
        new = "a random row of a new group" if self._grouped else "new rows"
        held = "rows, one from each held-out group" if self._grouped else "held-out rows"
        rest = f"without the guarantee it would be {self.plain_recall:.1%}"
        if not self._capped:
            rest = "the costs alone keep within the limit, so they set the threshold"
        return (
            f"The {errors} rate on {new} is at most {100 * self.limit:g}%, with {100 * self.confidence:g}% "
            f"confidence ({self.observed:.2%} on {self.rows} {held}). {others} is {self.recall:.1%}; {rest}."
        )


def rows_needed(limit: float, confidence: float) -> int:
    """The fewest rows whose very highest score is a safe threshold."""
    return math.ceil(math.log1p(-confidence) / math.log1p(-limit) - 1e-12)


def shortage(rate: Rate, confidence: float, rows: int, grouped: bool) -> str:
    kind = "negatives" if rate.name == "fpr" else "positives"
    if grouped:
        kind = f"groups with {kind}"
    return (
        f"max_{rate.name}={rate.limit:g} at {100 * confidence:g}% confidence needs "
        f"{rows_needed(rate.limit, confidence)} held-out {kind}, but there are {rows}"
    )


def certify(
    scores: ndarray,
    truth: ndarray,
    rate: Rate,
    confidence: float,
    *,
    cheapest: float | None = None,
    grouped: bool = False,
) -> OperatingPoint:
    """`scores` rise toward class 1, and must come from rows that played no part in training.

    `cheapest` is the threshold that the costs call for. It is taken if it keeps the limit.
    """
    away = -1 if rate.protected else 1  # the direction in which scores leave the protected class
    protected = np.sort(away * scores[truth == rate.protected])
    others = away * scores[truth != rate.protected]
    rows = len(protected)
    if rows < rows_needed(rate.limit, confidence):
        raise ValueError(
            f"{shortage(rate, confidence, rows, grouped)}; add rows, or relax the limit or the confidence"
        )

    def recall_above(cut: float) -> float:
        return float(np.mean(others > cut)) if len(others) else math.nan

    # The j-th score fails if j or more of the rows fall below the true quantile.
    failure = stats.binom.sf(np.arange(rows), rows, 1 - rate.limit)
    threshold = protected[min(int(np.sum(failure > 1 - confidence)), rows - 1)]
    plain_quantile = protected[rows - 1 - math.floor(rate.limit * rows)]
    floor = -math.inf if cheapest is None else away * cheapest
    capped = bool(threshold >= floor)
    threshold = max(threshold, floor)
    plain_quantile = max(plain_quantile, floor)
    return OperatingPoint(
        rate=rate.name,
        limit=rate.limit,
        confidence=confidence,
        threshold=float(away * threshold),
        rows=rows,
        observed=float(np.mean(protected > threshold)),
        recall=recall_above(threshold),
        plain_recall=recall_above(plain_quantile),
        _protected=rate.protected,
        _grouped=grouped,
        _capped=capped,
    )

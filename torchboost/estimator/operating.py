"""A limit on one error rate that holds on new data, by the order statistics of held-out scores.

The method is the Neyman-Pearson umbrella of Tong, Feng and Li (arXiv:1608.03109).
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy import ndarray
from scipy import stats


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

    def decide(self, scores: ndarray) -> ndarray:
        return (scores >= self.threshold if self._protected else scores > self.threshold).astype(np.int64)

    def __str__(self) -> str:
        errors, others = (
            ("false-positive", "Recall") if self.rate == "fpr" else ("false-negative", "Specificity")
        )
        return (
            f"The {errors} rate on new rows is at most {100 * self.limit:g}%, with "
            f"{100 * self.confidence:g}% confidence "
            f"({self.observed:.2%} on {self.rows} held-out rows). {others} is {self.recall:.1%}; "
            f"without the guarantee it would be {self.plain_recall:.1%}."
        )


def rows_needed(limit: float, confidence: float) -> int:
    """The fewest rows whose very highest score is a safe threshold."""
    return math.ceil(math.log1p(-confidence) / math.log1p(-limit) - 1e-12)


def shortage(rate: str, limit: float, confidence: float, rows: int) -> str:
    kind = "negatives" if rate == "fpr" else "positives"
    return (
        f"max_{rate}={limit:g} at {100 * confidence:g}% confidence needs "
        f"{rows_needed(limit, confidence)} held-out {kind}, "
        f"but there are {rows}"
    )


def certify(
    scores: ndarray, truth: ndarray, protected: int, rate: str, limit: float, confidence: float
) -> OperatingPoint:
    """`scores` rise toward class 1, and must come from rows that played no part in training."""
    sign = -1 if protected else 1
    own, others = np.sort(sign * scores[truth == protected]), sign * scores[truth != protected]
    if len(own) < rows_needed(limit, confidence):
        raise ValueError(
            f"{shortage(rate, limit, confidence, len(own))}; add rows, or relax the limit or the confidence"
        )
    # The j-th score fails if j or more of the rows fall below the true quantile.
    failure = stats.binom.sf(np.arange(len(own)), len(own), 1 - limit)
    threshold = own[min(int(np.sum(failure > 1 - confidence)), len(own) - 1)]
    plain = own[len(own) - 1 - math.floor(limit * len(own))]
    recall, plain_recall = (
        float(np.mean(others > cut)) if len(others) else math.nan for cut in (threshold, plain)
    )
    observed = float(np.mean(own > threshold))
    return OperatingPoint(
        rate, limit, confidence, float(sign * threshold), len(own), observed, recall, plain_recall, protected
    )

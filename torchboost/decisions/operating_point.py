"""A limit on one error rate that holds on new data, by the order statistics of held-out scores.

The method is the Neyman-Pearson umbrella of Tong, Feng and Li (arXiv:1608.03109).
"""

import dataclasses
import math
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Self, TypeAlias

import numpy as np
from numpy import ndarray
from numpy.typing import ArrayLike
from scipy import stats

_FIGURES = "threshold", "observed", "recall", "plain_recall"

Unit: TypeAlias = Literal["rows", "groups", "distinct rows"]
"""What counts as one independent draw: a row, one of the user's groups, or a row with all its copies."""

COPIES_COUNT_ONCE = "Copies of a row count once; to count them all, pass groups= with a group for each row."


class Rate(NamedTuple):
    """A `limit` on the "fpr" or the "fnr", which is the error on the `protected` class, 0 or 1."""

    name: str
    limit: float
    protected: int
    label: str | None = None  # of that class, as a message writes it


@dataclass(frozen=True)
class OperatingPoint:
    """With probability `confidence`, the `rate` ("fpr" or "fnr") on new rows is at most `limit`.

    A row leaves the protected class only if its `decision_function` is strictly beyond `threshold`. The
    other figures are from the held-out rows, of which `rows` are in the protected class. `recall` is the
    other class's (for "fnr", that of the negatives). `plain_recall` is what a plain quantile, with no
    guarantee, would have given; the difference is what the guarantee costs. Those three are NaN at a
    threshold that later costs have chosen.
    """

    rate: str
    limit: float
    confidence: float
    threshold: float
    rows: int
    observed: float
    recall: float
    plain_recall: float
    _protected: int = field(repr=False)  # 0 or 1, among the classes
    _label: str | None = field(default=None, repr=False)
    _unit: Unit = field(default="rows", repr=False)
    _capped: bool = field(default=True, repr=False)  # or else the costs chose a threshold within the limit
    _at_the_limit: dict[str, Any] | None = field(default=None, repr=False)  # the figures without costs

    def certifies(self, rate: Rate | None, confidence: float) -> bool:
        own = self.rate, self.limit, self._protected
        return rate is not None and rate[:3] == own and confidence == self.confidence

    def decide(self, scores: ndarray, threshold: ArrayLike | None = None) -> ndarray:
        """Return each row's class, 0 or 1, by this point's threshold or by others that broadcast against the scores."""
        cut = self.threshold if threshold is None else threshold
        return (scores >= cut if self._protected else scores > cut).astype(np.int64)

    def at_limit(self) -> Self:
        """Return the point that has the most recall within the limit, as far as this one records it."""
        if self._at_the_limit is None:
            return self
        return dataclasses.replace(self, **self._at_the_limit, _capped=True, _at_the_limit=None)

    def thresholds_for(self, cheapest: ndarray) -> ndarray:
        """Return the `cheapest` thresholds where they keep the limit, and elsewhere the limit's own."""
        return (np.minimum if self._protected else np.maximum)(cheapest, self.at_limit().threshold)

    def under(self, cheapest: ndarray) -> Self:
        """Return the point for costs that call for the threshold `cheapest`."""
        limit = self.at_limit()
        threshold = float(self.thresholds_for(cheapest))
        if threshold in (self.threshold, limit.threshold):
            return self if threshold == self.threshold else limit
        unknown: dict[str, Any] = dict.fromkeys(_FIGURES, math.nan) | {"threshold": threshold}
        known = {name: getattr(limit, name) for name in _FIGURES}
        return dataclasses.replace(self, **unknown, _capped=False, _at_the_limit=known)

    def __str__(self) -> str:
        errors = "false-positive" if self.rate == "fpr" else "false-negative"
        others = "Recall" if self.rate == "fpr" else "Specificity"
        new, held = {
            "rows": ("new rows", "held-out rows"),
            "groups": ("a new group's random row", "rows, one from each held-out group"),
            "distinct rows": ("new distinct rows", "distinct held-out rows"),
        }[self._unit]
        of_class = f" of the class {self._label}" if self._label else ""
        promise = f"The {errors} rate on {new}{of_class} is at most {100 * self.limit:g}%"
        promise += f", with {100 * self.confidence:g}% confidence"
        rest = f"without the guarantee it would be {self.plain_recall:.1%}"
        if not self._capped:
            rest = "the costs alone keep within the limit, so they set the threshold"
        if not math.isnan(self.observed):
            promise += f" ({self.observed:.2%} on {self.rows} {held}). {others} is {self.recall:.1%}"
        return f"{promise}; {rest}." + (f" {COPIES_COUNT_ONCE}" if self._unit == "distinct rows" else "")


def rows_needed(limit: float, confidence: float) -> int:
    """Return the fewest rows whose very highest score is a safe threshold."""
    return math.ceil(math.log1p(-confidence) / math.log1p(-limit) - 1e-12)


def require_rows(
    rate: Rate, confidence: float, rows: int, unit: Unit, advice: str = "; add rows, or relax"
) -> None:
    """Refuse a limit that so few held-out `rows` of the protected class cannot certify."""
    needed = rows_needed(rate.limit, confidence)
    if rows >= needed:
        return
    kind = "negatives" if rate.name == "fpr" else "positives"
    kind = {"rows": kind, "groups": f"groups with {kind}", "distinct rows": f"distinct {kind}"}[unit]
    message = (
        f"max_{rate.name}={rate.limit:g} at {100 * confidence:g}% confidence needs {needed} held-out {kind}, "
        f"but there are {rows}{advice} the limit or the confidence"
    )
    raise ValueError(f"{message}. {COPIES_COUNT_ONCE}" if unit == "distinct rows" else message)


def certify(
    scores: ndarray,
    truth: ndarray,
    rate: Rate,
    confidence: float,
    *,
    cheapest: ndarray | None = None,
    unit: Unit = "rows",
) -> OperatingPoint:
    """Set a threshold on `scores [n]`, which rise toward class 1 and come from rows that no training saw.

    `cheapest` is the threshold that the costs call for. It is taken if it keeps the limit.
    """
    away = -1 if rate.protected else 1  # the direction in which scores leave the protected class
    protected = np.sort(away * scores[truth == rate.protected])
    others = away * scores[truth != rate.protected]
    rows = len(protected)
    require_rows(rate, confidence, rows, unit)

    def recall_above(cut: float) -> float:
        return float(np.mean(others > cut)) if len(others) else math.nan

    # The j-th score fails if j or more of the rows fall below the true quantile.
    failure = stats.binom.sf(np.arange(rows), rows, 1 - rate.limit)
    threshold = protected[min(int(np.sum(failure > 1 - confidence)), rows - 1)]
    plain_quantile = protected[rows - 1 - math.floor(rate.limit * rows)]

    def figures(floor: float) -> dict[str, Any]:
        cut = max(threshold, floor)
        return {
            "threshold": float(away * cut),
            "observed": float(np.mean(protected > cut)),
            "recall": recall_above(cut),
            "plain_recall": recall_above(max(plain_quantile, floor)),
        }

    at_the_limit = figures(-math.inf)
    chosen = at_the_limit if cheapest is None else figures(float(away * cheapest))
    return OperatingPoint(
        rate=rate.name,
        limit=rate.limit,
        confidence=confidence,
        rows=rows,
        **chosen,
        _protected=rate.protected,
        _label=rate.label,
        _unit=unit,
        _capped=chosen["threshold"] == at_the_limit["threshold"],
        _at_the_limit=None if cheapest is None else at_the_limit,
    )

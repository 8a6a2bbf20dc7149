"""The result of a sweep: what decisions cost on held-out rows, with intervals, and as a table."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy import ndarray
from scipy import stats

from ..runtime.text import aligned
from .costs import Costs

_LINES = 40  # of a table in `repr`, beyond which its middle is left out


@dataclass(frozen=True, repr=False, eq=False)
class CostSweep:
    """For each matrix in `costs [..., a, k]`, the mean `cost [...]` of its decisions. Every row counts the same.

    Attributes:
        actions: What the a rows of a matrix decide: the `classes`, and then any other actions.
        confusion: `[..., a, k]`. It counts rows as `[predicted, true]`.
        interval: `[..., 2]`, Student's, for the mean cost. It knows nothing of a mistake that no row shows,
            which `error_interval` does allow for.
        error: `[..., k]`, the share of each class that is given another class's label.
        error_interval: `[..., k, 2]`, Clopper and Pearson's.
        constant_cost: The mean cost of always deciding `constant_label`, the best constant on these rows.
        positive: For two classes, the index of the one that `alert_rate`, `precision` and `recall` are about.
        threshold: `[...]`, the probability of that class above which it is predicted, if the rule is of that kind.
        by: If it was asked for, a sweep of the rows that have each value. The values are text, or None for a blank.
    """

    classes: ndarray
    costs: ndarray
    cost: ndarray
    interval: ndarray
    confusion: ndarray
    error: ndarray
    error_interval: ndarray
    constant_cost: ndarray
    constant_label: ndarray
    actions: ndarray
    positive: int = 1
    threshold: ndarray | None = None
    by: dict[str | None, "CostSweep"] | None = None

    @property
    def beats_constant(self) -> ndarray:
        return self.cost < self.constant_cost - 1e-12 * np.abs(self.constant_cost)

    @property
    def alert_rate(self) -> ndarray:
        """The share `[...]` of the rows that are predicted to be positive."""
        return _share(self._alerts.sum(-1), self.confusion.sum((-2, -1)))

    @property
    def precision(self) -> ndarray:
        """The share `[...]` of the alerts that are right, or NaN if there are no alerts."""
        return _share(self._alerts[..., self.positive], self._alerts.sum(-1))

    @property
    def recall(self) -> ndarray:
        """The share `[...]` of the positive rows that are predicted to be so."""
        return _share(self._alerts[..., self.positive], self.confusion[..., self.positive].sum(-1))

    @property
    def _alerts(self) -> ndarray:
        if len(self.classes) != 2:
            raise ValueError(
                f"alerts need two classes, but there are {len(self.classes)}; see confusion and error"
            )
        return self.confusion[..., self.positive, :]

    @property
    def rows(self) -> int:
        """How many rows were decided at each setting."""
        return int(self.confusion.sum() // self.cost.size)

    @property
    def settings(self) -> list[str]:
        """A name for each setting: for two classes, the costs FP:FN beyond those of being right, such as "1:4"."""
        if len(self.classes) != 2:
            return [f"matrix {index + 1}" for index in range(self.cost.size)] if self.cost.ndim else ["given"]
        positive, negative = self.positive, 1 - self.positive
        fp = self.costs[..., positive, negative] - self.costs[..., negative, negative]
        fn = self.costs[..., negative, positive] - self.costs[..., positive, positive]
        return [":".join(map(format_cost, pair)) for pair in zip(np.ravel(fp), np.ravel(fn))]

    def table(self, *, interval: bool = False) -> str:
        """Return a table with a line for each setting, as the commands print it, and optionally the `interval`."""
        classes = len(self.classes)
        confusion = self.confusion.reshape(self.cost.size, -1, classes)
        columns: dict[str, Any] = {}
        if classes == 2:
            columns["FP:FN cost"] = self.settings
            if self.threshold is not None:
                columns["threshold"] = _formatted(self.threshold, f".{_decimals(self.threshold)}f")
            columns["false positives"] = confusion[:, self.positive, 1 - self.positive]
            columns["false negatives"] = confusion[:, 1 - self.positive, self.positive]
            columns["alert rate"] = _formatted(self.alert_rate, ".1%")
            columns["precision"] = _formatted(self.precision, ".1%")
            columns["recall"] = _formatted(self.recall, ".1%")
        else:
            columns["costs"] = self.settings
            columns["errors"] = confusion[:, :classes].sum((1, 2)) - confusion.trace(0, 1, 2)
        for index in range(classes, confusion.shape[1]):
            columns[repr(self.actions.tolist()[index])] = confusion[:, index].sum(1)
        columns["mean cost"] = _mean_costs(self.cost)
        if interval:
            columns["interval"] = [" to ".join(_mean_costs(ends)) for ends in self.interval.reshape(-1, 2)]
        columns["best constant"] = _mean_costs(self.constant_cost)
        return "\n".join(aligned([columns, *zip(*columns.values())]))

    def __repr__(self) -> str:
        parts = {"CostSweep of": self}
        for value, part in (self.by or {}).items():
            parts["Blank," if value is None else f"{value!r},"] = part
        about = (
            f", with {self.classes.tolist()[self.positive]!r} as positive" if len(self.classes) == 2 else ""
        )
        tables = []
        for title, part in parts.items():
            lines = part.table(interval=True).splitlines()
            if len(lines) > _LINES:
                lines = [*lines[: _LINES // 2], "...", *lines[-_LINES // 2 :]]
            tables.append("\n".join([f"{title} {part.rows:,} rows{about}:", *lines]))
        return "\n\n".join(tables)


def format_cost(cost: float) -> str:
    """Write a cost to three significant digits, or as a whole number with separators of thousands."""
    return f"{cost:,.0f}" if 100 <= abs(cost) < 1e15 else f"{cost:.3g}"


def _mean_costs(costs: ndarray) -> list[str]:
    """Write costs of ordinary size with four decimals, which keep a column straight."""
    return [f"{cost:.4f}" if 1e-3 <= abs(cost) < 1e3 else format_cost(cost) for cost in np.ravel(costs)]


def _decimals(thresholds: ndarray) -> int:
    """Return how many decimals give two digits of the threshold that is nearest to 0 or 1."""
    distances = np.minimum(thresholds, 1 - thresholds)
    return int(np.clip(1 - np.floor(np.log10(np.min(distances, initial=1, where=distances > 0))), 3, 9))


def _formatted(values: ndarray, style: str) -> list[str]:
    return ["-" if np.isnan(value) else f"{value:{style}}" for value in np.ravel(values)]


def _share(part: ndarray, whole: ndarray) -> ndarray:
    return np.where(whole > 0, part / np.maximum(whole, 1), np.nan)


def summarize(classes: ndarray, settings: Costs, confusion: ndarray, confidence: float) -> CostSweep:
    """Return the figures of a sweep, from its counts `confusion [..., a, k]`."""
    costs = settings.matrices.numpy()
    actions = settings.choices(classes)
    sizes = confusion.sum(-2)
    rows = sizes.sum(-1)
    tail = (1 - confidence) / 2
    cost = (costs * confusion).sum((-2, -1)) / rows
    freedom = np.maximum(rows - 1, 1)
    variance = ((costs - cost[..., None, None]) ** 2 * confusion).sum((-2, -1)) / freedom
    reach = stats.t.isf(tail, freedom) * np.sqrt(variance / rows)
    wrong = confusion[..., : len(classes), :].sum(-2) - confusion.diagonal(0, -2, -1)
    lowest = np.maximum(cost - reach, costs.min((-2, -1)))
    constants = (costs * sizes[..., None, :]).sum(-1) / rows[..., None]
    return CostSweep(
        classes=classes,
        actions=actions,
        costs=costs,
        cost=np.asarray(cost),
        interval=np.stack([lowest, cost + reach], -1),
        confusion=confusion,
        error=_share(wrong, sizes),
        error_interval=np.stack(
            [1 - rate_bound(sizes - wrong, sizes, tail), rate_bound(wrong, sizes, tail)], -1
        ),
        constant_cost=np.asarray(constants.min(-1)),
        constant_label=np.asarray(actions[constants.argmin(-1)]),
    )


def rate_bound(events: ndarray, trials: ndarray, risk: float) -> ndarray:
    """Return Clopper and Pearson's upper bound on a rate, which is too low with probability at most `risk`."""
    return np.where(events < trials, stats.beta.isf(risk, events + 1, np.maximum(trials - events, 1)), 1.0)

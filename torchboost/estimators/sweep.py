"""What decisions cost on held-out rows."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy import ndarray
from scipy import stats
from torch import Tensor

from .costs import Prices

_LINES = 40  # of a table, beyond which its middle is left out


@dataclass(frozen=True, repr=False, eq=False)
class CostSweep:
    """For each matrix in `costs [..., a, k]`, the mean `cost [...]` of its decisions. Every row counts the same.

    Attributes:
        actions: What the a rows of a matrix decide: the `classes`, and then any other actions.
        confusion: `[..., a, k]`. It counts rows as `[predicted, true]`.
        interval: `[..., 2]`, Student's, for the mean cost.
        error: `[..., k]`, the share of each class that is given another class's label.
        error_interval: `[..., k, 2]`, Clopper and Pearson's.
        constant_cost: That of always deciding `constant_label`, the best constant on these rows.
        positive: For two classes, the place of the one that `alert_rate`, `precision` and `recall` are about.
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
    actions: ndarray | None = None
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
        """The share `[...]` of those that are positive, or NaN if there are none."""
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

    def __repr__(self) -> str:
        parts = [f"CostSweep of {self._table()}"]
        for value, part in (self.by or {}).items():
            parts.append(f"{'Blank' if value is None else repr(value)}, {part._table()}")
        return "\n\n".join(parts)

    def _table(self) -> str:
        columns = self._columns()
        rows = [list(columns), *zip(*columns.values())]
        widths = [max(map(len, column)) for column in zip(*rows)]
        lines = ["  ".join(map(str.rjust, row, widths)) for row in rows]
        if len(lines) > _LINES:
            lines = [*lines[: _LINES // 2], "...", *lines[-_LINES // 2 :]]
        count = int(self.confusion.sum() // self.cost.size)
        about = (
            f", with {self.classes.tolist()[self.positive]!r} as positive" if len(self.classes) == 2 else ""
        )
        return "\n".join([f"{count:,} rows{about}:", *lines])

    def _columns(self) -> dict[str, list[str]]:
        columns = {}
        if len(self.classes) == 2:
            columns["FP cost"] = _written(self.costs[..., self.positive, 1 - self.positive], ".4g")
            columns["FN cost"] = _written(self.costs[..., 1 - self.positive, self.positive], ".4g")
            if self.threshold is not None:
                columns["threshold"] = _written(self.threshold, ".3g")
            columns["alert rate"] = _written(self.alert_rate, ".1%")
            columns["precision"] = _written(self.precision, ".1%")
            columns["recall"] = _written(self.recall, ".1%")
        else:
            columns["setting"] = [str(number + 1) for number in range(self.cost.size)]
            right = self.confusion.diagonal(0, -2, -1).sum(-1)
            columns["accuracy"] = _written(_share(right, self.confusion.sum((-2, -1))), ".1%")
        for place in range(len(self.classes), self.confusion.shape[-2]):
            assert self.actions is not None
            share = _share(self.confusion[..., place, :].sum(-1), self.confusion.sum((-2, -1)))
            columns[repr(self.actions.tolist()[place])] = _written(share, ".1%")
        columns["mean cost"] = _written(self.cost, ".4g")
        columns["interval"] = [f"{low:.4g} to {high:.4g}" for low, high in self.interval.reshape(-1, 2)]
        columns["best constant"] = _written(self.constant_cost, ".4g")
        return columns


def _share(part: ndarray, whole: ndarray) -> ndarray:
    return np.where(whole > 0, part / np.maximum(whole, 1), np.nan)


def _written(values: ndarray, style: str) -> list[str]:
    return ["-" if np.isnan(value) else f"{value:{style}}" for value in values.ravel()]


def confusion_of(predicted: Tensor, truth: Tensor, classes: int) -> Tensor:
    """Counts `[..., predicted, true]` of `predicted [..., n]`."""
    counts = predicted.new_zeros((*predicted.shape[:-1], classes**2), dtype=torch.int64)
    cells = predicted.long() * classes + truth.to(predicted.device)
    return counts.scatter_add_(-1, cells, torch.ones_like(cells)).unflatten(-1, (classes, classes))


def summarize(classes: ndarray, prices: Prices, confusion: ndarray, confidence: float) -> CostSweep:
    costs = prices.matrices.numpy()
    actions = prices.choices(classes)
    sizes = confusion.sum(-2)
    rows = sizes.sum(-1)
    tail = (1 - confidence) / 2
    cost = (costs * confusion).sum((-2, -1)) / rows
    freedom = np.maximum(rows - 1, 1)
    variance = ((costs - cost[..., None, None]) ** 2 * confusion).sum((-2, -1)) / freedom
    reach = stats.t.isf(tail, freedom) * np.sqrt(variance / rows)
    wrong = confusion[..., : len(classes), :].sum(-2) - confusion.diagonal(0, -2, -1)
    constants = (costs * sizes[..., None, :]).sum(-1) / rows[..., None]
    return CostSweep(
        classes=classes,
        actions=actions,
        costs=costs,
        cost=np.asarray(cost),
        interval=np.stack([np.maximum(cost - reach, costs.min((-2, -1))), cost + reach], -1),
        confusion=confusion,
        error=_share(wrong, sizes),
        error_interval=np.stack(
            [1 - rate_bound(sizes - wrong, sizes, tail), rate_bound(wrong, sizes, tail)], -1
        ),
        constant_cost=np.asarray(constants.min(-1)),
        constant_label=np.asarray(actions[constants.argmin(-1)]),
    )


def rate_bound(events: ndarray, trials: ndarray, risk: float) -> ndarray:
    """Clopper and Pearson's upper bound on a rate, which is too low with probability at most `risk`."""
    return np.where(events < trials, stats.beta.isf(risk, events + 1, np.maximum(trials - events, 1)), 1.0)

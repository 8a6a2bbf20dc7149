"""What decisions cost on held-out rows."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy import ndarray
from scipy import stats
from torch import Tensor

from ..games.costs import cheapest_labels


@dataclass(frozen=True, repr=False, eq=False)
class CostSweep:
    """For each matrix in `costs [..., k, k]`, the mean `cost [...]` of its decisions and their `confusion`.

    `confusion [..., k, k]` counts rows as `[predicted, true]`, in the order of `classes`. `interval [..., 2]`
    is Student's, for the mean cost, and `error_interval [..., k, 2]` Clopper and Pearson's, for each class's
    `error`. `constant_cost` is that of always predicting `constant_label`, the best constant on these rows.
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

    @property
    def beats_constant(self) -> ndarray:
        return self.cost < self.constant_cost * (1 - 1e-12)

    def __repr__(self) -> str:
        rows = zip(self.cost.ravel(), self.interval.reshape(-1, 2), self.constant_cost.ravel())
        lines = [
            f"  cost {cost:.4g} ({low:.4g} to {high:.4g}), best constant {constant:.4g}"
            for cost, (low, high), constant in rows
        ]
        return "\n".join(
            ["CostSweep(", *(lines if len(lines) <= 20 else [*lines[:10], "  ...", *lines[-10:]]), ")"]
        )


def confusion_of(predicted: Tensor, truth: Tensor, classes: int) -> Tensor:
    """Counts `[..., predicted, true]` of `predicted [..., n]`."""
    counts = predicted.new_zeros((*predicted.shape[:-1], classes**2), dtype=torch.int64)
    cells = predicted.long() * classes + truth.to(predicted.device)
    return counts.scatter_add_(-1, cells, torch.ones_like(cells)).unflatten(-1, (classes, classes))


def bayes_confusions(costs: Tensor, chances: Tensor, truth: Tensor) -> Tensor:
    """The counts `[..., predicted, true]` of the Bayes rule for each of `costs [..., k, k]`."""
    classes = costs.shape[-1]
    parts = costs.reshape(-1, classes, classes).split(max(1, 2**22 // (chances.numel() + 1)))
    return torch.cat([confusion_of(cheapest_labels(part, chances), truth, classes) for part in parts]).view(
        costs.shape
    )


def summarize(classes: ndarray, costs: ndarray, confusion: ndarray, confidence: float) -> CostSweep:
    sizes = confusion.sum(-2)
    rows = sizes.sum(-1)
    tail = (1 - confidence) / 2
    cost = (costs * confusion).sum((-2, -1)) / rows
    freedom = np.maximum(rows - 1, 1)
    variance = ((costs - cost[..., None, None]) ** 2 * confusion).sum((-2, -1)) / freedom
    reach = stats.t.isf(tail, freedom) * np.sqrt(variance / rows)
    wrong = sizes - confusion.diagonal(0, -2, -1)
    constants = (costs * sizes[..., None, :]).sum(-1) / rows[..., None]
    return CostSweep(
        classes=classes,
        costs=costs,
        cost=np.asarray(cost),
        interval=np.stack([np.maximum(cost - reach, 0), cost + reach], -1),
        confusion=confusion,
        error=np.where(sizes > 0, wrong / np.maximum(sizes, 1), np.nan),
        error_interval=np.stack(
            [1 - rate_bound(sizes - wrong, sizes, tail), rate_bound(wrong, sizes, tail)], -1
        ),
        constant_cost=np.asarray(constants.min(-1)),
        constant_label=np.asarray(classes[constants.argmin(-1)]),
    )


def rate_bound(events: ndarray, trials: ndarray, risk: float) -> ndarray:
    """Clopper and Pearson's upper bound on a rate, which is too low with probability at most `risk`."""
    return np.where(events < trials, stats.beta.isf(risk, events + 1, np.maximum(trials - events, 1)), 1.0)

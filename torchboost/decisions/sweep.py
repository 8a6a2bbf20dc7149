"""Counts the decisions of a sweep, for all the rows and for each value of a column."""

import dataclasses
from collections.abc import Iterable

import numpy as np
import torch
from numpy import ndarray
from scipy import special
from torch import Tensor

from ..data.cells import factorize
from ..runtime.shards import Shards
from .costs import Costs
from .decision import BayesRule, CertifiedThreshold, Decision, Outputs
from .labels import Labels
from .report import CostSweep, summarize

_MOST_VALUES = 200


def sweep(
    outputs: Outputs,
    truth: Tensor,
    labels: Labels,
    decision: Decision,
    costs: Costs,
    *,
    decides_anew: bool,
    by: ndarray | None,
    confidence: float,
    shards: Shards,
) -> CostSweep:
    """Measure the `decision` at the `costs`, or, if it `decides_anew`, its rule for each matrix of them."""
    values, parts = _parts(by, len(truth), shards)
    *batch, choices, classes = costs.matrices.shape
    if decides_anew:
        step = max(1, 2**22 // (outputs.probabilities.numel() + 1))
        matrices = costs.matrices.reshape(-1, choices, classes)
        lots: Iterable[Tensor] = (decision.predict_under(some, outputs) for some in matrices.split(step))
    else:
        lots = [decision.predict(outputs)[None]]
    cells = (parts * choices * classes + truth).to(outputs.probabilities.device)
    counts = torch.cat(
        [
            _counted(cells + classes * lot.to(cells.device), max(1, len(values)) * choices * classes)
            for lot in lots
        ]
    )
    confusions = shards.sum(counts).cpu().view(*batch, -1, choices, classes).numpy()
    if not confusions.any():
        raise ValueError("X has no rows on any rank")

    new_costs = costs.matrices if decides_anew else None
    threshold = _thresholds(decision, new_costs, labels.positive) if outputs.calibrated else None

    def summary(confusion: ndarray) -> CostSweep:
        figures = summarize(labels.classes, costs, confusion, confidence)
        return dataclasses.replace(figures, positive=labels.positive, threshold=threshold)

    by_value = {value: summary(confusions[..., part, :, :]) for part, value in enumerate(values)}
    return dataclasses.replace(summary(confusions.sum(-3)), by=by_value or None)


def _parts(by: ndarray | None, rows: int, shards: Shards) -> tuple[list[str | None], Tensor]:
    """Return the values of `by` on all ranks, in order, and each row's index among them."""
    if by is None:
        return [], torch.zeros(rows, dtype=torch.int64)
    words, indices = factorize(by)
    values = sorted(set().union(*shards.share(words)), key=_in_order)
    if len(values) > _MOST_VALUES:
        raise ValueError(
            f"by has {len(values):,} values, and the limit is {_MOST_VALUES}; put them in bands first"
        )
    return values, torch.tensor([values.index(word) for word in words], dtype=torch.int64)[indices]


def _in_order(word: str | None) -> tuple[int, float, str]:
    """Sort numbers first, then text, and then the blank."""
    if word is None:
        return 2, 0, ""
    try:
        return 0, float(word), word
    except ValueError:
        return 1, 0, word


def _counted(cells: Tensor, size: int) -> Tensor:
    return cells.new_zeros((len(cells), size)).scatter_add_(1, cells, torch.ones_like(cells))


def _thresholds(decision: Decision, costs: Tensor | None, positive: int) -> ndarray | None:
    """Return the probability of the positive class above which it is predicted, if the decision is such a rule."""
    if isinstance(decision, CertifiedThreshold):
        log_odds = decision.point.threshold if costs is None else decision.thresholds_under(costs)
        return np.asarray(special.expit(log_odds * (1 if positive else -1)))
    if costs is not None:
        decision = BayesRule(costs)
    if not isinstance(decision, BayesRule) or decision.costs.shape[-2:] != (2, 2):
        return None
    negative = 1 - positive
    alarm = decision.costs[..., positive, negative] - decision.costs[..., negative, negative]
    miss = decision.costs[..., negative, positive] - decision.costs[..., positive, positive]
    return (alarm / (alarm + miss)).numpy()

"""Counts the decisions of a sweep, for all the rows and for each value of a column."""

import dataclasses

import numpy as np
import torch
from numpy import ndarray
from scipy import special
from torch import Tensor

from ..data.cells import factorize
from ..runtime.shards import Shards
from .costs import Prices
from .decision import BayesRule, CertifiedThreshold
from ..estimators.model import Model
from ..estimators.scorers import Outputs
from .report import CostSweep, summarize

_MOST_VALUES = 200


def sweep(
    model: Model,
    outputs: Outputs,
    truth: Tensor,
    prices: Prices | None,
    by: ndarray | None,
    confidence: float,
    shards: Shards,
) -> CostSweep:
    """With no `prices`, of the model's own decision."""
    values, parts = _parts(by, len(truth), shards)
    own = prices or Prices(model.costs, model.actions)
    *batch, choices, classes = own.matrices.shape
    if prices is None:
        lots = iter([model.decision.predict(outputs)[None]])
    else:
        step = max(1, 2**22 // (outputs.chances.numel() + 1))
        lots = (
            model.decision.predict_under(some, outputs)
            for some in own.matrices.reshape(-1, choices, classes).split(step)
        )
    cells = (parts * choices * classes + truth).to(outputs.chances.device)
    counts = torch.cat(
        [
            _counted(cells + classes * lot.to(cells.device), max(1, len(values)) * choices * classes)
            for lot in lots
        ]
    )
    confusions = shards.sum(counts).cpu().view(*batch, -1, choices, classes).numpy()
    if not confusions.any():
        raise ValueError("X has no rows on any rank")

    def summary(confusion: ndarray) -> CostSweep:
        return dataclasses.replace(
            summarize(model.labels.classes, own, confusion, confidence),
            positive=model.labels.positive,
            threshold=_thresholds(model, prices),
        )

    by_value = {value: summary(confusions[..., part, :, :]) for part, value in enumerate(values)}
    return dataclasses.replace(summary(confusions.sum(-3)), by=by_value or None)


def _parts(by: ndarray | None, rows: int, shards: Shards) -> tuple[list[str | None], Tensor]:
    """The values on all ranks, in order, and each row's place among them."""
    if by is None:
        return [], torch.zeros(rows, dtype=torch.int64)
    words, places = factorize(by)
    values = sorted(set().union(*shards.share(words)), key=_in_order)
    if len(values) > _MOST_VALUES:
        raise ValueError(
            f"by has {len(values):,} values, and the limit is {_MOST_VALUES}; put them in bands first"
        )
    return values, torch.tensor([values.index(word) for word in words], dtype=torch.int64)[places]


def _in_order(word: str | None) -> tuple[int, float, str]:
    """Numbers, then text, and then the blank."""
    if word is None:
        return 2, 0, ""
    try:
        return 0, float(word), word
    except ValueError:
        return 1, 0, word


def _counted(cells: Tensor, size: int) -> Tensor:
    return cells.new_zeros((len(cells), size)).scatter_add_(1, cells, torch.ones_like(cells))


def _thresholds(model: Model, prices: Prices | None) -> ndarray | None:
    """The probability of the positive class above which it is predicted, if the decision is such a rule."""
    decision = model.decision
    positive = model.labels.positive
    if isinstance(decision, CertifiedThreshold) and model.scorer.gives_probabilities:
        log_odds = decision.point.threshold if prices is None else decision.thresholds_under(prices.matrices)
        return np.asarray(special.expit(log_odds * (1 if positive else -1)))
    if prices is not None:
        decision = BayesRule(prices.matrices)
    if not isinstance(decision, BayesRule) or decision.costs.shape[-2:] != (2, 2):
        return None
    negative = 1 - positive
    alarm = decision.costs[..., positive, negative] - decision.costs[..., negative, negative]
    miss = decision.costs[..., negative, positive] - decision.costs[..., positive, positive]
    return (alarm / (alarm + miss)).numpy()

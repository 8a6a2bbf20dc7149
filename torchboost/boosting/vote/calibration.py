"""Turns the game's shares of the vote into probabilities: Platt scaling, with one slope for all labels."""

import numpy as np
import torch
from numpy import ndarray
from scipy import optimize, special
from torch import Tensor

from ...runtime.sampling import sample
from ...runtime.shards import Shards
from ..models.ensemble import Ensemble
from ..models.vote import Vote, on_grid

_MOST_ROWS = 2**16  # of each label; the fit has only k numbers to find


def calibrated(ensemble: Ensemble, shares: Tensor, labels: Tensor, weights: Tensor, shards: Shards) -> Vote:
    """Rescale the ensemble's weights and add intercepts, to fit the `labels` of rows that got `shares [N, k]`."""
    parts = []
    for label in range(shares.shape[1]):
        own = (labels == label).nonzero()[:, 0]
        rows = sample(own, _MOST_ROWS, 0, shards)
        sizes = shards.share(len(rows))
        stands_for = sum(shards.share(len(own))) / sum(sizes)
        columns = [*shares[rows].T, stands_for * weights[rows].double(), labels[rows].double()]
        parts.append(shards.join(torch.stack(columns), sizes))
    *all_shares, all_weights, all_labels = torch.cat(parts, 1).cpu().numpy()
    slope, intercept = _fit(np.array(all_shares), all_labels, all_weights)

    unknown = shares.new_tensor(torch.nan)
    return Vote(
        hypotheses=ensemble.hypotheses,
        weights=on_grid(slope * ensemble.weights),
        intercept=shares.new_tensor(intercept),
        penalty=unknown,
        objective=unknown,
        gap=unknown,
        voters=ensemble.voters,
        costs=ensemble.costs,
        coding=ensemble.coding,
    )


def _fit(shares: ndarray, labels: ndarray, weights: ndarray) -> tuple[float, ndarray]:
    """Return the slope, at least 0, and the intercepts `[k]` of least log loss, for `shares [k, n]`."""
    one_hot = labels == np.arange(len(shares))[:, None]
    # Two rows' worth of the prior keeps the slope finite.
    smoothing = 2 / (2 + max(len(labels), weights.sum()))
    weights = weights / weights.sum()
    prior = (one_hot * weights).sum(1, keepdims=True)
    targets = (1 - smoothing) * one_hot + smoothing * prior

    centre = (shares * weights).sum(1, keepdims=True)
    spread = max(np.sqrt((np.square(shares - centre) * weights).sum()), 1e-9)
    standard = (shares - centre) / spread

    def loss(parameters: ndarray) -> tuple[float, ndarray]:
        log_probabilities = special.log_softmax(parameters[0] * standard + parameters[1:, None], 0)
        residuals = (np.exp(log_probabilities) - targets) * weights
        gradient = np.append((residuals * standard).sum(), residuals.sum(1))
        return -(targets * log_probabilities * weights).sum(), gradient

    bounds = [(0, None)] + [(None, None)] * len(shares)
    start = np.append(0, np.log(prior))
    found = optimize.minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds, tol=1e-15).x
    slope = found[0] / spread
    return slope, found[1:] - slope * centre[:, 0]

"""Follows a growing forest's log loss on held-out rows, to tell when it has stopped improving."""

import math

from torch import Tensor

from torchboost_kernels.forest.logistic import log_losses
from torchboost_kernels.forest.predict import forest_sums

from ...runtime.shards import Shards
from .rows import BinnedRows

PATIENCE = 30  # rounds without a better held-out loss, after which training stops


class EarlyStop:
    """Follows the log loss on held-out rows."""

    def __init__(self, rows: BinnedRows, start: Tensor, shards: Shards) -> None:
        self.best_round = 0
        self._best_loss = math.inf
        self._next_round = 0  # the round whose loss comes next
        self._rows = rows
        self._shards = shards
        heaviest = max(shards.share(float(rows.weights.max()) if len(rows.weights) else 0.0))
        self._weights = (rows.weights.double() * 2.0 ** (10 - math.frexp(heaviest)[1])).float()
        self._scores = start.new_zeros(len(rows.labels), len(start))
        self._take(start.repeat(1, len(rows.labels), 1))

    def add(self, splits: Tensor, leaves: Tensor) -> None:
        self._take(forest_sums(self._rows.bins, splits[:, None], leaves.double()[:, None]))

    def is_due(self) -> bool:
        return self._next_round > self.best_round + PATIENCE

    def _take(self, steps: Tensor) -> None:
        """Read the loss after each step in order, so that the result does not depend on when reviews fall."""
        sums = self._shards.sum(log_losses(self._scores, steps, self._rows.labels, self._weights))
        for wholes, fractions in zip(*sums.tolist()):
            if self.is_due():
                break
            loss = (wholes << 31) + fractions
            if loss < self._best_loss:
                self._best_loss = loss
                self.best_round = self._next_round
            self._next_round += 1

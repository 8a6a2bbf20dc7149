"""The rows that `fit_vote` trains on, with their weights and folds."""

import math
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from torchboost_kernels.vote.gradient import MAX_ROW_WEIGHT, MAX_TOTAL_WEIGHT

from ...hypotheses.basis import outputs_of
from ...runtime.shards import Shards
from ...runtime.sums import exact_sum

_MANY_SCORES = 10_000
_NO_FIT = 255
_LONGEST_STEP = 4.0  # in a score, for rows that the vote gets confidently wrong


def is_large(rows: int, classes: int) -> bool:
    """Return whether a sample has so many scores that cross-validation is slow and smooth, and may do less."""
    return rows * outputs_of(classes) >= _MANY_SCORES


@dataclass(frozen=True)
class Sample:
    """This rank's rows. The weights are scaled for the fixed point of the pass, and the totals are over all ranks."""

    labels: Tensor  # uint8 [N]
    weights: Tensor  # float64 [N]
    held_out_by: Tensor  # uint8 [N]: the number of the fit that does not train on the row
    masses: Tensor  # [F]: the total weight that each fit trains on
    prior: Tensor  # [k]: each label's share of the weight
    count: int  # of the rows that have weight
    shards: Shards

    @classmethod
    def of(
        cls, labels: Tensor, weights: Tensor, classes: int, folds: Tensor, fits: int, shards: Shards
    ) -> Self:
        """Take `weights [N]` of at most 1, and `folds [N]` from 0, or -1 for a row that every fit trains on."""
        by_label = torch.stack([exact_sum(weights * (labels == label), shards) for label in range(classes)])
        total = math.fsum(by_label.tolist())
        weights = weights * min(MAX_ROW_WEIGHT, 2.0 ** math.floor(math.log2(MAX_TOTAL_WEIGHT / total)))
        held_out_by = torch.where(folds < 0, _NO_FIT, folds + 1).byte()
        masses = torch.stack([exact_sum(weights * (held_out_by != fit), shards) for fit in range(fits)])
        count = sum(shards.share(int(weights.count_nonzero())))
        return cls(labels.byte(), weights, held_out_by, masses, by_label / total, count, shards)

    @property
    def classes(self) -> int:
        return len(self.prior)

    def shares(self, fit: int) -> Tensor:
        """Return each row's share `[N]` of a fit's mean loss."""
        shares = self.weights / self.masses[fit]
        return shares.masked_fill_(self.held_out_by == fit, 0) if fit else shares

    def residuals(self, probabilities: Tensor) -> Tensor:
        """Return the gradient of each fit's mean loss in its scores, which gave `probabilities [F, K, N]`."""
        residuals = probabilities - self._truth()
        for fit, own in enumerate(residuals):
            own *= self.shares(fit)
        return residuals

    def curvature(self, probabilities: Tensor, fit: int) -> Tensor:
        """Return the second derivative `[K, N]` of a fit's mean loss, raised where a step would be too long."""
        least = (probabilities - self._truth()).abs_().div_(_LONGEST_STEP)
        return (1 - probabilities).mul_(probabilities).clamp_(min=least).mul_(self.shares(fit))

    def _truth(self) -> Tensor:
        if self.classes == 2:
            return self.labels[None]
        return (self.labels == torch.arange(self.classes, device=self.labels.device)[:, None]).byte()

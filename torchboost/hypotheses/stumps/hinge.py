"""Decides whether any vote of stumps separates two labels, without finding the best one.

A vote of stumps is a sum of one step function for each feature. This player minimises the squared hinge loss,
the sum of max(0, 1 - margin)**2, over all such sums. If the labels can be separated, every margin is soon
positive. If they cannot, the loss has a positive minimum, where its gradient vanishes: the hinges then weigh
the two labels equally in every bin, so under those weights no stump has an edge. They are a witness.

Each round is a Newton step, found by conjugate gradients. All sums have a fixed order.
"""

from dataclasses import dataclass

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from torchboost_kernels.stumps.additive import bin_totals, look_up

_BALANCED = 1e-10  # the largest edge that counts as none, as a share of the witness's weight
_FORCING = 1e-2  # conjugate gradients stop when they have cut the squared residual to this share
_MOST_ITERATIONS = 250  # of conjugate gradients in a round
_MOST_PASSES = 20_000  # over the table, in all rounds
_MOST_CELLS = 10**10  # the same, in cells read, which takes some ten seconds


@dataclass(frozen=True)
class HingeFit:
    """The test's result: if `balanced`, a witness `hinges [n]`; if `separated`, step functions `table [D, width]`."""

    hinges: Tensor
    table: Tensor
    balanced: bool
    separated: bool


class HingePlayer:
    def __init__(self, bins: Tensor, positive: Tensor, width: int) -> None:
        """Take `bins [D, n]` and the mask `positive [n]`, both on the CPU."""
        self.round = 0
        self._bins = bins
        self._width = width
        self._signs = np.where(positive.numpy(), 1.0, -1.0)
        self._table = np.zeros((len(bins), width))
        self._margins = np.zeros(len(positive))
        self._passes_left = min(_MOST_PASSES, _MOST_CELLS // bins.numel())
        self._measure()

    def next_review(self) -> int:
        return self.round + 1

    def advance(self, rounds: int) -> None:
        for _ in range(rounds):
            self.round += 1
            if self._edge > _BALANCED:
                direction = self._newton_direction()
                rise = self._signs * _look_up(self._bins, direction)
                step = self._best_step(rise)
                self._table += step * direction
                self._margins += step * rise
                self._measure()

    def review(self) -> bool:
        return self._separated() or self._edge <= _BALANCED or self._passes_left <= 0

    def result(self) -> HingeFit:
        return HingeFit(
            hinges=torch.from_numpy(self._hinges),
            table=torch.from_numpy(self._table.copy()),
            balanced=not self._separated() and self._edge <= _BALANCED,
            separated=self._separated(),
        )

    def _separated(self) -> bool:
        return self._margins.min() > 1e-3

    def _measure(self) -> None:
        self._hinges = np.maximum(1 - self._margins, 0)
        # The imbalance of the labels in each bin is minus the gradient.
        self._imbalance = _bin_totals(self._bins, self._signs * self._hinges, self._width)
        self._edge = np.abs(self._imbalance.cumsum(1)).max() / max(self._hinges.sum(), 1e-300)

    def _newton_direction(self) -> ndarray:
        """Solve least squares on the rows inside the hinge. A damping, which fades, bounds the singular directions."""
        bins = torch.from_numpy(np.compress(self._hinges > 0, self._bins.numpy(), axis=1))
        diagonal = np.maximum(_bin_totals(bins, np.ones(bins.shape[1]), self._width), 1)
        damping = min(1e-3, self._edge) * diagonal

        direction = np.zeros_like(self._table)
        residual = self._imbalance.copy()
        search = residual / diagonal
        size = (residual * search).sum()
        enough = _FORCING * size
        for _ in range(_MOST_ITERATIONS):
            self._passes_left -= 1
            image = _bin_totals(bins, _look_up(bins, search), self._width) + damping * search
            length = size / (search * image).sum()
            direction += length * search
            residual -= length * image
            scaled = residual / diagonal
            size_before = size
            size = (residual * scaled).sum()
            if size <= enough:
                break
            search = scaled + size / size_before * search
        return direction

    def _best_step(self, rise: ndarray) -> float:
        """Minimise the loss along the line, where it is piecewise quadratic, by Newton's method."""
        step = 1.0
        for _ in range(8):
            hinges = np.maximum(1 - self._margins - step * rise, 0)
            curvature = (rise * rise * (hinges > 0)).sum()
            if not curvature:
                break
            step += (hinges * rise).sum() / curvature
        return step


def _look_up(bins: Tensor, table: ndarray) -> ndarray:
    return look_up(bins, torch.from_numpy(table)).numpy()


def _bin_totals(bins: Tensor, values: ndarray, width: int) -> ndarray:
    return bin_totals(bins, torch.from_numpy(values), width).numpy()

"""The best weights that Hedge has played, and the lower bounds that they prove."""

from typing import NamedTuple

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from torchboost_kernels import fresh

from ...runtime.devices import sent
from .certificate import ROUNDING, uniform_share
from .point_weights import PointWeights, Weights
from .problems import Problems


class Evidence(NamedTuple):
    """All that is needed to tell what some weights prove. It is small, so a review takes it to the CPU."""

    mass: Tensor  # [B, 2]
    least: Tensor | None  # [B]: the least sum of any hypothesis, if that is known
    heaviest: Tensor | None  # [B], if there is slack

    @classmethod
    def of(cls, points: PointWeights, weights: Weights, least: Tensor | None) -> "Evidence":
        return cls(weights.mass, least, points.heaviest(weights) if points.has_slack else None)


class Witnesses:
    """Each problem's best weights so far, as integers on the device. All else is small, and kept in NumPy."""

    def __init__(self, points: PointWeights, problems: Problems) -> None:
        self.lower = np.zeros(len(problems))
        self.slack = np.array(problems.slack, float)
        self._signed = points.signed
        self._points = points.count
        self._unit = points.unit.cpu().numpy().copy()
        weights = points.points.weights
        self._values = fresh.zeros(weights.shape, weights.dtype, weights.device)
        self._total = np.ones_like(self.lower)  # what the weights are divided by, after their unit
        self._uniform = np.zeros_like(self.lower)  # the share that is spread evenly, to respect the cap

    def offer(self, rows: ndarray, values: Tensor, evidence: Evidence) -> None:
        """Keep these problems' weights where they prove more. If nothing can be proved, keep the latest."""
        mass = evidence.mass.numpy()
        shares = mass / self._unit[rows]
        total = shares[:, 0] + shares[:, 1]
        uniform = np.zeros(len(rows))
        if evidence.heaviest is not None:
            peak = evidence.heaviest / torch.from_numpy(total)
            uniform = uniform_share(peak, torch.from_numpy(self.slack[rows]), self._points).numpy()
        lower = np.zeros(len(rows))
        if evidence.least is not None:
            # A signed sum leaves out the loss of labelling every point 0, which is the mass of label 1.
            loss = evidence.least.numpy() + (mass[:, 1] if self._signed else 0)
            lower = loss / total * (1 - uniform) * (1 - ROUNDING)

        (better,) = (lower >= self.lower[rows]).nonzero()
        if not len(better):
            return
        kept = rows[better]
        self.lower[kept] = lower[better]
        self._total[kept] = total[better]
        self._uniform[kept] = uniform[better]
        if len(kept) == len(self._values):
            self._values.copy_(values)  # much quicker than a copy by index
            return
        if len(better) < len(rows):
            values = values.index_select(0, self._sent(better))
        self._values.index_copy_(0, self._sent(kept), values)

    def distributions(self) -> Tensor:
        witness = fresh.zeros(self._values.shape, torch.float64, self._values.device).copy_(self._values)
        scale = self._sent((1 - self._uniform[:, None]) / (self._unit * self._total[:, None]))
        if self._signed:  # a few rows at a time, to spare a copy
            for rows, sides in zip(witness.split(4), scale.split(4)):
                on_side_1 = rows * -sides[:, 1:]
                torch.maximum(rows.mul_(sides[:, :1]), on_side_1, out=rows).abs_()
        else:
            witness *= scale[:, :1]
        if self._uniform.any():
            witness += self._sent(self._uniform[:, None] / self._points)
        return witness

    def _sent(self, array: ndarray) -> Tensor:
        return sent(torch.from_numpy(array), self._values.device)

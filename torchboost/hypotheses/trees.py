"""Greedy decision trees as the oracle."""

import torch
from torch import Tensor
from torch.distributed import ProcessGroup

from torchboost_kernels.logistic import channels

from ..runtime.inputs import ArrayLike, require_integer
from ..trees.grower import MAX_DEPTH, Grower
from .base import Oracle, Task
from .binned import BinnedClass, ForestVoters

_FINE = 2**11  # weights times this still fit int32, and resolve costs to 1 / 2048


class Trees(BinnedClass):
    """Trees of at most `depth` levels on `X [N, D]`, binned and sharded as for `Stumps`.

    The search is greedy, so it proves no lower bound: a verdict is BOOSTABLE or UNDECIDED.

    >>> from torchboost import boost
    >>> boost(Trees([[0, 0], [0, 1], [1, 0], [1, 1]], depth=2), [0, 1, 1, 0]).boostable
    tensor(True)
    """

    def __init__(
        self,
        X: ArrayLike,
        *,
        depth: int = 4,
        bins: int = 255,
        feature_names: list[str] | None = None,
        group: ProcessGroup | None = None,
    ) -> None:
        self._depth = require_integer(depth, "depth", 1, MAX_DEPTH)
        self._bin(X, bins, feature_names, group)

    def __repr__(self) -> str:
        return f"Trees({self._points} rows x {len(self._bins)} features, depth {self._depth})"

    def _grower(self, classes: int) -> Grower:
        return Grower(
            self._bins, self._width, self._depth, 1 if classes == 2 else classes, 1.0, 1, self._shards
        )

    def _oracle(self, task: Task, working_set: bool) -> Oracle:
        return TreeOracle(self, task)

    def _scratch(self, classes: int, working_set: bool) -> tuple[int, int]:
        grower = self._grower(classes)
        return grower.scratch(len(self._bins)) + 16 * channels(grower.outputs) * self._points, 0

    def _digest(self, task: Task) -> tuple[object, ...]:
        return self._depth, *super()._digest(task)


class TreeOracle(Oracle):
    """Regresses each label's saving on the features, which for 0-1 costs is Gini's criterion."""

    def __init__(self, source: Trees, task: Task) -> None:
        self._source, self._grower, self._truth = source, source._grower(task.classes), task.labels.long()
        self.task, self.signed = task, task.classes == 2
        self._splits: list[Tensor] = []
        self._labels: list[Tensor] = []

    def respond(self, weights: Tensor, thorough: bool) -> tuple[Tensor, Tensor, None]:
        first, outputs, predictions = len(self._splits), self._grower.outputs, []
        statistics = weights.new_zeros(channels(outputs), weights.shape[1])
        for own, costs in zip(weights, self.costs):
            statistics[:outputs] = (
                own * -_FINE if self.signed else own * (costs * -_FINE).round().int()[:, self._truth]
            )
            statistics[outputs : 2 * outputs + 1] = own.abs() * _FINE
            splits, sums, places = self._grower.grow(statistics, self._source._features, self.journal)
            labels = (sums[:, 0] > 0 if self.signed else sums[:, :outputs].argmax(1)).byte()
            self._splits.append(splits)
            self._labels.append(labels)
            predictions.append(labels[places.long()])
        return torch.arange(first, len(self._splits), device=weights.device), torch.stack(predictions), None

    def voters(self, ids: Tensor) -> ForestVoters:
        return ForestVoters(
            self._source._binning, ids, torch.stack(self._splits)[ids], torch.stack(self._labels)[ids]
        )

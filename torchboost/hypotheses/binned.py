"""What stumps and trees share: a binned table, and the votes of a forest."""

from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor
from torch.distributed import ProcessGroup

from torchboost_kernels.tree import NO_SPLIT, forest_sums

from ..runtime.inputs import ArrayLike, require_integer
from ..runtime.shards import Shards
from ..trees.binning import MAX_BINS, Binning, as_features, column_names, digest
from .base import Hypotheses, Task


class BinnedClass(Hypotheses):
    """A class of hypotheses on a table that is sharded by row."""

    def _bin(self, X: ArrayLike, bins: int, names: list[str] | None, group: ProcessGroup | None) -> None:
        shards = Shards(group)
        with shards.together():
            features, bins = as_features(X), require_integer(bins, "bins", 2, MAX_BINS)
            if not len(features):
                raise ValueError("X has no rows")
            names = column_names(X) if names is None else [str(name) for name in names]
            if names is not None and len(names) != features.shape[1]:
                raise ValueError(
                    f"feature_names has {len(names)} entries, but X has {features.shape[1]} features"
                )
        shards.require_same(
            (features.shape[1], bins, features.dtype), "number of features, of bins, and dtype"
        )
        binning = Binning.fit(features, bins, shards, names=names)
        self._adopt(binning, binning.apply(features), shards)

    @classmethod
    def _from_bins(cls, binning: Binning, bins: Tensor, shards: Shards) -> Self:
        hypotheses = cls.__new__(cls)
        hypotheses._adopt(binning, bins, shards)
        return hypotheses

    def _adopt(self, binning: Binning, bins: Tensor, shards: Shards) -> None:
        self._binning, self._bins, self._width = binning, bins, binning.width
        self._points, self._device = bins.shape[1], bins.device
        self._features = torch.arange(len(bins), device=bins.device)
        self._shards = self._by_point = shards

    def _digest(self, task: Task) -> tuple[object, ...]:
        return type(self).__name__, self._binning.edges, digest(self._bins, task.labels, self._shards)


def require_forest(splits: Tensor, leaves: Tensor, features: int) -> None:
    """The kernels trust their indices, so check those that come from a file."""
    trees, count = leaves.shape[:2]
    shaped = (
        splits.dtype == torch.int32
        and splits.shape == (trees, count - 1, 3)
        and count.bit_count() == 1 < count
    )
    if not shaped or (trees and not 0 <= splits[..., 0].min() <= splits[..., 0].max() < features):
        raise ValueError("its trees are malformed")


@dataclass(frozen=True)
class ForestVoters:
    """The trees numbered `ids [U]`, ascending, with their `splits [U, nodes, 3]` and leaf `labels [U, nodes + 1]`."""

    binning: Binning
    ids: Tensor
    splits: Tensor
    labels: Tensor

    def tally(self, X: Any, ids: Tensor, counts: Tensor, classes: int) -> Tensor:
        bins = self.binning.apply(X)
        place = torch.searchsorted(self.ids, ids.to(self.ids.device))
        splits, labels = self.splits[place].to(bins.device), self.labels[place].to(bins.device)
        leaves = (labels[..., None] == torch.arange(classes, device=bins.device)) * counts.to(bins.device)[
            ..., None, None
        ]
        return forest_sums(bins, splits, leaves)

    def describe(self, index: int, labels: list[str]) -> str:
        place = int((self.ids == index).nonzero())
        splits, leaves = self.splits[place].tolist(), self.labels[place].tolist()

        def words(node: int) -> str:
            if node >= len(splits):
                return labels[leaves[node - len(splits)]]
            left, right = words(2 * node + 1), words(2 * node + 2)
            if splits[node][1] == NO_SPLIT or left == right:
                return left
            text = f"{left} if {self.binning.condition(splits[node])}, else {right}"
            return f"({text})" if node else text

        text = words(0)
        return f"always {text}" if text in labels else text

    def saved(self) -> tuple[dict[str, Any], dict[str, Tensor]]:
        fields, tensors = self.binning.saved()
        return {"voters": "forest", **fields}, {
            "tree_ids": self.ids,
            "splits": self.splits,
            "labels": self.labels,
            **tensors,
        }

    @classmethod
    def restored(cls, fields: dict[str, Any], tensors: dict[str, Tensor]) -> Self:
        binning = Binning.restored(fields, tensors)
        require_forest(tensors["splits"], tensors["labels"], len(binning.edges))
        return cls(binning, tensors["tree_ids"], tensors["splits"], tensors["labels"])

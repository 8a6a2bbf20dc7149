"""Trees as plain arrays, for the game and the classifier alike."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import torch
from torch import Tensor

from torchboost_kernels.forest.predict import NO_SPLIT, forest_sums, tree_labels
from torchboost_kernels.stumps.histogram import histogram

from .binning import Binning, Split


class Test(NamedTuple):
    """A condition that holds on the `right` side of a split, or on the left."""

    split: Split
    right: bool


@dataclass(frozen=True)
class Forest:
    """T complete trees of depth d. Nodes are numbered level by level, so i has the children 2i + 1 and 2i + 2.

    Attributes:
        splits: int32 `[T, 2**d - 1, 3]`, each row the fields of a `Split`.
        leaves: `[T, 2**d, K]`. A voter's leaf holds one uint8 label, and a classifier's leaf holds scores.
        weights: float64 `[T, 2**(d + 1) - 1]`, the weight of the training rows that reach each node. It is
            NaN if it is not known.
    """

    splits: Tensor
    leaves: Tensor
    weights: Tensor

    @classmethod
    def from_leaves(cls, splits: Tensor, leaves: Tensor, leaf_weights: Tensor) -> Self:
        levels = [leaf_weights.double()]
        while levels[0].shape[1] > 1:
            levels.insert(0, levels[0][:, 0::2] + levels[0][:, 1::2])
        return cls(splits, leaves, torch.cat(levels, 1))

    @classmethod
    def of_paths(cls, paths: Sequence[Sequence[Test]], values: Tensor, depth: int) -> Self:
        """Build trees that give their `values [T, K]` where all their tests hold, and else 0. No node has weight."""
        nodes = 2**depth - 1
        splits = torch.zeros(len(paths), nodes, 3, dtype=torch.int32)
        splits[..., 1] = NO_SPLIT
        leaves = values.new_zeros(len(paths), nodes + 1, values.shape[1])
        for tree, tests in enumerate(paths):
            node = 0
            for test in tests:
                splits[tree, node] = torch.tensor(test.split)
                node = 2 * node + 1 + test.right
            while node < nodes:
                node = 2 * node + 1
            leaves[tree, node - nodes] = values[tree]
        return cls.from_leaves(splits, leaves, torch.zeros(leaves.shape[:2]))

    @classmethod
    def joined(cls, forests: Sequence["Forest"]) -> Self:
        """Join forests of one depth."""
        return cls(
            *(torch.cat(parts) for parts in zip(*((own.splits, own.leaves, own.weights) for own in forests)))
        )

    def __len__(self) -> int:
        return len(self.splits)

    def __getitem__(self, trees: Tensor | slice) -> "Forest":
        return Forest(self.splits[trees], self.leaves[trees], self.weights[trees])

    def to(self, device: torch.device | str) -> "Forest":
        return Forest(self.splits.to(device), self.leaves.to(device), self.weights.to(device))

    @property
    def depth(self) -> int:
        return self.leaves.shape[1].bit_length() - 1

    @property
    def features(self) -> Tensor:
        """The feature `[T, 2**d - 1]` that each node tests, which means nothing where it is not `is_split`."""
        return self.splits[..., 0]

    @property
    def is_split(self) -> Tensor:
        return self.splits[..., 1] != NO_SPLIT

    def sums(self, bins: Tensor) -> Tensor:
        """Return the float64 `[n, K]` sum over the trees of the leaves that the rows `bins [D, n]` reach."""
        if not len(self):
            return bins.new_zeros((bins.shape[1], self.leaves.shape[2]), dtype=torch.float64)
        splits = self.splits.to(bins.device)
        leaves = self.leaves.to(bins.device, torch.float64)
        return forest_sums(bins, splits[None], leaves[None])[0]

    def labels(self, bins: Tensor) -> Tensor:
        """Return the uint8 `[T, n]` label that each voter gives to the rows `bins [D, n]`."""
        labels = self.leaves[..., 0].to(bins.device, torch.uint8).contiguous()
        return tree_labels(bins, self.splits.to(bins.device).contiguous(), labels)

    def rows_in_leaves(self, bins: Tensor) -> Tensor:
        """Return how many `[T, 2**d]` of the rows `bins [D, n]` reach each leaf. The depth is at most 8."""
        trees, leaves, _ = self.leaves.shape
        numbers = torch.arange(leaves, device=bins.device).byte().repeat(trees, 1)[..., None]
        numbered = Forest(self.splits, numbers, self.weights)
        step = max(1, 2**24 // max(1, bins.shape[1]))
        ones = bins.new_ones((1, bins.shape[1]), dtype=torch.int32)
        counts = [bins.new_zeros((0, leaves), dtype=torch.int64)]
        for start in range(0, trees, step):
            indices = numbered[start : start + step].labels(bins)
            counts.append(histogram(indices, ones, None, (1, leaves))[0, ..., 0])
        return torch.cat(counts)

    def path(self, tree: int, leaf: int) -> list[Test]:
        """Return the tests that lead to a leaf, from the root down."""
        splits = [Split(*row) for row in self.splits[tree].tolist()]
        tests: list[Test] = []
        node = len(splits) + leaf
        while node:
            node, side = divmod(node - 1, 2)
            if splits[node].threshold != NO_SPLIT:
                tests.insert(0, Test(splits[node], bool(side)))
        return tests

    def in_words(self, tree: int, binning: Binning, names: Sequence[str]) -> str:
        """Return one voter as nested conditions. `names` has a word for each label."""
        splits = [Split(*row) for row in self.splits[tree].tolist()]
        labels = self.leaves[tree, :, 0].tolist()

        def words(node: int) -> str:
            if node >= len(splits):
                return names[labels[node - len(splits)]]
            left = words(2 * node + 1)
            right = words(2 * node + 2)
            if splits[node].threshold == NO_SPLIT or left == right:
                return left
            text = f"{left} if {binning.condition(splits[node])}, else {right}"
            return f"({text})" if node else text

        text = words(0)
        return f"always {text}" if text in names else text

    def saved(self) -> dict[str, Tensor]:
        return {"splits": self.splits, "leaves": self.leaves, "node_weights": self.weights}

    @classmethod
    def restored(cls, tensors: dict[str, Tensor], features: int) -> Self:
        """Read a forest from a file, and check its indices, since the kernels trust them."""
        splits = tensors["splits"]
        leaves = tensors["leaves"]
        trees, leaf_count, _ = leaves.shape
        complete = (
            leaf_count > 1 and leaf_count.bit_count() == 1 and splits.shape == (trees, leaf_count - 1, 3)
        )
        if not complete or splits.dtype != torch.int32:
            raise ValueError("its trees are malformed")
        if ((splits[..., 0] < 0) | (splits[..., 0] >= features)).any():
            raise ValueError("its trees test features that it does not have")
        return cls(splits, leaves, tensors["node_weights"])


class TreeStore:
    """A forest that grows. Its arrays double when they are full, so adding trees seldom copies."""

    def __init__(self) -> None:
        self._arrays: list[Tensor] = []
        self._count = 0

    def __len__(self) -> int:
        return self._count

    def to(self, device: torch.device | str) -> "TreeStore":
        store = TreeStore()
        if self._count:
            store.add(self[:].to(device))
        return store

    def add(self, trees: Forest) -> Tensor:
        """Keep these trees, and return the numbers that they get."""
        parts = [trees.splits, trees.leaves, trees.weights]
        first = self._count
        self._count += len(trees)
        self._arrays = self._arrays or [part[:0] for part in parts]
        if self._count > len(self._arrays[0]):
            spare = [array.new_empty((self._count, *array.shape[1:])) for array in self._arrays]
            self._arrays = [torch.cat(pair) for pair in zip(self._arrays, spare)]
        for array, part in zip(self._arrays, parts):
            array[first : self._count] = part
        return torch.arange(first, self._count, device=trees.splits.device)

    def __getitem__(self, trees: Tensor | slice) -> Forest:
        return Forest(*self._arrays)[: self._count][trees]

"""Forests as the attributes of ONNX's TreeEnsemble, which has only real splits, and one score in each tree."""

from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray

from ...forest.additive import Additive
from ...forest.binning import Binning
from ...forest.trees import Forest

_AT_MOST = 0  # the mode of a node whose true side has the values up to its threshold


class _Pruned(NamedTuple):
    """Splits and leaves are each numbered from 0. In `roots` and `children`, the leaf i is written -1 - i."""

    roots: ndarray
    splits: ndarray  # [splits, 3]
    children: ndarray  # [splits, 2]
    leaves: ndarray  # [leaves, K]


def tree_attributes(additive: Additive, binning: Binning) -> tuple[ndarray, dict[str, Any]]:
    """Return the scores `[K]` to start from, and the attributes, of which there are none if no tree has a split."""
    base = additive.start.numpy().astype(float)
    copies = []
    for forest in map(_pruned, additive.forests):
        base = base + forest.leaves[-1 - forest.roots[forest.roots < 0]].sum(0)
        copies += [(forest, output) for output in range(len(base)) if len(forest.splits)]
    if not copies:
        return base, {}

    roots = []
    children = []
    splits_before = 0
    leaves_before = 0
    for forest, _ in copies:
        roots.append(forest.roots[forest.roots >= 0] + splits_before)
        children.append(forest.children + np.where(forest.children < 0, -leaves_before, splits_before))
        splits_before += len(forest.splits)
        leaves_before += len(forest.leaves)
    feature, threshold, missing_right = np.concatenate([forest.splits for forest, _ in copies]).T
    left, right = np.concatenate(children).T
    targets = np.concatenate([np.full(len(forest.leaves), output) for forest, output in copies])
    weights = np.concatenate([forest.leaves[:, output] for forest, output in copies])

    # onnxruntime 1.21 to 1.23 take a node for a leaf if its children have one number, although one child is a
    # split (their issue 24679). There are more leaves than splits, so a copy at the end has a number of its own.
    clashes = left == -1 - right
    for side in left, right:
        clashing = np.flatnonzero(clashes & (side < 0))
        originals = -1 - side[clashing]
        side[clashing] = -1 - len(weights) - np.arange(len(clashing))
        targets = np.append(targets, targets[originals])
        weights = np.append(weights, weights[originals])

    # With the threshold 0 only blanks go left. No value is at most NaN.
    edges = np.where(threshold > 0, binning.edges.numpy()[feature, threshold - 1], np.nan)
    return base, {
        "n_targets": len(base),
        "tree_roots": np.concatenate(roots).tolist(),
        "nodes_modes": np.full(len(feature), _AT_MOST, np.uint8),
        "nodes_featureids": feature.tolist(),
        "nodes_splits": edges,
        "nodes_missing_value_tracks_true": (1 - missing_right).tolist(),
        "nodes_trueleafs": (left < 0).astype(int).tolist(),
        "nodes_truenodeids": np.maximum(left, -1 - left).tolist(),
        "nodes_falseleafs": (right < 0).astype(int).tolist(),
        "nodes_falsenodeids": np.maximum(right, -1 - right).tolist(),
        "leaf_targetids": targets.tolist(),
        "leaf_weights": weights,
    }


def _pruned(forest: Forest) -> _Pruned:
    """Convert the trees without the nodes that do not split, and the right sides of those, which no row reaches."""
    is_split = forest.is_split.numpy()
    trees, inner = is_split.shape
    reached = np.ones((trees, 2 * inner + 1), bool)
    for node in range(inner):
        reached[:, 2 * node + 1] = reached[:, node]
        reached[:, 2 * node + 2] = reached[:, node] & is_split[:, node]
    kept_splits = reached[:, :inner] & is_split
    kept_leaves = reached[:, inner:]
    split_numbers = kept_splits.cumsum().reshape(kept_splits.shape) - 1
    numbers = np.hstack([split_numbers, -kept_leaves.cumsum().reshape(kept_leaves.shape)])
    for node in reversed(range(inner)):  # a node that does not split stands for its left child
        numbers[:, node] = np.where(is_split[:, node], numbers[:, node], numbers[:, 2 * node + 1])
    return _Pruned(
        roots=numbers[:, 0],
        splits=forest.splits.numpy()[kept_splits],
        children=numbers[:, 1:].reshape(trees, inner, 2)[kept_splits],
        leaves=forest.leaves.double().numpy()[kept_leaves],
    )

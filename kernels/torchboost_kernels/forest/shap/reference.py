"""Exact SHAP values of complete trees.

A feature that is left out of a coalition sends a point down both sides of a split, in the shares that the
training weight took. This is the game of TreeSHAP (Lundberg, Erion and Lee, arXiv:1802.03888).

On the path to a leaf, let z be the product of a feature's shares, and let o be 1 if the point passes all of that
feature's tests. The feature's value is the leaf's, times o - z, times the integral over t from 0 to 1 of the
product of z + t(o - z) over the path's other features. That is a polynomial, so quadrature is exact.
"""

import numpy as np
import torch
from torch import Tensor

from ..predict.reference import goes_right

MIN_SHARE = 1e-20  # stands for that of a side which no training row took


def quadrature(depth: int) -> tuple[np.ndarray, np.ndarray]:
    """Gauss and Legendre's points in (0, 1) and their weights, for polynomials of a degree below `depth`."""
    points, weights = np.polynomial.legendre.leggauss((depth + 1) // 2)
    return (points + 1) / 2, weights / 2


def shapley_values(bins: Tensor, splits: Tensor, leaves: Tensor, weights: Tensor) -> Tensor:
    """Return the float64 values `[N, K, D]` of the points `bins [D, N]`, summed over the trees.

    `splits [T, 2**d - 1, 3]` are as in `forest.predict.reference`, `leaves` is float64 `[T, 2**d, K]`, and `weights` is
    float64 `[T, 2**(d + 1) - 1]`, the training weight at each node.
    """
    trees, count, outputs = leaves.shape
    t, t_weights = (leaves.new_tensor(part) for part in quadrature(count.bit_length() - 1))
    values = leaves.new_zeros(bins.shape[1], outputs, len(bins))
    for tree in range(trees):
        for leaf in range(count):
            passes: dict[int, Tensor] = {}
            shares: dict[int, Tensor] = {}
            node = count - 1 + leaf
            while node:
                parent, side = divmod(node - 1, 2)
                feature = int(splits[tree, parent, 0])
                share = (weights[tree, node] / weights[tree, parent]).nan_to_num(1.0 - side)
                own = (goes_right(bins[feature], splits[tree, parent]) == side).double()
                passes[feature] = passes.get(feature, 1) * own
                shares[feature] = shares.get(feature, 1) * share.clamp(min=MIN_SHARE)
                node = parent
            factors = {f: shares[f] + t * (passes[f] - shares[f])[:, None] for f in passes}
            product = torch.stack(list(factors.values())).prod(0)
            for feature, factor in factors.items():
                integral = (product / factor * t_weights).sum(1)
                values[..., feature] += ((passes[feature] - shares[feature]) * integral)[:, None] * leaves[
                    tree, leaf
                ]
    return values

"""A vote of stumps as an additive model (a GAM): one step function for each feature. All is on the CPU."""

from typing import NamedTuple

import torch
from torch import Tensor

from torchboost_kernels.forest.predict.reference import goes_right

from ...forest.binning import MAX_BINS, Binning
from ...forest.trees import Forest


class Shape(NamedTuple):
    """What one feature adds to each label's score. A value x gets the row `torch.bucketize(x, edges)` of `scores`."""

    edges: Tensor  # [b - 1], ascending. A value on an edge belongs to the step below it
    scores: Tensor  # [b, k]
    blank: Tensor  # [k]: what a missing value gets


def shape_of(stumps: Forest, weights: Tensor, classes: int, binning: Binning, feature: int) -> Shape:
    """Return the sum of the votes of `stumps`, which all test the feature."""
    thresholds = _thresholds(stumps, binning, feature)
    bins = torch.cat([torch.tensor([0, 1]), thresholds + 1])  # the blanks' bin, and the first of each step
    on_right = goes_right(bins[:, None], stumps.splits[:, 0]).double()
    votes = (stumps.leaves == torch.arange(classes)) * weights[:, None, None]  # [stumps, side, k]
    scores = (1 - on_right) @ votes[:, 0] + on_right @ votes[:, 1]
    return Shape(binning.edges[feature, thresholds - 1], scores[1:], scores[0])


def step_shares(stumps: Forest, binning: Binning, feature: int) -> Tensor:
    """Return the share `[b + 1]` of the training rows in each step of the feature's shape, and then among its blanks.

    A vote keeps no count of blanks. It is taken as the least that the stumps' counts imply. That is exact if there
    are none or one stump parts them from the values, and makes no difference if all send them to one side.
    """
    _, threshold, missing_right = stumps.splits[:, 0].long().unbind(1)
    missing_left = missing_right == 0
    on_left = stumps.weights[:, 1] / stumps.weights[:, 0]
    implies = missing_left[:, None] & ~missing_left & (threshold[:, None] <= threshold)
    at_least = [on_left.new_zeros(1), on_left[threshold == 0], (on_left[:, None] - on_left)[implies]]
    blanks = torch.cat(at_least).max()[None]

    below = on_left.new_zeros(MAX_BINS + 1)
    below[threshold] = on_left - blanks * missing_left
    reached = torch.cat([below.new_zeros(1), below[_thresholds(stumps, binning, feature)], 1 - blanks])
    return torch.cat([reached.cummax(0).values.diff(), blanks])


def _thresholds(stumps: Forest, binning: Binning, feature: int) -> Tensor:
    """Return the ascending thresholds that part values from values. The others part only the blanks."""
    thresholds = stumps.splits[:, 0, 1].unique().long()
    return thresholds[(thresholds > 0) & (thresholds <= (binning.edges[feature] < torch.inf).sum())]

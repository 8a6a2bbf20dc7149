"""Monotone constraints: the directions that users give, and leaf values that obey them."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from torchboost_kernels.forest.logistic import newton_steps
from torchboost_kernels.forest.predict import NO_SPLIT

from .binning import Binning


def monotone_directions(constraints: Any, binning: Binning, name: str) -> Tensor:
    """Return each feature's direction, as int8 `[D]`, from the argument `name`: a mapping, a sequence or None."""
    features = len(binning.edges)
    directions = np.zeros(features, object)
    if hasattr(constraints, "items"):  # a mapping, or a pandas Series
        given = set()
        for column, direction in constraints.items():
            feature = binning.index_of(column, name)
            if feature in given:
                raise ValueError(
                    f"{name} gives {binning.name(feature)} two directions, by its name and by its position"
                )
            given.add(feature)
            directions[feature] = direction
    elif constraints is not None:
        directions = np.asarray(constraints, object)
    if directions.shape != (features,):
        raise ValueError(
            f"{name} has shape {directions.shape}; expected ({features},), a sign for each column, or a mapping "
            "from columns to signs"
        )
    for feature, direction in enumerate(directions):
        if direction not in (-1, 0, 1):
            raise ValueError(f"{name} is {direction!r} for {binning.name(feature)}; it must be 1, -1 or 0")
        if direction and feature in binning.categories:
            raise ValueError(f"{binning.name(feature)} cannot be monotone, since categories have no order")
    return torch.from_numpy(directions.astype(np.int8))


def monotone_leaves(splits: Tensor, leaf_sums: Tensor, signs: Tensor, penalty: float, rate: float) -> Tensor:
    """Return the values `[B, leaves, 1]` of trees of one output. `signs [D]` are 1, -1, or 0 for a free feature.

    A split on a constrained feature sets a bound midway between its children's values. No leaf on its low side
    may then be above that bound, and none on its high side below it.
    """
    levels = [leaf_sums]
    while levels[0].shape[1] > 2:
        levels.insert(0, levels[0][:, 0::2] + levels[0][:, 1::2])
    highest = torch.full_like(splits[:, :1, :1], torch.inf, dtype=torch.float32)
    lowest = -highest
    for level, sums in enumerate(levels):
        own = splits[:, 2**level - 1 : 2 ** (level + 1) - 1]
        children = newton_steps(sums, 1, penalty, rate).view(len(splits), -1, 2).clamp(lowest, highest)
        middle = (children[..., :1] + children[..., 1:]) / 2
        # The threshold 0 only parts the blanks from the values.
        orders_values = (own[..., 1] != NO_SPLIT) & (own[..., 1] != 0)
        sign = signs[own[..., 0].long()] * orders_values
        is_high_side = torch.stack([sign < 0, sign > 0], 2)
        lowest = torch.where(is_high_side, middle, lowest).view(len(splits), -1, 1)
        highest = torch.where(is_high_side.flip(2), middle, highest).view(len(splits), -1, 1)
    return children.view(len(splits), -1, 1).clamp(lowest, highest)

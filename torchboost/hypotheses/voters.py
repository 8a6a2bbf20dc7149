"""The voters of a finished vote: reading them from a model file, and listing them in words."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ..runtime.inputs import Coding, require_integer
from .forest_voters import ForestVoters, RuleVoters
from .pool.listed import PoolVoters
from .seam import Voters


def restored_voters(fields: dict[str, Any], tensors: dict[str, Tensor]) -> Voters:
    if fields["voters"] == "pool":
        return PoolVoters.restored(fields)
    if fields["voters"] == "rules":
        return RuleVoters.restored(fields, tensors)
    return ForestVoters.restored(fields, tensors)


def label_names(labels: Sequence[object] | None, coding: Coding, classes: int) -> list[str]:
    if labels is None:
        labels = coding.decode(torch.arange(classes)).tolist()
    if len(labels) != classes:
        raise ValueError(f"labels has {len(labels)} names, but the vote has {classes} classes")
    return [str(label) for label in labels]


def listed(
    voters: Voters, ids: Tensor, weights: Tensor, names: list[str], top: int | None, style: str
) -> list[str]:
    """A line for each of the `top` voters, and one for the rest. `style` formats a weight."""
    voting = [(index, weight) for index, weight in zip(ids.tolist(), weights.tolist()) if weight]
    shown = voting if top is None else voting[: require_integer(top, "top", 0)]
    lines = [f"{weight:{style}}  {voters.describe(index, names)}" for index, weight in shown]
    if rest := voting[len(shown) :]:
        lines.append(f"{sum(weight for _, weight in rest):{style}}  {len(rest)} more")
    return lines

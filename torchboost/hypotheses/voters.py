"""Reads the voters of a finished vote from a model file."""

from typing import Any

from torch import Tensor

from .forest_voters import ForestVoters, RuleVoters
from .oracle_voters import Voters
from .pool.base import PoolVoters


def restored_voters(fields: dict[str, Any], tensors: dict[str, Tensor]) -> Voters:
    if fields["voters"] == "pool":
        return PoolVoters.restored(fields)
    if fields["voters"] == "rules":
        return RuleVoters.restored(fields, tensors)
    return ForestVoters.restored(fields, tensors)

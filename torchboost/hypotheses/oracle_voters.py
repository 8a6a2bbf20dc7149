"""What a finished vote asks of its voters, and the voters of a class that has only `predict` and `describe`."""

from dataclasses import dataclass
from typing import Any, Protocol

import torch
from torch import Tensor

from ..runtime.files import Saved
from ..runtime.inputs import ArrayLike, as_codes, as_tensor
from ..runtime.pickling import NotSaveable
from . import dice


class Predictor(Protocol):
    """The part of an `Oracle` that a finished vote needs."""

    points: int

    def predict(self, ids: Tensor, X: Any = None) -> ArrayLike: ...

    def describe(self, id: int) -> str: ...


class Voters(Protocol):
    """The hypotheses of a finished vote, cut loose from the training data."""

    def tally(self, X: Any, ids: Tensor, counts: Tensor, classes: int) -> Tensor:
        """Return the float64 votes `[B, n, k]` for each label when `ids[b, t]` has `counts[b, t]` votes."""

    def describe(self, index: int, labels: list[str]) -> str:
        """Return one hypothesis in words."""

    def saved(self) -> Saved:
        """Return the fields and tensors for a model file."""


@dataclass(frozen=True)
class OracleVoters:
    """Voters that only their own oracle can apply."""

    oracle: Predictor

    def tally(self, X: Any, ids: Tensor, counts: Tensor, classes: int) -> Tensor:
        used, index = ids.unique(return_inverse=True)
        labels = checked_labels(self.oracle, used, X, classes)
        shares = counts.new_zeros(len(ids), len(used)).scatter_add_(1, index, counts).to(labels.device)
        return torch.stack([dice.tally(labels, own, classes).T for own in shares])

    def describe(self, index: int, labels: list[str]) -> str:
        return self.oracle.describe(index)

    def saved(self) -> Saved:
        raise NotSaveable(
            f"this vote's hypotheses belong to {type(self.oracle).__name__}, so it cannot be saved: a model file "
            "holds only data, never code. Keep its .hypotheses and .weights yourself"
        )


def checked_labels(oracle: Predictor, ids: Tensor, X: Any, classes: int) -> Tensor:
    source = f"the result of {type(oracle).__name__}.predict"
    labels = as_tensor(oracle.predict(ids.clone(), X), source)
    if labels.ndim != 2 or len(labels) != len(ids) or (X is None and labels.shape[1] != oracle.points):
        columns = oracle.points if X is None else "n"
        raise ValueError(f"{source} has shape {list(labels.shape)}; expected [{len(ids)}, {columns}]")
    if not labels.numel():
        return labels.byte()
    codes = as_codes(labels, source)
    if codes.greatest >= classes:
        raise ValueError(f"{source} holds the label {codes.greatest}, but there are {classes} classes")
    return codes.labels.clone()

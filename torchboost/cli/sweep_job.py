"""What the two halves of a sweep share."""

import argparse
import functools
from dataclasses import dataclass
from typing import Any

import torch
from numpy import ndarray
from torch import Tensor

from .costs import Costs, oriented
from .report import cost_in_words
from .tables import Labelled
from .hypothesis_class import Voters


@dataclass(frozen=True)
class Sweep:
    table: Labelled
    voters: Voters
    stated: Costs
    test: ndarray  # the mask of this rank's held-out rows
    device: torch.device
    options: argparse.Namespace
    has_default_costs: bool

    @functools.cached_property
    def test_rows(self) -> int:
        return sum(self.table.shards.share(int(self.test.sum())))

    @functools.cached_property
    def training_rows(self) -> int:
        return sum(self.table.shards.share(int((~self.test).sum())))

    @functools.cached_property
    def costs(self) -> Tensor:
        """Those `[B, k, k]` of the game."""
        return self.stated.for_the_game()

    @property
    def binary(self) -> bool:
        return len(self.table.classes) == 2

    @property
    def middle(self) -> int:
        """The setting at which the saved vote decides."""
        if self.has_default_costs:
            return int((self.costs == self.costs.mT).flatten(1).all(1).nonzero())
        return len(self.costs) // 2

    @property
    def checkpoint(self) -> str | None:
        return getattr(self.options, "checkpoint", None)  # the demo has none

    def two_errors(self, matrix: Any) -> tuple[Any, Any]:
        """The entries of a matrix of costs or of counts that are for false positives and false negatives."""
        (_, false_negatives), (false_positives, _) = oriented(matrix, self.table.positive).tolist()
        return false_positives, false_negatives

    def setting(self, number: int) -> str:
        if not self.binary:
            return f"matrix {number + 1}"
        fp, fn = self.two_errors(self.costs[number])
        return f"{cost_in_words(fp)}:{cost_in_words(fn)}"

    def cost_facts(self, number: int) -> dict[str, Any]:
        facts = {"costs": self.costs[number]}
        if self.binary:
            facts["fp_cost"], facts["fn_cost"] = self.two_errors(self.costs[number])
        return facts

    def held_out_facts(self, number: int, confusion: Any) -> dict[str, Any]:
        """What decisions with these counts `[predicted, true]` come to at one setting."""
        counts = torch.as_tensor(confusion)
        paid = counts * self.stated.matrices[number, : len(counts)]
        facts = {
            "cost": float(paid.sum()) / self.test_rows if self.test_rows else None,
            "errors": int(counts[: counts.shape[1]].sum() - counts.trace()),
            "confusion": counts,
        }
        if self.binary:
            facts["false_positives"], facts["false_negatives"] = self.two_errors(counts)
        return facts

"""Votes as whole numbers, so that they add exactly and a tie is a tie."""

from typing import NamedTuple

import torch
from torch import Tensor

WHOLE_VOTE = 2.0**48  # a mixture is rounded to this many votes


class Ballots(NamedTuple):
    """In member b of a batch, hypothesis `ids[b, t]` has `counts[b, t]` votes, a whole number in float64.

    The hypotheses are distinct and the heaviest come first. Padding repeats the first, with no votes.
    """

    ids: Tensor
    counts: Tensor

    @classmethod
    def merged(cls, ids: Tensor, counts: Tensor) -> "Ballots":
        """From ids in any order, which may repeat or have no votes."""
        ids, order = ids.sort(dim=1)
        group = torch.nn.functional.pad((ids.diff(dim=1) != 0).cumsum(1), (1, 0))
        distinct = torch.zeros_like(ids).scatter_(1, group, ids)
        totals = torch.zeros_like(counts).scatter_add_(1, group, counts.gather(1, order))
        totals, order = totals.sort(dim=1, descending=True, stable=True)
        width = int((totals > 0).sum(1).max())
        totals = totals[:, :width].contiguous()
        distinct = distinct.gather(1, order[:, :width])
        return cls(torch.where(totals > 0, distinct, distinct[:, :1]), totals)

    @classmethod
    def of_mixture(cls, ids: Tensor, shares: Tensor) -> "Ballots":
        """A batch of one, from hypotheses `ids [T]` and their non-negative `shares [T]`, which add up to 1."""
        return cls.merged(ids[None], (shares * WHOLE_VOTE).round()[None])

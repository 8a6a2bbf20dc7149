"""The product of weights with a block of a matrix's entries: some of its rows, on some of its points."""

from typing import NamedTuple

import torch
from torch import Tensor

from .entries import Entries
from .indexing import Axis

_FEW_ROWS = 1 / 32  # a product reads up to this share of the rows one by one, and otherwise scans them all


class Block(NamedTuple):
    entries: Entries
    members: Tensor
    rows: Axis
    points: Axis

    @property
    def has_few_rows(self) -> bool:
        return 0 < self.rows.size <= _FEW_ROWS * self.entries.hypotheses

    def narrowed(self, used: Tensor, *, over_points: bool) -> "Block":
        """Return the block with only the `used` entries of the axis that is summed."""
        if over_points:
            return self._replace(points=self.points.narrowed(used, self.entries.device))
        return self._replace(rows=self.rows.narrowed(used, self.entries.device))

    def bytes_for(self, problems: int) -> int:
        rows = self.rows.size if self.has_few_rows else self.entries.hypotheses
        return 24 * problems * (rows + 2 * self.entries.points)

    def times(self, q: Tensor) -> Tensor:
        """Return the rows' totals `[..., m, h]` under the weights `q [..., m, n]`."""
        entries = self.entries
        rows = self.rows.unless_whole(entries.device)
        on_all_points = spread(q, self.points.unless_whole(entries.device), entries.points)
        if rows is None or self.has_few_rows:
            return entries.times(self.members, on_all_points, rows)
        return entries.times(self.members, on_all_points, None)[..., rows]

    def mixed(self, p: Tensor) -> Tensor:
        """Return the sums `[..., m, n]` of the rows under the weights `p [..., m, h]`."""
        entries = self.entries
        rows = self.rows.unless_whole(entries.device)
        if self.has_few_rows:
            sums = entries.mixed(self.members, p, rows)
        else:
            sums = entries.mixed(self.members, spread(p, rows, entries.hypotheses), None)
        points = self.points.unless_whole(entries.device)
        return sums if points is None else sums[..., points]


def spread(weights: Tensor, index: Tensor | None, size: int) -> Tensor:
    """Return weights on a whole axis, from those on its entries `index`."""
    if index is None:
        return weights
    return weights.new_zeros(*weights.shape[:-1], size).index_add(-1, index, weights)


def compact(sparse: Tensor, used: Tensor) -> Tensor:
    """Return a sparse tensor as a dense one, on just the entries of its last axis that are `used`."""
    sparse = sparse.coalesce()
    *leading, last = sparse.indices()
    values = sparse.values()
    index = *leading, torch.searchsorted(used, last.contiguous())
    return values.new_zeros(*sparse.shape[:-1], len(used)).index_put(index, values)

"""Additive functions of binned features.

`bins` is uint8 `[D, N]`, and a table is float64 `[D, width]`: a value for each bin of each feature.
"""

from torch import Tensor


def look_up(bins: Tensor, table: Tensor) -> Tensor:
    """Return each point's sum `[N]` of its bins' values, added in the order of the features."""
    sums = table.new_zeros(bins.shape[1])
    for column, values in zip(bins, table):
        sums += values[column.long()]
    return sums


def bin_totals(bins: Tensor, values: Tensor, width: int) -> Tensor:
    """Return the table of the sums of float64 `values [N]` in each bin, added in the order of the points."""
    table = values.new_zeros(len(bins), width)
    for column, totals in zip(bins, table):
        totals.index_add_(0, column.long(), values)
    return table

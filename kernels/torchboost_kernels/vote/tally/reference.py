"""The tally of a weighted vote.

`labels` is uint8 `[m, N]`: the label, below k, that each of m voters gives to each point.
"""

from torch import Tensor

_ENTRIES = 2**22  # converted to 64 bits at a time


def tally(labels: Tensor, weights: Tensor, classes: int) -> Tensor:
    """Return the float64 `[k, N]` total of the float64 `weights [m]` of the voters that give each label.

    The weights are multiples of one power of two, and their magnitudes add up to under 2**53 of it. Every
    sum is then exact, in any order.
    """
    totals = weights.new_zeros(classes, labels.shape[1])
    step = max(1, _ENTRIES // max(1, labels.shape[1]))
    for rows, shares in zip(labels.split(step), weights.split(step)):
        for label in range(classes):
            totals[label] += shares @ (rows == label).double()
    return totals

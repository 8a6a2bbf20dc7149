"""The search of stumps in a histogram.

Stumps are numbered: the k constants, then for each cut every pair of different (left, right) labels.

`cuts` is int32 `[n, 3]`, with rows as in `forest.predict.reference`, sorted by feature, and n is at least 1.
`histogram` is `[G, F, width, B]`. With two labels G is 1 and the weights are signed, so a sum leaves out
the constant cost of labelling every point 0. Otherwise the groups are the classes, and `costs [B, k, k]`
prices them.
"""

import torch
from torch import Tensor

from ...forest.predict.reference import goes_right

_CELLS = 2**19  # of the histogram that are searched at a time, which takes many times their memory


def decode(index: Tensor, classes: int) -> tuple[Tensor, Tensor, Tensor]:
    """Return the cut, left label and right label of each stump."""
    constant = index < classes
    rank = (index - classes).clamp(min=0)
    left = rank // (classes - 1) % classes
    other = rank % (classes - 1)
    right = other + (other >= left)
    cut = rank // (classes * (classes - 1))
    return cut, torch.where(constant, index, left), torch.where(constant, index, right)


def encode(cut: Tensor, left: Tensor, right: Tensor, classes: int) -> Tensor:
    """Return the number of the stump that gives these different labels to the two sides of each cut."""
    return classes + (cut * classes + left) * (classes - 1) + right - (right > left).long()


def stump_labels(bins: Tensor, cuts: Tensor, index: Tensor, classes: int) -> Tensor:
    """Return the uint8 `[B, N]` labels that the stumps `index [B]` give."""
    cut, left, right = decode(index, classes)
    split = cuts[cut]
    side = goes_right(bins[split[:, 0]], split[:, None])
    return torch.where(side, right[:, None].byte(), left[:, None].byte())


def stump_sums(histogram: Tensor, cuts: Tensor, costs: Tensor) -> Tensor:
    """Return the float64 `[B, H]` weighted loss of every stump."""
    constants, left, right = _side_costs(histogram, cuts, costs)
    classes = costs.shape[1]
    _, left_label, right_label = decode(torch.arange(classes, classes**2, device=cuts.device), classes)
    return torch.cat([constants, (left[..., left_label] + right[..., right_label]).flatten(1)], 1)


def best_stump(histogram: Tensor, cuts: Tensor, costs: Tensor) -> tuple[Tensor, Tensor]:
    """Return the least of `stump_sums` for each problem, and the first stump that attains it."""
    step = max(1, _CELLS // histogram[..., 0].numel())
    parts = [
        _best(some, cuts, own_costs) for some, own_costs in zip(histogram.split(step, 3), costs.split(step))
    ]
    least, index = zip(*parts)
    return torch.cat(least), torch.cat(index)


def _best(histogram: Tensor, cuts: Tensor, costs: Tensor) -> tuple[Tensor, Tensor]:
    constants, left, right = _side_costs(histogram, cuts, costs)
    classes = costs.shape[1]
    left, left_label = left.min(2)
    right, right_label = right.min(2)
    cut = torch.arange(len(cuts), device=cuts.device)
    index = encode(cut, left_label, right_label, classes)
    sums = torch.cat([constants, torch.where(left_label == right_label, torch.inf, left + right)], 1)
    labels = torch.arange(classes, device=cuts.device).expand(len(costs), -1)
    least, position = sums.min(1)
    return least, torch.cat([labels, index], 1).gather(1, position[:, None])[:, 0]


def _side_costs(histogram: Tensor, cuts: Tensor, costs: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return what each label costs on all points `[B, k]`, and on the left and the right of each cut `[B, n, k]`."""
    feature, threshold, missing_right = cuts.long().unbind(1)
    left = histogram.cumsum(2)[:, feature, threshold] - missing_right[:, None] * histogram[:, feature, 0]
    total = histogram[:, :1].sum(2)

    def label_costs(mass: Tensor) -> Tensor:
        mass = mass.permute(0, 2, 1)[..., None].double()
        if len(mass) == 1:
            return torch.cat([torch.zeros_like(mass[0]), mass[0]], -1)
        cost = mass[0] * costs[:, None, :, 0]
        for label in range(1, len(mass)):  # a fixed order, unlike a matrix product
            cost += mass[label] * costs[:, None, :, label]
        return cost

    return label_costs(total)[:, 0], label_costs(left), label_costs(total - left)

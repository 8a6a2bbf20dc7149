import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from ..threads import inline, jit, spread


@jit
def _best_of_two(histogram: ndarray, cuts: ndarray, _: ndarray, least: ndarray, index: ndarray, start: int, stop: int) -> None:
    """Two labels: integer sums throughout, with the problems in the vector lanes."""
    width, problems = histogram.shape[2], stop - start
    total, below = np.zeros(problems, np.int64), np.zeros(problems, np.int64)
    for cell in range(width):
        for i in range(problems):
            total[i] += histogram[0, 0, cell, start + i]
    best, found = np.zeros(problems, np.int64), np.zeros(problems, np.int64)
    for i in range(problems):
        best[i], found[i] = min(total[i], 0), total[i] < 0
    feature, summed = -1, 0
    for cut in range(len(cuts)):
        if cuts[cut, 0] != feature:
            feature, summed = cuts[cut, 0], 0
            below[:] = 0
        while summed <= cuts[cut, 1]:
            for i in range(problems):
                below[i] += histogram[0, feature, summed, np.uint64(start + i)]
            summed += 1
        moved = -np.int64(cuts[cut, 2])
        for i in range(problems):
            left = below[i] - (histogram[0, feature, 0, np.uint64(start + i)] & moved)
            right = total[i] - left
            cheaper = min(left, right)
            found[i] = 2 + 2 * cut + (left < right) if cheaper < best[i] else found[i]
            best[i] = min(cheaper, best[i])
    for i in range(problems):
        least[start + i], index[start + i] = best[i], found[i]


@inline
def _cheapest_label(costs: ndarray, mass: ndarray) -> tuple[float, int]:
    least, cheapest = np.inf, 0
    for label in range(len(mass)):
        cost = 0.0
        for truth in range(len(mass)):
            cost += mass[truth] * costs[label, truth]
        if cost < least:
            least, cheapest = cost, label
    return least, cheapest


@jit
def _best_of_many(histogram: ndarray, cuts: ndarray, costs: ndarray, least: ndarray, index: ndarray, start: int, stop: int) -> None:
    classes, _, width, _ = histogram.shape
    totals, below = np.zeros((stop - start, classes)), np.zeros((stop - start, classes))
    left, right = np.empty(classes), np.empty(classes)
    for problem in range(start, stop):
        for truth in range(classes):
            for cell in range(width):
                totals[problem - start, truth] += histogram[truth, 0, cell, problem]
        least[problem], index[problem] = _cheapest_label(costs[problem], totals[problem - start])
    feature, summed = -1, 0
    for cut in range(len(cuts)):
        if cuts[cut, 0] != feature:
            feature, summed = cuts[cut, 0], 0
            below[:] = 0
        while summed <= cuts[cut, 1]:
            for truth in range(classes):
                for problem in range(start, stop):
                    below[problem - start, truth] += histogram[truth, feature, summed, problem]
            summed += 1
        for problem in range(start, stop):
            for truth in range(classes):
                left[truth] = below[problem - start, truth]
                if cuts[cut, 2]:
                    left[truth] -= histogram[truth, feature, 0, problem]
                right[truth] = totals[problem - start, truth] - left[truth]
            left_cost, a = _cheapest_label(costs[problem], left)
            right_cost, b = _cheapest_label(costs[problem], right)
            if a != b and left_cost + right_cost < least[problem]:
                least[problem] = left_cost + right_cost
                index[problem] = classes + (cut * classes + a) * (classes - 1) + b - (b > a)


def best_stump(histogram: Tensor, cuts: Tensor, costs: Tensor) -> tuple[Tensor, Tensor]:
    groups, _, _, problems = histogram.shape
    least, index = np.empty(problems), np.empty(problems, np.int64)
    cycles = 2 * groups**2 * cuts.shape[0] * problems
    function = _best_of_two if groups == 1 else _best_of_many
    spread(function, problems, cycles, histogram.numpy(), cuts.numpy(), costs.numpy(), least, index)
    return torch.from_numpy(least), torch.from_numpy(index)


@jit
def _labels(bins: ndarray, cuts: ndarray, index: ndarray, classes: int, out: ndarray, start: int, stop: int) -> None:
    for row in range(start, stop):
        if index[row] < classes:
            out[row] = index[row]
            continue
        cut, pair = divmod(index[row] - classes, classes * (classes - 1))
        first, other = divmod(pair, classes - 1)
        left, right = np.uint8(first), np.uint8(other + (other >= first))
        missing, threshold = right if cuts[cut, 2] else left, np.uint8(cuts[cut, 1])
        column, labels = bins[cuts[cut, 0]], out[row]
        for i in range(len(column)):
            labels[i] = missing if column[i] == 0 else (right if column[i] > threshold else left)


def stump_labels(bins: Tensor, cuts: Tensor, index: Tensor, classes: int) -> Tensor:
    out = np.empty((index.shape[0], bins.shape[1]), np.uint8)
    spread(_labels, len(out), out.size / 4, bins.numpy(), cuts.numpy(), index.numpy(), classes, out)
    return torch.from_numpy(out)

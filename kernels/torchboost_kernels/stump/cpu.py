import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from ..threads import inline, jit, spread


@jit
def best_of_two(
    histogram: ndarray, cuts: ndarray, costs: ndarray, least: ndarray, index: ndarray, start: int, stop: int
) -> None:
    """Two labels, in integers. Only features whose running sums reach far enough to win are looked into."""
    _, features, width, problems = histogram.shape
    totals = np.zeros(problems, np.int64)
    reach = np.empty((3, problems), np.int64)
    for problem in range(start, stop):
        for cell in range(width):
            totals[problem] += histogram[0, 0, cell, problem]
        least[problem] = min(totals[problem], 0)
        index[problem] = totals[problem] < 0
    below = np.empty(width, np.int64)
    last = 0
    for feature in range(features):
        first = last
        sums = histogram[0, feature]
        while last < len(cuts) and cuts[last, 0] == feature:
            last += 1
        _reach(sums, reach, start, stop)
        for problem in range(start, stop):
            total = totals[problem]
            missing = sums[0, problem]
            best = np.int64(least[problem])
            if min(reach[1, problem] - max(missing, 0), total - reach[2, problem] + min(missing, 0)) >= best:
                continue
            running = 0
            for cell in range(width):
                running += sums[cell, problem]
                below[cell] = running
            for cut in range(first, last):
                left = below[cuts[cut, 1]] - missing * cuts[cut, 2]
                if min(left, total - left) < best:
                    best = min(left, total - left)
                    index[problem] = 2 + 2 * cut + (2 * left < total)
            least[problem] = best


@inline
def _reach(sums: ndarray, reach: ndarray, start: int, stop: int) -> None:
    """Write each problem's least and greatest running sum over the bins to rows 1 and 2 of `reach`."""
    if stop - start < 8:
        for problem in range(start, stop):
            running = low = high = 0
            for cell in range(len(sums)):
                running += sums[cell, problem]
                low = min(low, running)
                high = max(high, running)
            reach[1, problem] = low
            reach[2, problem] = high
        return
    for problem in range(start, stop):
        reach[0, problem] = reach[1, problem] = reach[2, problem] = 0
    for cell in range(len(sums)):
        for problem in range(np.uint64(start), np.uint64(stop)):
            running = reach[0, problem] + sums[cell, problem]
            reach[0, problem], reach[1, problem], reach[2, problem] = (
                running,
                min(reach[1, problem], running),
                max(reach[2, problem], running),
            )


@inline
def _cheapest_label(costs: ndarray, mass: ndarray) -> tuple[float, int]:
    least = np.inf
    cheapest = 0
    for label in range(len(mass)):
        cost = 0.0
        for truth in range(len(mass)):
            cost += mass[truth] * costs[label, truth]
        if cost < least:
            least = cost
            cheapest = label
    return least, cheapest


@jit
def _best_of_many(
    histogram: ndarray, cuts: ndarray, costs: ndarray, least: ndarray, index: ndarray, start: int, stop: int
) -> None:
    classes, _, width, _ = histogram.shape
    totals = np.zeros((stop - start, classes))
    below = np.zeros((stop - start, classes))
    left = np.empty(classes)
    right = np.empty(classes)
    for problem in range(start, stop):
        for truth in range(classes):
            for cell in range(width):
                totals[problem - start, truth] += histogram[truth, 0, cell, problem]
        least[problem], index[problem] = _cheapest_label(costs[problem], totals[problem - start])
    feature = -1
    summed = 0
    for cut in range(len(cuts)):
        if cuts[cut, 0] != feature:
            feature = cuts[cut, 0]
            summed = 0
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
    least = np.empty(problems)
    index = np.empty(problems, np.int64)
    cycles = 2 * groups**2 * cuts.shape[0] * problems
    function = best_of_two if groups == 1 else _best_of_many
    spread(function, problems, cycles, histogram.numpy(), cuts.numpy(), costs.numpy(), least, index)
    return torch.from_numpy(least), torch.from_numpy(index)


@jit
def write_labels(
    bins: ndarray, cuts: ndarray, index: ndarray, classes: int, out: ndarray, start: int, stop: int
) -> None:
    for row in range(start, stop):
        if index[row] < classes:
            out[row] = index[row]
            continue
        cut, pair = divmod(index[row] - classes, classes * (classes - 1))
        first, other = divmod(pair, classes - 1)
        left = np.uint8(first)
        right = np.uint8(other + (other >= first))
        missing = right if cuts[cut, 2] else left
        threshold = np.uint8(cuts[cut, 1])
        column = bins[cuts[cut, 0]]
        labels = out[row]
        for i in range(len(column)):
            labels[i] = missing if column[i] == 0 else (right if column[i] > threshold else left)


def stump_labels(bins: Tensor, cuts: Tensor, index: Tensor, classes: int) -> Tensor:
    out = np.empty((index.shape[0], bins.shape[1]), np.uint8)
    spread(write_labels, len(out), out.size / 4, bins.numpy(), cuts.numpy(), index.numpy(), classes, out)
    return torch.from_numpy(out)

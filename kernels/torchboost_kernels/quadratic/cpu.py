"""The reference's method on a Cholesky factor that is updated, so that a step takes m**2 operations.

`factor` is upper triangular, and its transpose times itself is the Hessian of the variables `order[:size]`.
It runs on one thread and reorders no sum, so the result has the same bits on every machine.
"""

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from ..threads import inline, jit
from .reference import STEPS_PER_VARIABLE

_BLOCK = 16  # a multiple of four
_LEAST_PIVOT = 1e-14  # of the diagonal, should rounding make the matrix seem singular


@inline
def _add_multiple(target: ndarray, scale: float, source: ndarray) -> None:
    for i in range(len(target)):
        target[i] += scale * source[i]


@inline
def _solve_transposed(factor: ndarray, size: int, values: ndarray) -> None:
    for row in range(size):
        values[row] /= factor[row, row]
        _add_multiple(values[row + 1 : size], -values[row], factor[row, row + 1 : size])


@inline
def _solve(factor: ndarray, size: int, values: ndarray) -> None:
    for row in range(size - 1, -1, -1):
        rest = values[row]
        for column in range(np.uint64(row + 1), np.uint64(size)):
            rest -= factor[row, column] * values[column]
        values[row] = rest / factor[row, row]


@inline
def _subtract_four(factor: ndarray, row: int, first: int, size: int) -> None:
    """Eliminate four finished rows from `row` in one pass over it."""
    target = factor[row, row:size]
    a = factor[first, row:size]
    b = factor[first + 1, row:size]
    c = factor[first + 2, row:size]
    d = factor[first + 3, row:size]
    shares = a[0], b[0], c[0], d[0]
    for i in range(len(target)):
        target[i] -= (shares[0] * a[i] + shares[1] * b[i]) + (shares[2] * c[i] + shares[3] * d[i])


@inline
def _factorise(factor: ndarray, order: ndarray, size: int, hessian: ndarray) -> None:
    """A block of rows at a time, which stays in the cache while the finished rows stream past."""
    for start in range(0, size, _BLOCK):
        stop = min(start + _BLOCK, size)
        for row in range(start, stop):
            for column in range(row, size):
                factor[row, column] = hessian[order[row], order[column]]
        for first in range(0, start, 4):
            for row in range(start, stop):
                _subtract_four(factor, row, first, size)
        for row in range(start, stop):
            for earlier in range(start, row):
                _add_multiple(factor[row, row:size], -factor[earlier, row], factor[earlier, row:size])
            pivot = np.sqrt(max(factor[row, row], _LEAST_PIVOT * hessian[order[row], order[row]]))
            for column in range(row + 1, size):
                factor[row, column] /= pivot
            factor[row, row] = pivot


@inline
def _append(
    factor: ndarray, order: ndarray, size: int, variable: int, hessian: ndarray, column: ndarray
) -> None:
    for row in range(size):
        column[row] = hessian[variable, order[row]]
    _solve_transposed(factor, size, column)
    rest = hessian[variable, variable]
    for row in range(size):
        factor[row, size] = column[row]
        rest -= column[row] ** 2
    factor[size, size] = np.sqrt(max(rest, _LEAST_PIVOT * hessian[variable, variable]))
    order[size] = variable


@inline
def _remove(factor: ndarray, order: ndarray, size: int, place: int) -> None:
    """Drop a column, and make the factor triangular again by Givens rotations."""
    for column in range(place, size - 1):
        order[column] = order[column + 1]
    for row in range(size):
        tail = factor[row, max(place, row - 1) : size]
        for i in range(len(tail) - 1):
            tail[i] = tail[i + 1]
    for row in range(place, size - 1):
        upper = factor[row, row : size - 1]
        lower = factor[row + 1, row : size - 1]
        radius = np.sqrt(upper[0] ** 2 + lower[0] ** 2)
        cosine = upper[0] / radius
        sine = lower[0] / radius
        for i in range(len(upper)):
            upper[i], lower[i] = cosine * upper[i] + sine * lower[i], cosine * lower[i] - sine * upper[i]


@jit
def _minimise(hessian: ndarray, slope: ndarray, point: ndarray, free: int, tolerance: float) -> None:
    count = len(point)
    factor = np.zeros((count, count))
    order = np.empty(count, np.int64)
    moving = np.zeros(count, np.bool_)
    step = np.empty(count)
    size = np.int64(0)  # with a literal, Numba would compile each helper a second time
    for variable in range(count):
        if variable < free or point[variable] > 0:
            order[size] = variable
            moving[variable] = True
            size += 1
    _factorise(factor, order, size, hessian)

    for _ in range(STEPS_PER_VARIABLE * count):
        for place in range(size):
            step[place] = -slope[order[place]]
        _solve_transposed(factor, size, step)
        _solve(factor, size, step)

        length = 1.0
        blocked = np.int64(-1)
        for place in range(free, size):
            if step[place] < 0 and -point[order[place]] / step[place] < length:
                length = -point[order[place]] / step[place]
                blocked = place
        for place in range(size):
            point[order[place]] += length * step[place]
            _add_multiple(slope, length * step[place], hessian[order[place]])
        if blocked >= 0:
            point[order[blocked]] = 0
            moving[order[blocked]] = False
            _remove(factor, order, size, blocked)
            size -= 1
            continue

        steepest = -tolerance
        entering = np.int64(-1)
        for variable in range(count):
            if not moving[variable] and slope[variable] < steepest:
                steepest = slope[variable]
                entering = variable
        if entering < 0:
            break
        _append(factor, order, size, entering, hessian, step)
        moving[entering] = True
        size += 1

    for variable in range(free, count):
        point[variable] = max(point[variable], 0.0)


def nonnegative_minimum(
    hessian: Tensor, gradient: Tensor, start: Tensor, free: int, tolerance: float
) -> Tensor:
    point = start.numpy().copy()
    _minimise(hessian.numpy(), gradient.numpy().copy(), point, free, tolerance)
    return torch.from_numpy(point)

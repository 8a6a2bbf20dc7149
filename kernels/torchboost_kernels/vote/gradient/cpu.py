"""A thread takes one pack of fits and a share of the rows, a slab at a time.

A slab's values lie as `[K, _SLAB * PACK]`, so that one vector holds a row's four fits. Columns go four at a time:
their tables stay in L1, and their additions overlap even when a column repeats one code.
"""

import math
from typing import Any

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from ... import simd
from ...arithmetic.cpu import ROUNDER, log, vector_exp
from ...arithmetic.reference import EXP_LIMIT
from ...compiler import inline, jit, out_of_line
from ...threads import spread, thread_count
from .reference import LOSS_SCALE, PACK, Measurement, Rows

_SLAB = 2048
_LANES = 4 * PACK  # the softmax takes four rows at a time
_FIRST_FITS = np.arange(float(PACK))
_ROUNDER_BITS = int(np.float64(ROUNDER).view(np.int64))


@inline
def _rounded(values: Any) -> Any:
    """Round to int64 by addition, for which every processor has vector instructions, unlike a conversion."""
    return simd.subtract(simd.reinterpret(simd.add(values, ROUNDER), np.int64), _ROUNDER_BITS)


@inline
def _where_equal(wholes: Any, whole: float, yes: Any, no: Any) -> Any:
    difference = simd.subtract(wholes, whole)
    return simd.choose_less(simd.multiply(difference, difference), 0.5, yes, no)


@inline
def _cell(codes: ndarray, column: int, row: int, width: int) -> int:
    return (column * width + simd.item(codes, column * codes.shape[1] + row)) * PACK


@out_of_line
def _look_up(codes: ndarray, table: ndarray, scores: ndarray, first: int, count: int) -> None:
    columns, width, _ = table.shape
    for i in range(count * PACK):
        scores[i] = 0
    for column in range(0, columns - 3, 4):
        for i in range(count):
            score = simd.load(scores, i * PACK, PACK)
            for offset in range(4):
                score = simd.add(
                    score, simd.load(table, _cell(codes, column + offset, first + i, width), PACK)
                )
            simd.store(scores, i * PACK, score)
    for column in range(columns - columns % 4, columns):
        for i in range(count):
            term = simd.load(table, _cell(codes, column, first + i, width), PACK)
            simd.store(scores, i * PACK, simd.add(simd.load(scores, i * PACK, PACK), term))


@out_of_line
def _scatter(codes: ndarray, residuals: ndarray, sums: ndarray, first: int, count: int) -> None:
    columns, width, _ = sums.shape
    for column in range(0, columns - 3, 4):
        for i in range(count):
            residual = simd.load(residuals, i * PACK, PACK)
            for offset in range(4):
                simd.add_to(sums, _cell(codes, column + offset, first + i, width), residual)
    for column in range(columns - columns % 4, columns):
        for i in range(count):
            simd.add_to(sums, _cell(codes, column, first + i, width), simd.load(residuals, i * PACK, PACK))


@out_of_line
def _softmax(scores: ndarray, labels: ndarray, totals: ndarray, lags: ndarray, count: int) -> None:
    """Turn `scores` into probabilities. The log loss is then log(totals) + lags."""
    outputs, room = scores.shape
    one = simd.splat(1.0, _LANES)
    for at in range(0, count * PACK, _LANES):
        label = simd.load(labels, at, _LANES)
        top = simd.load(scores, at, _LANES)
        if outputs == 1:
            true_score = simd.multiply(top, label)
            top = simd.choose_less(top, -EXP_LIMIT, -EXP_LIMIT, top)
            total = simd.add(vector_exp(simd.multiply(top, -1.0)), one)
            simd.store(scores, at, simd.divide(one, total))
        else:
            true_score = top
            for output in range(1, outputs):
                score = simd.load(scores, output * room + at, _LANES)
                top = simd.choose_less(top, score, score, top)
                true_score = _where_equal(label, output, score, true_score)
            total = simd.splat(0.0, _LANES)
            for own in range(at, outputs * room, room):
                power = vector_exp(simd.subtract(simd.load(scores, own, _LANES), top))
                simd.store(scores, own, power)
                total = simd.add(total, power)
            share = simd.divide(one, total)
            for own in range(at, outputs * room, room):
                simd.store(scores, own, simd.multiply(simd.load(scores, own, _LANES), share))
        simd.store(totals, at, total)
        simd.store(lags, at, simd.subtract(top, true_score))


@jit
def _pass(
    codes: ndarray,
    labels: ndarray,
    weights: ndarray,
    held_out_by: ndarray,
    tables: ndarray,
    sums: ndarray,
    losses: ndarray,
    probabilities: ndarray,
    measuring: bool,
    start: int,
    stop: int,
) -> None:
    """Make a pass for some items, each a pack and a share of the rows. `sums` and `losses` have a row per share."""
    packs, outputs = tables.shape[:2]
    points = len(labels)
    room = _SLAB * PACK
    scores = simd.aligned(outputs * room, weights).reshape(outputs, room)
    residuals = simd.aligned(room, sums)
    slab_labels = simd.aligned(room, weights)
    slab_weights = simd.aligned(room, weights)
    totals = simd.aligned(room, weights)
    lags = simd.aligned(room, weights)
    for item in range(start, stop):
        share, pack = divmod(item, packs)
        fits = simd.add(simd.load(_FIRST_FITS, 0, PACK), pack * PACK)
        for cell in range(0, sums[0, 0].size, PACK):
            simd.store(sums, item * sums[0, 0].size + cell, simd.splat(np.int64(0), PACK))
        end = points * (share + 1) // len(sums)
        for first in range(points * share // len(sums), end, _SLAB):
            count = min(_SLAB, end - first)
            for i in range(count):
                weight = _where_equal(
                    fits, simd.item(held_out_by, first + i), 0.0, simd.item(weights, first + i)
                )
                simd.store(slab_weights, i * PACK, weight)
                simd.store(slab_labels, i * PACK, simd.splat(np.float64(simd.item(labels, first + i)), PACK))

            for output in range(outputs):
                _look_up(codes[output % len(codes)], tables[pack, output], scores[output], first, count)
            _softmax(scores, slab_labels, totals, lags, count)
            for output in range(outputs):
                for at in range(0, count * PACK, _LANES):
                    truth = _where_equal(
                        simd.load(slab_labels, at, _LANES), output if outputs > 1 else 1, 1.0, 0.0
                    )
                    error = simd.subtract(simd.load(scores, output * room + at, _LANES), truth)
                    simd.store(
                        residuals, at, _rounded(simd.multiply(error, simd.load(slab_weights, at, _LANES)))
                    )
                _scatter(codes[output % len(codes)], residuals, sums[share, pack, output], first, count)
            if not measuring:
                continue

            for i in range(count * PACK):
                lags[i] = min((log(totals[i]) + lags[i]) * LOSS_SCALE, 1.0)
            training = every = simd.splat(np.int64(0), PACK)
            for i in range(count):
                loss = simd.load(lags, i * PACK, PACK)
                training = simd.add(
                    training, _rounded(simd.multiply(loss, simd.load(slab_weights, i * PACK, PACK)))
                )
                every = simd.add(every, _rounded(simd.multiply(loss, simd.item(weights, first + i))))
            simd.add_to(losses[share, 0], pack * PACK, training)
            simd.add_to(losses[share, 1], pack * PACK, simd.subtract(every, training))
            for fit in range(pack * PACK, min((pack + 1) * PACK, len(probabilities))):
                for output in range(outputs):
                    own = probabilities[fit, output, first:]
                    for i in range(count):
                        own[i] = simd.item(scores, output * room + i * PACK + fit % PACK)


def _run(rows: Rows, tables: Tensor, fits: int, measuring: bool) -> Measurement:
    packs, outputs, columns, _, _ = tables.shape
    points = len(rows.labels)
    cycles = points * packs * outputs * (3 * columns + 30)
    threads = thread_count(cycles)
    shares = threads // math.gcd(threads, packs)
    sums = torch.empty((shares, *tables.shape), dtype=torch.int64, device="cpu")  # torch aligns it
    losses = np.zeros((shares, 2, packs * PACK), np.int64)
    probabilities = np.empty((fits, outputs, points))
    arrays = [tensor.numpy() for tensor in (*rows, tables, sums)]
    spread(_pass, shares * packs, cycles, *arrays, losses, probabilities, measuring)
    total = sums[0] if shares == 1 else sums.sum(0)
    return Measurement(total, torch.from_numpy(losses.sum(0)), torch.from_numpy(probabilities))


def gradient_sums(rows: Rows, tables: Tensor) -> Tensor:
    return _run(rows, tables, 0, measuring=False).gradient_sums


def measure(rows: Rows, tables: Tensor, fits: int) -> Measurement:
    return _run(rows, tables, fits, measuring=True)

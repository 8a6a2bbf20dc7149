"""Compares every kernel with its reference, on seeded inputs of awkward sizes."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from . import (
    MAX_WEIGHT,
    additive,
    binning,
    dispatch,
    fixed_point,
    hedge,
    histogram,
    logistic,
    pool,
    quadratic,
    simplex,
    stump,
    tree,
    vote,
)


@dataclass(frozen=True)
class Case:
    """A call of a kernel. Its results, and the arguments it changes, must agree within `tolerance`."""

    name: str
    kernel: Callable[..., Any]
    arguments: tuple[Any, ...]
    tolerance: float = 0.0

    def run(self, device: torch.device | str) -> list[Tensor]:
        arguments = [
            item.to(device, copy=True) if isinstance(item, Tensor) else item for item in self.arguments
        ]
        result = self.kernel(*arguments)
        outputs = [*(result if isinstance(result, tuple) else [result]), *arguments]
        return [item.cpu() for item in outputs if isinstance(item, Tensor)]

    def check(self, device: torch.device | str) -> str:
        """Return the path that ran on `device`; raise AssertionError if it disagrees with the reference."""
        with dispatch.forced("reference"):
            expected = self.run("cpu")
        before = dispatch.calls.copy()
        found = self.run(device)
        torch.testing.assert_close(found, expected, rtol=self.tolerance, atol=self.tolerance, equal_nan=True)
        ((_, path),) = dispatch.calls - before
        return path


def compare_with_reference(kernel: dispatch.Kernel, path: str, device: torch.device) -> None:
    """Raise if this path of a kernel fails any of its cases."""
    with dispatch.forced(path):
        for case in cases():
            if case.kernel is kernel:
                case.check(device)


class _Draw:
    def __init__(self, seed: int) -> None:
        self.generator = torch.Generator().manual_seed(seed)

    def integers(self, high: int, *shape: int, dtype: torch.dtype = torch.uint8, low: int = 0) -> Tensor:
        return torch.randint(low, high, shape, generator=self.generator, dtype=dtype)

    def uniform(self, *shape: int) -> Tensor:
        return torch.rand(shape, generator=self.generator, dtype=torch.float64)

    def weights(self, *shape: int, limit: int = MAX_WEIGHT) -> Tensor:
        return self.integers(limit + 1, *shape, dtype=torch.int32, low=-limit)

    def splits(self, *shape: int) -> Tensor:
        return torch.stack([self.integers(high, *shape, dtype=torch.int32) for high in (5, 12, 2)], -1)


def cases(points: int = 5003, seed: int = 0) -> Iterator[Case]:
    draw = _Draw(seed)
    for family in _pool_cases, _histogram_cases, _hedge_cases, _tree_cases, _vote_cases:
        yield from family(draw, points)
    features = draw.uniform(points, 3).float()
    features[0] = torch.tensor([torch.nan, torch.inf, -torch.inf])
    edges = torch.cat([draw.uniform(3, 254).sort().values, torch.full((3, 1), torch.inf)], 1)
    edges[0, 5:] = torch.inf
    yield Case("binning", binning.bin_features, (features, edges))
    for m, n in (3, 3), (10, 7), (2, 19), (32, 32):
        yield Case(f"simplex, {m} x {n}", simplex.simplex, (draw.uniform(3, m, n) - 0.5, 1e-9, 1e-12), 1e-9)


def _pool_cases(draw: _Draw, points: int) -> Iterator[Case]:
    labels = draw.integers(2, 150, points)
    labels[3] = 1
    bits = pool.reference.pack(labels)[None]
    yield Case("pool packing", pool.pack, (labels,))
    yield Case("pool unpacking", pool.unpack, (bits, torch.tensor([149, 0, 33]), points))
    yield Case("pool sums, 1 problem", pool.pool_sums, (bits, torch.full((1, points), MAX_WEIGHT).int()))
    yield Case("pool sums, 7 problems", pool.pool_sums, (bits, draw.weights(7, points)))
    tall = pool.reference.pack(draw.integers(2, 1030, 70))[None]
    yield Case("pool sums, 21 problems", pool.pool_sums, (tall, draw.weights(21, 70)))
    yield Case(
        "pool sums, a pool each", pool.pool_sums, (torch.cat([bits, bits.flip(1)]), draw.weights(2, points))
    )


def _histogram_cases(draw: _Draw, points: int) -> Iterator[Case]:
    bins = draw.integers(13, 5, points)
    features = torch.tensor([4, 0, 2, 1])
    bins[4] = 7
    groups = draw.integers(3, points, dtype=torch.int16, low=-1)
    for name, values, grouped, small in (
        ("1 problem", draw.weights(1, points), False, True),
        ("19 problems", draw.weights(19, points), False, True),
        ("largest weights", torch.full((8, points), -MAX_WEIGHT).int(), False, True),
        ("by class", draw.weights(3, points), True, True),
        ("tree root", draw.weights(4, points, limit=2**30), False, False),
        ("tree level", draw.weights(8, points, limit=2**30), True, False),
    ):
        arguments = bins, features, values, groups if grouped else None, (3 if grouped else 1, 13), small
        yield Case(f"histogram, {name}", histogram.histogram, arguments)
    yield Case("additive look-up", additive.look_up, (bins, draw.uniform(5, 13)))
    yield Case("additive bin totals", additive.bin_totals, (bins, draw.uniform(points), 13), 1e-12)
    cuts = torch.cartesian_prod(torch.arange(4), torch.arange(0, 12, 2), torch.arange(2)).int()
    for classes, group in (2, None), (3, groups):
        values = draw.weights(5, points) if group is None else draw.weights(5, points).abs()
        sums = histogram.reference.histogram(
            bins, features, values, group, (1 if group is None else 3, 13), True
        )
        costs = draw.uniform(5, classes, classes) * (1 - torch.eye(classes))
        yield Case(f"best stump, {classes} labels", stump.best_stump, (sums, cuts, costs))
        yield Case(
            f"stump labels, {classes} labels",
            stump.stump_labels,
            (bins, cuts, torch.arange(0, 90, 7), classes),
        )


def _hedge_cases(draw: _Draw, points: int) -> Iterator[Case]:
    columns = hedge.reference
    for classes in 2, 3:
        labels = draw.integers(classes, points)
        predictions = draw.integers(classes, 3, points)
        costs = draw.uniform(3, classes, classes) * (1 - torch.eye(classes))
        totals = (
            draw.integers(20, 3, points, dtype=torch.int16) if classes == 2 else 20 * draw.uniform(3, points)
        )
        unit = costs.sum(1) if classes == 2 else torch.ones(3, 2, dtype=torch.float64)
        state = columns.initial_state(unit, 8.5)
        top = columns.tops(totals, labels)
        state[:, columns.TOP : columns.TOP + 2] = top
        state[:, columns.LEVEL] = (top * unit).amax(1)
        state[1:, columns.RATE] = 0.7
        state[1:, columns.GAP] = 8.5 / 0.7
        weights = torch.zeros_like(totals, dtype=torch.int32)
        average = draw.uniform(3, points).float()
        yield Case(f"Hedge weights, {classes} labels", hedge.weigh, (totals, labels, state, weights.clone()))
        mass = columns.weigh(totals, labels, state, weights)
        rest = labels, predictions, costs, weights, mass, average
        yield Case(f"Hedge update, {classes} labels", hedge.charge, (totals, *rest, 5))
        confusion, top = columns.charge(totals.clone(), *rest[:-1], average.clone(), 5)
        yield Case(
            f"Hedge rate, {classes} labels", hedge.adapt, (state, confusion, costs.flatten(1), top), 1e-6
        )
    yield Case("peak weights", fixed_point.peak, (average - 0.5,))
    yield Case(
        "rounded weights", fixed_point.quantize, (average - 0.5, labels, (average - 0.5).abs().amax(1))
    )
    yield Case(
        "row losses",
        fixed_point.row_losses,
        (predictions, labels, costs * 2**30, draw.uniform(3, points), torch.tensor([2, 0, 2])),
    )


def _tree_cases(draw: _Draw, points: int) -> Iterator[Case]:
    bins = draw.integers(13, 5, points)
    nodes = draw.integers(4, points, dtype=torch.int16)
    bins[1] += 1  # a feature with no missing value
    features = torch.tensor([0, 1, 3])
    for outputs in 1, 3:
        scores = (8 * draw.uniform(outputs, points) - 4).float()
        leaves = draw.uniform(4, outputs).float()
        rest = leaves, nodes, draw.integers(max(outputs, 2), points), (3 * draw.uniform(points)).float()
        statistics = torch.zeros(logistic.channels(outputs), points, dtype=torch.int32)
        yield Case(f"gradients, {outputs} outputs", logistic.gradients, (scores, *rest, statistics.clone()))
        logistic.reference.gradients(scores.clone(), *rest, statistics)
        sums = histogram.reference.histogram(bins, features, statistics, nodes, (5, 14), False)
        yield Case(
            f"best splits, {outputs} outputs",
            tree.best_splits,
            (sums, features, outputs, 3.0 * logistic.ONE, 20 * logistic.ONE),
        )
        yield Case(
            f"forest, {outputs} outputs",
            tree.forest_sums,
            (bins, draw.splits(2, 3, 7), draw.uniform(2, 3, 8, outputs)),
        )
    yield Case("sibling histograms", tree.with_siblings, (sums[:2], sums, torch.tensor([3, 2])))
    yield Case(
        "descent", tree.descend, (bins, nodes, draw.splits(4), draw.integers(4, 8, dtype=torch.int16, low=-1))
    )


def _vote_cases(draw: _Draw, points: int) -> Iterator[Case]:
    for classes in 2, 5:
        labels = draw.integers(classes, 37, points)
        weights = draw.weights(37).double() / 2**10
        values = draw.weights(classes, points).long() << 20
        yield Case(f"tally, {classes} labels", vote.tally, (labels, weights, classes))
        yield Case(f"label sums, {classes} labels", vote.label_sums, (labels, values))
    roots = draw.uniform(41, 60) - 0.3
    start = (draw.uniform(41) - 0.5).clamp(min=0)
    arguments = roots @ roots.T, 4 * draw.uniform(41) - 2, start, 2, 1e-12
    yield Case("non-negative minimum", quadratic.nonnegative_minimum, arguments, 1e-9)

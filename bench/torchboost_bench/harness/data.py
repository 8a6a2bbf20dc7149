"""Seeded synthetic inputs."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from numpy import ndarray
from sklearn.datasets import load_breast_cancer
from torch import Tensor

import torchboost as tb

_RULES_IN_A_CHUNK = 2000


class Table(NamedTuple):
    """Numeric features `X [N, D]` and labels `y [N]` in 0..k-1, with a title for the names of results."""

    X: ndarray
    y: ndarray
    title: str

    @property
    def classes(self) -> int:
        return int(self.y.max()) + 1


class PoolFile(NamedTuple):
    path: Path
    hypotheses: int
    points: int


def table(rows: int, features: int = 50, classes: int = 2) -> tuple[ndarray, ndarray]:
    """Return Gaussian features, and noisy labels that depend on ten of them and on one interaction."""
    generator = np.random.default_rng(0)
    X = generator.standard_normal((rows, features), np.float32)
    signal = X[:, :10] @ generator.standard_normal(min(features, 10), np.float32)
    signal += X[:, :2].prod(1)
    signal += generator.standard_normal(rows, np.float32)
    cuts = np.quantile(signal, np.arange(1, classes) / classes)
    return X, np.searchsorted(cuts, signal)


def additive_table(rows: int, correlation: float) -> tuple[ndarray, ndarray]:
    """Return 50 correlated Gaussian features, and labels drawn from waves in 30 and from one interaction."""
    generator = np.random.default_rng(0)
    X = generator.standard_normal((rows, 50), np.float32)
    X *= (1 - correlation) ** 0.5
    X += correlation**0.5 * generator.standard_normal((rows, 1), np.float32)
    log_odds = X[:, 30] * X[:, 31] - 1
    for feature in range(30):
        log_odds += np.sin((1 + feature % 3) * X[:, feature]) * (-1) ** feature / (1 + feature / 5)
    return X, (generator.logistic(size=rows) < log_odds).astype(np.int64)


def titled_table(rows: int, features: int) -> Table:
    X, y = table(rows, features)
    return Table(X, y, f"{rows:,} x {features}")


def cancer() -> tuple[ndarray, ndarray]:
    X, y = load_breast_cancer(return_X_y=True)
    return X, 1 - y


def rules(count: int, X: ndarray) -> Iterator[ndarray]:
    """Yield the predictions of random rules in chunks. A rule is the AND of two tests, perhaps negated."""
    generator = np.random.default_rng(0)
    columns = np.ascontiguousarray(X.T)
    for start in range(0, count, _RULES_IN_A_CHUNK):
        size = min(_RULES_IN_A_CHUNK, count - start)
        features = generator.integers(len(columns), size=(2, size))
        flips = generator.random((3, size, 1)) < 0.5
        cuts = columns[features, generator.integers(len(X), size=(2, size))]
        tests = (columns[features] > cuts[..., None]) ^ flips[:2]
        yield (tests[0] & tests[1]) ^ flips[2]


def random_labels(hypotheses: int, points: int, classes: int = 2) -> Iterator[ndarray]:
    generator = np.random.default_rng(0)
    step = max(1, 2**24 // points)
    for start in range(0, hypotheses, step):
        size = min(step, hypotheses - start)
        if classes == 2:
            bits = generator.integers(256, size=(size, -(-points // 8)), dtype=np.uint8)
            yield np.unpackbits(bits, 1, count=points)
        else:
            yield generator.integers(classes, size=(size, points), dtype=np.uint8)


def pool_of(chunks: Iterable[ndarray], device: torch.device) -> tb.Pool:
    return tb.Pool.from_chunks(torch.from_numpy(chunk).to(device) for chunk in chunks)


def stumps_of(X: ndarray, device: torch.device) -> tb.Stumps:
    return tb.Stumps(torch.from_numpy(X).to(device))


def weights(problems: int, points: int) -> Tensor:
    """Return log-normal distributions `[problems, points]`, which are as skewed as boosting's."""
    generator = torch.Generator().manual_seed(0)
    logs = 2 * torch.randn(problems, points, generator=generator, dtype=torch.float64)
    return logs.softmax(1)


def costs(problems: int, classes: int = 2) -> Tensor:
    """Return costs `[problems, k, k]`: ratios from 1:10 to 10:1, or for more classes, random from 1 to 2."""
    if classes == 2:
        ratios = torch.logspace(-1, 1, problems, dtype=torch.float64)
        return tb.binary_costs(1, ratios if problems > 1 else torch.ones_like(ratios))
    generator = torch.Generator().manual_seed(0)
    mistakes = 1 + torch.rand(problems, classes, classes, generator=generator, dtype=torch.float64)
    return mistakes * (1 - torch.eye(classes))

"""Seeded inputs."""

from collections.abc import Iterator

import numpy as np
import torch
from numpy import ndarray
from sklearn.datasets import load_breast_cancer


def table(rows: int, features: int = 50, classes: int = 2) -> tuple[ndarray, ndarray]:
    """Gaussian features, and noisy labels from ten of them and one interaction."""
    generator = np.random.default_rng(0)
    X = generator.standard_normal((rows, features), np.float32)
    signal = (
        X[:, :10] @ generator.standard_normal(10, np.float32)
        + X[:, 0] * X[:, 1]
        + generator.standard_normal(rows, np.float32)
    )
    return X, np.searchsorted(np.quantile(signal, np.arange(1, classes) / classes), signal)


def cancer() -> tuple[ndarray, ndarray]:
    X, y = load_breast_cancer(return_X_y=True)
    return X, 1 - y


def rules(count: int, X: ndarray) -> Iterator[ndarray]:
    """Chunks of the predictions of random rules: two threshold tests joined by AND, perhaps negated."""
    generator = np.random.default_rng(0)
    columns = np.ascontiguousarray(X.T)
    for start in range(0, count, 2000):
        size = min(2000, count - start)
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
            yield np.unpackbits(
                generator.integers(256, size=(size, -(-points // 8)), dtype=np.uint8), 1, count=points
            )
        else:
            yield generator.integers(classes, size=(size, points), dtype=np.uint8)


def weights(problems: int, points: int) -> torch.Tensor:
    """Log-normal distributions, as skewed as boosting's."""
    return (
        2 * torch.randn(problems, points, generator=torch.Generator().manual_seed(0), dtype=torch.float64)
    ).softmax(1)


def ratios(problems: int) -> torch.Tensor:
    return (
        torch.logspace(-1, 1, problems, dtype=torch.float64)
        if problems > 1
        else torch.ones(1, dtype=torch.float64)
    )

"""Compares kernels with their references, on seeded inputs of awkward sizes.

Each kernel's folder has a `cases.py`, whose function `cases(draw, points)` makes the calls to compare.
"""

import importlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from . import MAX_WEIGHT, dispatch, nested

POINTS = 5003


@dataclass(frozen=True)
class Case:
    """A call of a kernel, whose results and changed arguments must match the reference's within `tolerance`."""

    name: str
    kernel: Callable[..., Any]
    arguments: tuple[Any, ...]
    tolerance: float = 0.0

    def run(self, device: torch.device | str) -> list[Tensor]:
        arguments = nested.mapped(lambda tensor: tensor.to(device, copy=True), self.arguments)
        result = self.kernel(*arguments)
        return [tensor.cpu() for tensor in nested.tensors((result, arguments))]

    def check(self, device: torch.device | str) -> str:
        """Return the path that ran on `device`; raise AssertionError if it disagrees with the reference."""
        with dispatch.forced("reference"):
            expected = self.run("cpu")
        with dispatch.counting() as calls:
            found = self.run(device)
        torch.testing.assert_close(found, expected, rtol=self.tolerance, atol=self.tolerance, equal_nan=True)
        ((_, path),) = calls
        return path


class Draw:
    """Random tensors on the CPU, from a generator of their own."""

    def __init__(self, seed: int) -> None:
        self._generator = torch.Generator().manual_seed(seed)

    def integers(self, high: int, *shape: int, dtype: torch.dtype = torch.uint8, low: int = 0) -> Tensor:
        return torch.randint(low, high, shape, generator=self._generator, dtype=dtype)

    def uniform(self, *shape: int) -> Tensor:
        return torch.rand(shape, generator=self._generator, dtype=torch.float64)

    def weights(self, *shape: int, limit: int = MAX_WEIGHT) -> Tensor:
        return self.integers(limit + 1, *shape, dtype=torch.int32, low=-limit)

    def costs(self, problems: int, classes: int) -> Tensor:
        return self.uniform(problems, classes, classes) * (1 - torch.eye(classes))


def cases(points: int = POINTS, seed: int = 0) -> Iterator[Case]:
    for path in sorted(Path(__file__).parent.glob("*/*/cases.py")):
        yield from _cases_of(f"{__package__}.{path.parts[-3]}.{path.parts[-2]}", points, seed)


def compare_with_reference(kernel: dispatch.Kernel, path: str, device: torch.device) -> None:
    """Raise if this path of a kernel cannot be built, or fails any of its cases."""
    with torch.device("cpu"), dispatch.forced(path):  # whatever the user's default device is
        for case in _cases_of(kernel.package, POINTS, 0):
            if case.kernel is kernel:
                case.check(device)


def _cases_of(package: str, points: int, seed: int) -> Iterator[Case]:
    return importlib.import_module(f"{package}.cases").cases(Draw(seed), points)

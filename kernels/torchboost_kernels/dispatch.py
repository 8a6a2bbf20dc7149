"""Chooses the implementation of a kernel from the device of its first argument."""

import functools
import importlib
import os
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar, cast

VARIABLE = "TORCHBOOST_KERNELS"
_MODULES = {"reference": "reference", "numba": "cpu", "triton": "triton"}
_DEFAULTS = {"cpu": "numba", "cuda": "triton"}
_forced: ContextVar[str | None] = ContextVar("forced", default=None)

Function = TypeVar("Function", bound=Callable[..., Any])

calls: Counter[tuple[str, str]] = Counter()
"""How often each (kernel, path) has run, so that tests and benchmarks can tell which path they saw."""


def path_for(device_type: str) -> str:
    """Name the path that kernels take on this kind of device: reference, numba or triton."""
    if forced := _forced.get():
        return forced
    if not (forced := os.environ.get(VARIABLE)):
        return _DEFAULTS.get(device_type, "reference")
    if forced not in ("reference", "triton"):
        raise ValueError(f"{VARIABLE} is {forced!r}; set it to 'reference' or 'triton', or leave it unset")
    return forced


@contextmanager
def forced(path: str) -> Iterator[None]:
    """Force a path in this thread, as the environment variable does for the process."""
    token = _forced.set(path)
    try:
        yield
    finally:
        _forced.reset(token)


def kernel(reference: Function, *, triton: bool = True) -> Function:
    """Wrap a reference so that its namesake in `cpu.py` or `cuda.py` runs in its place.

    With `triton=False` the reference itself runs on CUDA.
    """
    name = reference.__name__
    package = reference.__module__.rpartition(".")[0]

    @functools.cache
    def load(path: str) -> Callable[..., Any]:
        return getattr(importlib.import_module(f"{package}.{_MODULES[path]}"), name)

    @functools.wraps(reference)
    def dispatch(first: Any, *args: Any, **options: Any) -> Any:
        path = path_for("cpu" if first.is_cpu else first.device.type)
        if path == "triton" and not triton:
            path = "reference"
        calls[name, path] += 1
        if path == "triton" and first.is_cuda:
            import torch

            with torch.cuda.device(first.device):  # Triton launches on the current device
                return load(path)(first, *args, **options)
        return load(path)(first, *args, **options)

    return cast(Function, dispatch)

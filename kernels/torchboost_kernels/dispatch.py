"""Chooses the implementation of a kernel from the device of its first argument.

A kernel has a reference, and some tuned paths: "numba" on the CPU, and "triton" or "cuda" (C++) on a GPU.
A GPU path is compared with the reference before its first use on each card. One that fails gives way to
the next, and the reference comes last.
"""

import functools
import importlib
import os
import threading
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar, cast

import torch

from . import gpu

VARIABLE = "TORCHBOOST_KERNELS"
_MODULES = {"numba": "cpu", "triton": "triton", "cuda": "cuda"}
_forced: ContextVar[str | None] = ContextVar("forced", default=None)
_trials = threading.RLock()

Function = TypeVar("Function", bound=Callable[..., Any])

calls: Counter[tuple[str, str]] = Counter()
"""How often each (kernel, path) has run, so that tests and benchmarks can tell which path they saw."""

_counters: ContextVar[tuple[Counter[tuple[str, str]], ...]] = ContextVar("counters", default=(calls,))

faults: dict[tuple[str, str, torch.device], str | None] = {}
"""What each (kernel, path, device) that has been tried was found to have wrong with it, or None."""


class SlowerPathWarning(RuntimeWarning):
    """A GPU path has failed, and another has taken its place."""


class Unsuited(Exception):
    """Raised by a path, before it changes anything, to leave a call to the next path."""


def forced_path(device: torch.device) -> str | None:
    """Return the path that `forced` or the environment variable asks for, if any.

    The variable's "triton" is meant for Triton's interpreter, so it is ignored on a GPU.
    """
    if path := _forced.get():
        return path
    path = os.environ.get(VARIABLE) or None
    if path not in (None, "reference", "triton"):
        raise ValueError(f"{VARIABLE} is {path!r}; set it to 'reference' or 'triton', or leave it unset")
    return None if path == "triton" and device.type == gpu.DEVICE_TYPE else path


@contextmanager
def forced(path: str) -> Iterator[None]:
    """Force a path in this thread, as the environment variable does. A kernel without it runs its reference."""
    token = _forced.set(path)
    try:
        yield
    finally:
        _forced.reset(token)


def count(name: str, path: str) -> None:
    for counter in _counters.get():
        counter[name, path] += 1


@contextmanager
def counting(*, isolated: bool = False) -> Iterator[Counter[tuple[str, str]]]:
    """Count the calls that this thread makes in the block. If `isolated`, no other counter sees them."""
    own: Counter[tuple[str, str]] = Counter()
    token = _counters.set((own,) if isolated else (own, *_counters.get()))
    try:
        yield own
    finally:
        _counters.reset(token)


class Kernel:
    """A function that runs the first of `paths` that serves its device, and otherwise its `reference`."""

    def __init__(self, reference: Callable[..., Any], paths: tuple[str, ...]) -> None:
        functools.update_wrapper(self, reference)
        self.name = reference.__name__
        self.paths = paths
        self.package = reference.__module__.rpartition(".")[0]
        self._loaded = {"reference": reference}

    def __call__(self, *arguments: Any) -> Any:
        first = arguments[0]
        device = (first[0] if isinstance(first, tuple) else first).device
        for path in self._candidates(device):
            try:
                result = self._run(path, device, arguments)
            except Unsuited:
                continue
            count(self.name, path)
            return result
        count(self.name, "reference")
        return self._loaded["reference"](*arguments)

    def _candidates(self, device: torch.device) -> Iterator[str]:
        path = forced_path(device) or ("numba" if device.type == "cpu" else None)
        if path is not None:
            if path in self.paths:
                yield path
        elif device.type == gpu.DEVICE_TYPE:
            for path in self.paths:
                if path != "numba" and self._is_trusted(path, device):
                    yield path

    def _run(self, path: str, device: torch.device, arguments: tuple[Any, ...]) -> Any:
        if path not in self._loaded:
            module = importlib.import_module(f"{self.package}.{_MODULES[path]}")
            self._loaded[path] = getattr(module, self.name)
        if path == "triton" and device.type == gpu.DEVICE_TYPE:
            with gpu.card_of(device).current():  # which is where Triton launches
                return self._loaded[path](*arguments)
        return self._loaded[path](*arguments)

    def _is_trusted(self, path: str, device: torch.device) -> bool:
        def compare() -> None:
            from .check import compare_with_reference

            compare_with_reference(self, path, device)

        return passes_trial(self.name, path, device, compare)


def kernel(reference: Function, *paths: str) -> Function:
    """Wrap a reference, so that one of these tuned paths runs in its place."""
    return cast(Function, Kernel(reference, paths))


def passes_trial(name: str, path: str, device: torch.device, trial: Callable[[], None]) -> bool:
    """Run `trial` once for this device, and remember whether it raised."""
    with _trials:
        if (name, path, device) not in faults:
            try:
                with counting(isolated=True):
                    trial()
            except torch.OutOfMemoryError:  # that says nothing about the path
                raise
            except Exception as error:
                give_up(name, path, device, error)
            else:
                faults[name, path, device] = None
    return faults[name, path, device] is None


def give_up(name: str, path: str, device: torch.device, error: Exception) -> None:
    """Stop using a path for one kernel. A missing compiler fails them all, so only a path's first fault warns."""
    is_first = not any(fault for (_, other, _), fault in faults.copy().items() if other == path)
    fault = " ".join(f"{type(error).__name__}: {error}".split())[:400]
    faults[name, path, device] = fault
    if is_first:
        what = f"{path!r} path" if name == path else f"{path!r} path for {name}"
        warnings.warn(
            f"torchboost's {what} does not work on {gpu.card_of(device).name}, so a slower "
            f"path with the same results takes its place. `torchboost check` lists the paths in use. {fault}",
            SlowerPathWarning,
            stacklevel=2,
        )

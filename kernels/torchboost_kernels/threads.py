"""Runs Numba kernels on a thread pool.

Numba's own `prange` kills forked children under OpenMP and aborts on concurrent callers under its
workqueue, so kernels release the GIL and take a range of items instead.
"""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any

import torch
from numba import njit

jit = njit(nogil=True, cache=True, error_model="numpy")
inline = njit(forceinline=True, error_model="numpy", _nrt=False)  # helpers that allocate nothing

# Handing work to a sleeping thread takes about as long as this many cycles of it.
_CYCLES_PER_THREAD = 400_000


def _new_pool() -> None:
    global _pool
    _pool = ThreadPoolExecutor(max_workers=1024, thread_name_prefix="torchboost")  # started on demand


_pool: ThreadPoolExecutor
_new_pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_new_pool)


def thread_count(cycles: float) -> int:
    """How many threads a job of roughly this many processor cycles can use."""
    return max(1, min(torch.get_num_threads(), int(cycles // _CYCLES_PER_THREAD)))


def spread(function: Callable[..., None], items: int, cycles: float, *args: Any) -> None:
    """Call `function(*args, start, stop)` on consecutive shares of `range(items)`, in parallel."""
    threads = min(items, thread_count(cycles))
    if threads <= 1:
        function(*args, 0, items)
        return
    ends = [items * share // threads for share in range(threads + 1)]
    others = [_pool.submit(function, *args, start, stop) for start, stop in zip(ends[1:], ends[2:])]
    try:
        function(*args, 0, ends[1])
    finally:
        wait(others)
    for other in others:
        other.result()

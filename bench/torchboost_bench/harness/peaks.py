"""Measuring the peak memory that a piece of work adds."""

import ctypes
import gc
import re
from collections.abc import Callable
from pathlib import Path

import torch


def process_memory(field: str) -> int:
    """Return the bytes of a field of Linux's process status, such as VmRSS."""
    status = Path("/proc/self/status").read_text()
    return 1024 * int(re.findall(rf"{field}:\s+(\d+)", status)[0])


def added_memory(work: Callable[[], object]) -> int | None:
    """Run `work` and return how many bytes the resident set rose, or None without Linux and glibc."""
    try:
        ctypes.CDLL("libc.so.6").malloc_trim(0)  # or freed pages hide the rise
        Path("/proc/self/clear_refs").write_text("5")
    except OSError:
        work()
        return None
    before = process_memory("VmRSS")
    work()
    return process_memory("VmHWM") - before


def peak_on(device: torch.device, work: Callable[[], object]) -> int | None:
    """Run `work` and return the most bytes that it added. On a GPU, only torch's own memory is counted."""
    gc.collect()
    if device.type != "cuda":
        return added_memory(work)
    torch.cuda.reset_peak_memory_stats(device)
    before = torch.cuda.memory_allocated(device)
    work()
    return torch.cuda.max_memory_allocated(device) - before

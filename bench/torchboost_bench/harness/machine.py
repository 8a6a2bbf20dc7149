"""The hardware, the versions, and what the device can do at best."""

import contextlib
import platform
import re
from collections.abc import Iterator
from functools import partial
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
import torch
from threadpoolctl import threadpool_limits

import torchboost as tb

from . import peers
from .measure import Bench, Work
from .results import Result

_PACKAGES = "torch numba triton numpy highspy cvxpylayers scikit-learn lightgbm xgboost xgboost-cpu py-boost"


def describe(device: torch.device) -> dict[str, Any]:
    versions = {"python": platform.python_version(), "torchboost": tb.__version__}
    for package in _PACKAGES.split():
        with contextlib.suppress(metadata.PackageNotFoundError):
            versions[package] = metadata.version(package)
    return {
        "cpu": f"{_processor()} ({torch.backends.cpu.get_cpu_capability()})",
        "threads": torch.get_num_threads(),
        "gpu": torch.cuda.get_device_name(device) if device.type == "cuda" else None,
        "versions": versions,
        "peers": peers.census(device),
    }


def _processor() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    names = re.findall(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else []
    return names[0] if names else platform.machine()


@contextlib.contextmanager
def threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        with threadpool_limits(count):
            yield
    finally:
        torch.set_num_threads(before)


def limits(bench: Bench) -> Iterator[Result]:
    yield _copy_rate(bench)
    yield _matrix_rate(bench)


def _copy_rate(bench: Bench) -> Result:
    source = torch.ones(bench.sizes["copy_bytes"] // 4, device=bench.device)
    target = torch.empty_like(source)
    result = bench.race("copy", {"torch": partial(target.copy_, source)})
    bench.limits["bytes"] = 2 * source.nbytes / result.seconds
    result.figures["GB/s, read and written"] = bench.limits["bytes"] / 1e9
    return result


def _matrix_rate(bench: Bench) -> Result:
    side = bench.scaled("matrix_side", 4 if bench.on_gpu else 1)
    matrix = torch.rand(side, side, device=bench.device)
    contenders: dict[str, Work] = {"torch": partial(torch.matmul, matrix, matrix)}
    if not bench.on_gpu:
        contenders["numpy"] = partial(np.matmul, matrix.numpy(), matrix.numpy())
    result = bench.race(f"float32 product, {side} x {side}", contenders)
    fastest = min(result.timing_of(name).median for name in contenders)
    bench.limits["operations"] = 2 * side**3 / fastest
    result.figures["GFLOP/s"] = bench.limits["operations"] / 1e9
    return result


def with_shares(result: Result, bench: Bench, moved: float, operations: float = 0) -> Result:
    """Add the work's share of the copy bandwidth and, counted as dense arithmetic, of the matrix rate."""
    if "bytes" in bench.limits:
        result.figures["share of copy rate"] = moved / result.seconds / bench.limits["bytes"]
    if operations and "operations" in bench.limits:
        result.figures["share of matrix rate"] = operations / result.seconds / bench.limits["operations"]
    return result

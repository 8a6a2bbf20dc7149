"""The hardware, the versions, and what the device can do at best."""

import contextlib
import platform
import re
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path

import torch
from threadpoolctl import threadpool_limits

import torchboost

from .measure import Bench, Result

_PACKAGES = "torch numba triton numpy highspy cvxpylayers scikit-learn lightgbm xgboost xgboost-cpu"


def describe(device: torch.device) -> dict[str, object]:
    cpuinfo = Path("/proc/cpuinfo")
    names = re.findall(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else []
    versions = {"python": platform.python_version(), "torchboost": torchboost.__version__}
    for package in _PACKAGES.split():
        with contextlib.suppress(metadata.PackageNotFoundError):
            versions[package] = metadata.version(package)
    return {
        "cpu": f"{names[0] if names else platform.machine()} ({torch.backends.cpu.get_cpu_capability()})",
        "threads": torch.get_num_threads(),
        "gpu": torch.cuda.get_device_name(device) if device.type == "cuda" else None,
        "versions": versions,
    }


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
    source = torch.ones(bench.sizes["copy_bytes"] // 4, device=bench.device)
    target = torch.empty_like(source)
    side = bench.sizes["matrix_side"] * (4 if bench.on_gpu else 1)
    copy = bench.race("copy", {"torch": lambda: target.copy_(source)})
    bench.limits["bytes"] = 2 * source.nbytes / copy.seconds
    copy.figures["GB/s, read and written"] = bench.limits["bytes"] / 1e9
    yield copy
    matrix = torch.rand(side, side, device=bench.device)
    peers = {"torch": lambda: matrix @ matrix} | (
        {} if bench.on_gpu else {"numpy": lambda: matrix.numpy() @ matrix.numpy()}
    )
    product = bench.race(f"float32 product, {side} x {side}", peers)
    bench.limits["operations"] = (
        2 * side**3 / min(timing.median for timing in product.timings.values() if timing)
    )
    product.figures["GFLOP/s"] = bench.limits["operations"] / 1e9
    yield product


def with_shares(result: Result, bench: Bench, moved: float, operations: float = 0) -> Result:
    """Add the work's share of the copy bandwidth and, counted as dense arithmetic, of the matrix rate."""
    result.figures["share of copy rate"] = moved / result.seconds / bench.limits["bytes"]
    if operations:
        result.figures["share of matrix rate"] = operations / result.seconds / bench.limits["operations"]
    return result

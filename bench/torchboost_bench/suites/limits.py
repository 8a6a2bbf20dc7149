"""The device's limits: the rates of a plain copy and of a float32 product."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import torch

from ..harness.measure import Bench, Work
from ..harness.results import Result


def run(bench: Bench) -> Iterator[Result]:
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

"""A scan of every rule, beside a scan of every stump."""

from collections.abc import Iterator
from functools import partial

import torch
from torch import Tensor

import torchboost as tb

from . import data
from .data import Table
from .measure import Bench, require
from .results import Result

_FEATURES_FOR_THREE_TESTS = 16


def scans(bench: Bench) -> Iterator[Result]:
    table = bench.own_table or data.titled_table(bench.sizes["rows"], bench.sizes["features"])
    yield _two_tests(bench, table)

    columns = min(table.X.shape[1], 3 if bench.quick else _FEATURES_FOR_THREE_TESTS)
    rules = tb.Rules(torch.from_numpy(table.X[:, :columns]).to(bench.device), tests=3)
    matrix = rules.mistakes(table.y)
    name = f"a scan of the rules of three tests, {len(table.X):,} x {columns}"
    result = bench.race(
        name, {"torchboost": partial(matrix.argmin, _weights(bench, table))}, bench.long_repeats
    )
    yield result.rate("hypotheses", matrix.shape[0])


def _two_tests(bench: Bench, table: Table) -> Result:
    rules = tb.Rules(torch.from_numpy(table.X).to(bench.device), tests=2)
    matrix = rules.mistakes(table.y)
    stumps = data.stumps_of(table.X, bench.device).mistakes(table.y)
    q = _weights(bench, table)
    loss, best = matrix.argmin(q)
    is_wrong = rules.predict(best[None])[0].cpu() != torch.from_numpy(table.y)
    require(
        torch.isclose(loss.cpu(), q.cpu()[is_wrong].sum()), "the best rule has the loss that was reported"
    )

    contenders = {"torchboost": partial(matrix.argmin, q), "a scan of the stumps": partial(stumps.argmin, q)}
    result = bench.race(f"a scan of the rules of two tests, {table.title}", contenders)
    ratio = result.slower_than("a scan of the stumps")
    result.figures["stump scans"] = ratio
    result.rate("hypotheses", matrix.shape[0])
    return result.aim(
        "at most 40 stump scans and 256 MB", ratio <= 40 and (result.ours.peak_bytes or 0) < 256e6
    )


def _weights(bench: Bench, table: Table) -> Tensor:
    return data.weights(1, len(table.y))[0].double().to(bench.device)

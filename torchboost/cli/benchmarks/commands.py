"""Whole commands, each in a process of its own, and the time that a first run spends compiling."""

import json
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

import torchboost as tb

from . import data, probes
from .jobs import rows_for_a_vote
from .measure import Bench, Work, require, summary
from .peers import installed
from .results import Result, Timing

_NO_DUCKDB = "duckdb is not installed"


def _torchboost(*arguments: str) -> str:
    return probes.python("-m", "torchboost", *arguments)


def _timed(bench: Bench, name: str, work: Work, repeats: int) -> Result:
    """With no peak memory, since the work is another process's."""
    return Result(name, {"torchboost": summary([bench.seconds_of(work) for _ in range(repeats)])})


def _demo_arguments(bench: Bench, folder: str) -> list[str]:
    return ["demo", "--json", "--plot", f"{folder}/demo.png", "--device", str(bench.device)]


def whole_commands(bench: Bench) -> Iterator[Result]:
    result = _timed(bench, "torchboost --help", partial(_torchboost, "--help"), bench.repeats)
    yield result.aim("under 0.5 s", result.seconds < 0.5)
    if not installed("duckdb"):
        yield Result.skipped("torchboost demo and torchboost sweep", _NO_DUCKDB)
        return
    with tempfile.TemporaryDirectory() as folder:
        yield _demo(bench, folder)
        yield _sweep(bench, folder)


def _demo(bench: Bench, folder: str) -> Result:
    def demo() -> None:
        entries = json.loads(_torchboost(*_demo_arguments(bench, folder)))["results"]
        require(all(entry["verdict"] == "BOOSTABLE" for entry in entries), "every ratio is boostable")

    if not bench.quick:
        demo()  # fills the caches
    result = _timed(bench, "torchboost demo", demo, bench.long_repeats)
    return result.aim("under 30 s", result.seconds < 30)


def _sweep(bench: Bench, folder: str) -> Result:
    table = data.titled_table(rows_for_a_vote(bench), bench.sizes["features"])
    path = f"{folder}/table.csv"
    header = ",".join([*(f"x{place}" for place in range(table.X.shape[1])), "y"])
    np.savetxt(path, np.column_stack([table.X, table.y]), "%.6g", ",", header=header, comments="")
    rounds = str(bench.sizes["rounds"])
    sweep = partial(
        _torchboost, "sweep", path, "--target", "y", "--rounds", rounds, "--device", str(bench.device)
    )
    name = f"torchboost sweep, a CSV of {table.title}, 17 costs, {rounds} rounds"
    return _timed(bench, name, sweep, bench.longest_repeats)


def first_runs(bench: Bench) -> Iterator[Result]:
    """Each is timed once, with empty caches."""
    with tempfile.TemporaryDirectory() as folder:
        yield _first_prediction(bench, folder)
    if bench.quick:
        yield Result.skipped("compiling in a first-ever fit and demo", "they have no quick size")
        return
    with tempfile.TemporaryDirectory() as folder:
        seconds = probes.ask(probes.compiling_a_fit, **_empty_caches(folder))
        yield Result("compiling in a first-ever fit", {"torchboost": Timing.once(seconds)})
    if not installed("duckdb"):
        yield Result.skipped("compiling in a first-ever demo", _NO_DUCKDB)
    else:
        with tempfile.TemporaryDirectory() as folder:
            yield from _first_demo(bench, folder)


def _empty_caches(folder: str) -> dict[str, str]:
    return {name: f"{folder}/{name}" for name in ("NUMBA_CACHE_DIR", "TRITON_CACHE_DIR", "MPLCONFIGDIR")}


def _first_prediction(bench: Bench, folder: str) -> Result:
    X, y = data.cancer()
    model = Path(folder, "model.safetensors")
    rows = Path(folder, "rows.npy")
    tb.BoostClassifier(max_iter=20, device=bench.device, verbose=False).fit(X, y).save(model)
    np.save(rows, X)
    seconds = probes.ask(probes.compiling_a_prediction, model, rows, **_empty_caches(folder))
    result = Result(
        "compiling in a saved classifier's first prediction", {"torchboost": Timing.once(seconds)}
    )
    return result.aim("under 2 s", seconds < 2)


def _first_demo(bench: Bench, folder: str) -> Iterator[Result]:
    start = time.perf_counter()
    compiling = probes.ask(
        probes.compiling_a_command, *_demo_arguments(bench, folder), **_empty_caches(folder)
    )
    whole = time.perf_counter() - start
    result = Result("compiling in a first-ever demo", {"torchboost": Timing.once(compiling)})
    yield result.aim("under 10 s", compiling < 10)
    result = Result("a first-ever demo, with compilation", {"torchboost": Timing.once(whole)})
    yield result.aim("under 60 s", whole < 60)

"""Whole commands, each in a process of its own, and the time that a first run spends compiling."""

import json
import tempfile
import time
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path

import numpy as np

import torchboost as tb

from . import data, probes
from .measure import Bench, Work, require, summary
from .peers import installed
from .results import Result, Timing

_NO_DUCKDB = "duckdb is not installed"


def _torchboost(*arguments: str) -> str:
    return probes.python("-m", "torchboost", *arguments)


def _raced(bench: Bench, name: str, contenders: Mapping[str, Work], repeats: int) -> Result:
    """Time the contenders in turns. There is no peak memory, since the work is another process's."""
    turns = [[bench.seconds_of(work) for work in contenders.values()] for _ in range(repeats)]
    return Result(name, {label: summary(list(seconds)) for label, seconds in zip(contenders, zip(*turns))})


def _demo_arguments(bench: Bench, folder: str) -> list[str]:
    return ["demo", "--json", "--plot", f"{folder}/demo.png", "--device", str(bench.device)]


def whole_commands(bench: Bench) -> Iterator[Result]:
    result = _raced(bench, "torchboost --help", {"torchboost": partial(_torchboost, "--help")}, bench.repeats)
    yield result.aim("under 0.5 s", result.seconds < 0.5)
    if not installed("duckdb"):
        yield Result.skipped("torchboost demo and torchboost sweep", _NO_DUCKDB)
        return
    with tempfile.TemporaryDirectory() as folder:
        yield _demo(bench, folder)
        yield from _sweeps(bench, folder)


def _demo(bench: Bench, folder: str) -> Result:
    def demo() -> None:
        entries = json.loads(_torchboost(*_demo_arguments(bench, folder)))["results"]
        require(all(entry["verdict"] == "BOOSTABLE" for entry in entries), "every ratio is boostable")

    if not bench.quick:
        demo()  # fills the caches
    result = _raced(bench, "torchboost demo", {"torchboost": demo}, bench.long_repeats)
    return result.aim("under 30 s", result.seconds < 30)


def _sweeps(bench: Bench, folder: str) -> Iterator[Result]:
    def sweep(*arguments: str) -> str:
        return _torchboost("sweep", *arguments, "--target", "y", "--device", str(bench.device))

    if bench.data:
        imports = "import torchboost.cli.sweep, torchboost.estimators.boost_classifier, duckdb, numba"
        contenders = {
            "torchboost": partial(sweep, str(bench.data / "bank.csv.gz"), "--drop", "duration"),
            "its imports alone": partial(probes.python, "-c", imports),
        }
        result = _raced(bench, "torchboost sweep on bank", contenders, bench.repeats)
        result.figures["seconds beyond the imports"] = beyond = (
            result.seconds - result.timing_of("its imports alone").median
        )
        yield result.aim("under 3 s beyond the imports", beyond < 3)

    table = data.titled_table(bench.scaled("rows", 5), bench.sizes["features"])
    path = f"{folder}/table.parquet"
    columns = {f"x{index}": np.ascontiguousarray(column) for index, column in enumerate(table.X.T)} | {
        "y": table.y
    }
    installed("duckdb").connect().register("generated", columns).table("generated").write_parquet(path)
    contenders = {"torchboost": partial(sweep, path), "with --no-game": partial(sweep, path, "--no-game")}
    result = _raced(
        bench, f"torchboost sweep, a Parquet file of {table.title}", contenders, bench.long_repeats
    )
    result.figures["the game's share"] = share = 1 - 1 / result.slower_than("with --no-game")
    yield result.aim("under 30 s", result.seconds < 30).aim("a quarter at most for the game", share <= 0.25)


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

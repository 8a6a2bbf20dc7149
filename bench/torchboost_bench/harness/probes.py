"""Measurements that need a new process. `in_new_process` starts this module, which prints one number."""

import contextlib
import io
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from numba.core import event

import torchboost as tb
from torchboost.cli import main

from . import data
from .measure import Work, require
from .peaks import added_memory, process_memory


def child_environment() -> dict[str, str]:
    """Return variables that give another Python this process's packages and number of threads."""
    threads = str(torch.get_num_threads())
    inherited = {
        "PYTHONPATH": os.pathsep.join(sys.path),
        "OMP_NUM_THREADS": threads,
        "MKL_NUM_THREADS": threads,
    }
    return os.environ | inherited


def run_python(*arguments: str, **environment: str) -> str:
    """Run another Python, and return what it printed."""
    command = [sys.executable, "-P", *arguments]  # -P keeps a checkout in the working folder off the path
    done = subprocess.run(command, env=child_environment() | environment, capture_output=True, text=True)
    require(done.returncode == 0, f"the command succeeds, but it printed: {done.stderr[-2000:]}")
    return done.stdout


def in_new_process(probe: Callable[..., float], *arguments: object, **environment: str) -> float:
    return float(run_python("-m", __name__, probe.__name__, *map(str, arguments), **environment))


def compiling_a_command(*arguments: str) -> float:
    return _seconds_compiling(lambda: require(main(arguments) == 0, "the command succeeds"))


def compiling_a_prediction(model: str, rows: str) -> float:
    return _seconds_compiling(lambda: tb.load(model).predict(np.load(rows)))


def compiling_a_fit() -> float:
    return _seconds_compiling(lambda: tb.BoostClassifier(verbose=False).fit(*data.cancer()))


def _seconds_compiling(work: Work) -> float:
    """Return the seconds that Numba compiles during `work`. A kernel compiled inside another counts once."""
    seconds: list[float] = []
    with (
        event.install_timer("numba:compiler_lock", seconds.append),
        contextlib.redirect_stdout(io.StringIO()),
    ):
        work()
    return sum(seconds)


def peak_of_a_pool_in_chunks(hypotheses: str, points: str) -> float:
    shape = int(hypotheses), int(points)
    planted = next(data.random_labels(1, shape[1]))[0]
    pool = tb.Pool.from_chunks(data.random_labels(*shape))
    loss, index = pool.mistakes(planted).argmin(data.weights(1, pool.points))
    require(index == 0 and loss == 0, "the planted hypothesis is found")
    return process_memory("VmHWM")


def added_by_a_mapped_pool(hypotheses: str, points: str, budget: str) -> float:
    y = torch.arange(int(points)) % 2
    memory = int(budget)

    def boost_from(path: str) -> None:
        tb.boost(tb.Pool.open(path, memory=memory), y, rounds=64, memory=memory)

    with tempfile.TemporaryDirectory() as folder:
        tb.Pool.write(f"{folder}/pool", data.random_labels(int(hypotheses), len(y)))
        tb.boost(tb.Pool.from_chunks(data.random_labels(8192, len(y))), y, rounds=4)  # loads the kernels
        added = added_memory(partial(boost_from, f"{folder}/pool"))
    if added is None:
        raise OSError("the peak memory cannot be read on this system")
    return added


if __name__ == "__main__":
    print(globals()[sys.argv[1]](*sys.argv[2:]))

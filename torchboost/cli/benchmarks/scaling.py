"""How time and memory grow with rows, hypotheses, costs and threads."""

import json
import tempfile
from collections.abc import Callable, Iterator

import torch

import torchboost as tb
from torchboost.boosting.game.settings import memory_needed

from . import data
from .jobs import python
from .machine import threads
from .measure import Bench, Result, Work, added_memory, process_memory, require

_ROUNDS = 16


def growth(bench: Bench) -> Iterator[Result]:
    rows = bench.sizes["rows"] // 2
    hypotheses = bench.sizes["hypotheses"]

    def stumps(count: int) -> tuple[tb.Stumps, torch.Tensor]:
        X, y = map(torch.from_numpy, data.table(count))
        return tb.Stumps(X.to(bench.device)), y

    def pool(count: int) -> tuple[tb.Pool, torch.Tensor]:
        points = bench.sizes["points"] // 4
        return tb.Pool.from_chunks(
            torch.from_numpy(chunk).to(bench.device) for chunk in data.random_labels(count, points)
        ), torch.arange(points) % 2

    yield from _series(bench, "rows", [(size, *stumps(size), 8) for size in (rows // 10, rows, 10 * rows)])
    yield from _series(
        bench,
        "hypotheses",
        [(size, *pool(size), 8) for size in (hypotheses // 10, hypotheses, 10 * hypotheses)],
    )
    table = stumps(rows)
    yield from _series(bench, "costs", [(size, *table, size) for size in (2, 20, 200)])


def _series(
    bench: Bench, axis: str, jobs: list[tuple[int, tb.Stumps | tb.Pool, torch.Tensor, int]]
) -> Iterator[Result]:
    def work(source: tb.Stumps | tb.Pool, y: torch.Tensor, problems: int) -> Work:
        return lambda: tb.boost(
            source, y, tb.binary_costs(1, data.ratios(problems)), rounds=_ROUNDS, tol=0, working_set=False
        )

    timings = bench.race("", {f"{size:,} {axis}": (work(*job), _ROUNDS) for size, *job in jobs}).timings  # type: ignore[arg-type]
    before = None
    for (size, source, _, problems), (name, timing) in zip(jobs, timings.items()):
        assert timing is not None
        shared, each = memory_needed(source, problems, 2, slack=0, working_set=False)
        result = Result(
            f"a round with {name}",
            {"torchboost": timing},
            {"MB by the formula": (shared + problems * each) / 1e6},
            series=(axis, size),
        )
        if before is not None:
            grown = {
                "time grew": timing.median / before.median,
                "memory grew": (timing.peak_bytes or 0) / max(before.peak_bytes or 0, 2**20),
            }
            result.figures |= grown
            result.aim("at most 12x", max(grown.values()) <= 12)
        before = timing
        yield result


def second_thread(bench: Bench) -> Iterator[Result]:
    if bench.on_gpu or torch.get_num_threads() < 2:
        return
    points = bench.sizes["points"]
    X, y = data.table(bench.sizes["rows"])
    side = bench.sizes["matrix_side"]
    mistakes = tb.Pool.from_chunks(data.random_labels(bench.sizes["hypotheses"], points)).mistakes(
        torch.arange(points) % 2
    )
    q = data.weights(64, points)
    stumps = tb.Stumps(X)
    costs = tb.binary_costs(1, data.ratios(64))
    matrix = torch.rand(side, side)
    games = torch.rand(bench.sizes["games"] // 4, 10, 10, dtype=torch.float64)
    works: dict[str, Work] = {
        "torch's matrix product": lambda: matrix @ matrix,
        "pool argmin, 64 problems": lambda: mistakes.argmin(q),
        "stump rounds, 64 costs": lambda: tb.boost(stumps, y, costs, rounds=_ROUNDS, tol=0),
        "10 x 10 games": lambda: tb.solve_game(games),
    }

    def on(count: int, work: Work) -> Callable[[], None]:
        def run() -> None:
            torch.set_num_threads(count)
            work()

        return run

    for name, work in works.items():
        with threads(2):
            result = bench.race(
                f"a second thread: {name}", {"two threads": on(2, work), "one thread": on(1, work)}
            )
        yield result.against("one thread")


def large_pools(bench: Bench) -> Iterator[Result]:
    """In processes of their own, so that the whole process's peak is theirs."""
    if bench.on_gpu:
        return
    hypotheses = 32 * bench.sizes["hypotheses"]
    points = bench.sizes["points"] // 4
    size = hypotheses * points // 8
    whole = json.loads(
        python("-c", f"from torchboost.cli.benchmarks.scaling import _in_chunks; _in_chunks({hypotheses}, {points})")
    )
    yield Result(
        f"{hypotheses:,} x {points:,}, fed in chunks and searched",
        figures={"pool MB": size / 1e6, "process MB": whole / 1e6},
    ).aim("under 1,500 MB", whole < 1.5e9)
    budget = max(size // 8, 2**25)
    added = json.loads(
        python("-c", f"from torchboost.cli.benchmarks.scaling import _mapped; _mapped({hypotheses}, {points}, {budget})")
    )
    yield Result(
        "the same pool, mapped from a file and boosted",
        figures={"budget MB": budget / 1e6, "added MB": added / 1e6},
    ).aim("within the budget", added <= budget)


def _in_chunks(hypotheses: int, points: int) -> None:
    y = next(data.random_labels(1, points))[0]
    loss, index = (
        tb.Pool.from_chunks(data.random_labels(hypotheses, points))
        .mistakes(y)
        .argmin(data.weights(1, points))
    )
    require(index == 0 and loss == 0, "the planted hypothesis is found")
    print(process_memory("VmHWM"))


def _mapped(hypotheses: int, points: int, budget: int) -> None:
    y = torch.arange(points) % 2
    with tempfile.TemporaryDirectory() as folder:
        tb.Pool.write(f"{folder}/pool", data.random_labels(hypotheses, points))
        tb.boost(tb.Pool.from_chunks(data.random_labels(8192, points)), y, rounds=4)  # loads the kernels
        print(
            added_memory(
                lambda: tb.boost(tb.Pool.open(f"{folder}/pool", memory=budget), y, rounds=64, memory=budget)
            )
        )

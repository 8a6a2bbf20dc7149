"""Everything that needs a GPU, in under eight minutes, from a bare checkout: `python -m bench.gpu`.

Each stage runs in a process of its own with a time limit, so a crash or a hang costs only that stage.
"""

import argparse
import contextlib
import functools
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

import torchboost as tb
from torchboost.cli.benchmarks import data, machine, report, suites
from torchboost.cli.benchmarks.measure import Bench, Result, installed
from torchboost.runtime.devices import device_of
from torchboost_kernels import check, dispatch

from . import ROOT

Fit = Callable[[torch.device], list[Tensor]]


def kernels(bench: Bench) -> Iterator[Result]:
    for case in check.cases(bench.sizes["rule_points"] + 3):
        yield _verdict(f"kernel: {case.name}", functools.partial(case.check, bench.device))


def fits(bench: Bench) -> Iterator[Result]:
    """Each kind of fit twice on the device, which must agree to the bit, and once on the CPU's own kernels."""

    def compare(fit: Fit) -> str:
        first, second = ([part.cpu() for part in fit(bench.device)] for _ in range(2))
        torch.testing.assert_close(first, second, rtol=0, atol=0, msg="two runs on the device differ")
        with dispatch.forced("numba"):
            expected = fit(torch.device("cpu"))
        torch.testing.assert_close(first, expected, rtol=1e-6, atol=1e-8)
        return "repeatable, and " + (
            "the CPU's bits" if all(map(torch.equal, first, expected)) else "within 1e-6 of the CPU"
        )

    for name, fit in whole_fits(bench.sizes["rule_points"], bench.sizes["rounds"] // 2).items():
        yield _verdict(f"fit: {name}", functools.partial(compare, fit))


def whole_fits(rows: int, rounds: int) -> dict[str, Fit]:
    X, y = map(torch.from_numpy, data.table(rows, 10))
    X[::7, 0] = torch.nan
    three = torch.from_numpy(data.table(rows, 10, 3)[1])
    costs = tb.binary_costs(1, [0.3, 2.0])
    rules = torch.cat([torch.from_numpy(chunk) for chunk in data.rules(8200, X[:200].numpy())])
    games = torch.rand(20, 5, 7, generator=torch.Generator().manual_seed(0))

    def game(
        hypotheses: Callable[[torch.device], tb.Oracle], new: Tensor, labels: Tensor, **settings: Any
    ) -> Fit:
        def fit(device: torch.device) -> list[Tensor]:
            result = tb.boost(hypotheses(device), labels, rounds=rounds, tol=0, **settings)
            return [result.lower, result.upper, result.ensemble.votes(new.to(device))]

        return fit

    def vote(hypotheses: Callable[[torch.device], tb.Oracle], labels: Tensor) -> Fit:
        def fit(device: torch.device) -> list[Tensor]:
            fitted = tb.fit_vote(hypotheses(device), labels, penalty=0.1, tol=1e-7)
            return [fitted.objective]  # the optimum is unique, and the way to it is not

        return fit

    def classifier(labels: Tensor) -> Fit:
        return lambda device: [
            torch.from_numpy(
                tb.BoostClassifier(max_iter=rounds, max_depth=3, device=device)
                .fit(X, labels)
                .predict_proba(X)
            )
        ]

    found = {
        "stumps": game(lambda device: tb.Stumps(X.to(device)), X, y, costs=costs),
        "stumps, 3 classes": game(lambda device: tb.Stumps(X.to(device)), X, three),
        "stumps with slack": game(lambda device: tb.Stumps(X.to(device)), X, y, slack=0.2),
        "trees": game(lambda device: tb.Trees(X.to(device), depth=2), X, y),
        "pool": game(lambda device: tb.Pool(rules[:300].to(device)), rules[:300], y[:200], costs=costs),
        "pool, 3 classes": game(
            lambda device: tb.Pool(rules[:20].to(device) * 2), rules[:20] * 2, three[:200]
        ),
        "streamed pool with a working set": game(lambda device: _in_pieces(rules, device), rules, y[:200]),
        "vote of stumps": vote(lambda device: tb.Stumps(X[:, :3].to(device), bins=8), three),
        "vote of a pool": vote(lambda device: tb.Pool(rules[:40].to(device)), y[:200]),
        "classifier": classifier(y),
        "classifier, 3 classes": classifier(three),
        "games": lambda device: [tb.solve_game(games.to(device)).value],
    }
    if installed("highspy"):
        found["exact p*"] = lambda device: [
            tb.boost(tb.Pool(rules[:40, :64].to(device)), y[:64], method="lp").upper
        ]
    return found


def _in_pieces(rules: Tensor, device: torch.device) -> tb.Pool:
    pool = tb.Pool(rules, device=device)
    pool._segments = list(pool._segments[0].split(pool.nbytes // 5))  # so that both buffers are reused
    return pool


def tiles(bench: Bench) -> Iterator[Result]:
    """What the autotuner measures for each tile size, on the benchmark's work."""
    from torchboost_kernels.histogram import cuda as histograms
    from torchboost_kernels.pool import cuda as pools

    bits = torch.randint(
        256,
        (1, bench.sizes["hypotheses"] // 32, bench.sizes["points"] // 8, 32),
        dtype=torch.uint8,
        device=bench.device,
    )
    bins = torch.randint(256, (50, bench.sizes["rows"]), dtype=torch.uint8, device=bench.device)
    for problems in 1, 8, 64:
        pools.pool_sums(
            bits, torch.ones(problems, bench.sizes["points"], dtype=torch.int32, device=bench.device)
        )
        weights = torch.randint(2**19, (problems, bins.shape[1]), dtype=torch.int32, device=bench.device)
        histograms.histogram(bins, torch.arange(50, device=bench.device), weights, None, (1, 256), True)
        for name, tuner in ("pool", pools._pool_sums), ("histogram", histograms._by_either):
            times = {
                f"ms at {config.kwargs}": each[0]
                for config, each in getattr(tuner, "configs_timings", {}).items()
            }
            yield Result(
                f"tiles: {name}, {problems} problem(s)",
                figures={"chosen": str(tuner.best_config.kwargs), **times},
            )


def against_the_cpu(bench: Bench) -> Iterator[Result]:
    X, y = map(torch.from_numpy, data.table(25 * bench.sizes["rows"]))
    costs = tb.binary_costs(1, data.ratios(64))
    rounds = max(4, bench.sizes["rounds"] // 8)
    places = {"torchboost": tb.Stumps(X.to(bench.device)), "torchboost on the CPU": tb.Stumps(X)}
    contenders = {
        name: (functools.partial(tb.boost, stumps, y, costs, rounds=rounds, tol=0), rounds)
        for name, stumps in places.items()
    }
    yield bench.race(f"stump round, {len(X):,} x 50, 64 costs", contenders, repeats=2).against(
        "torchboost on the CPU", target=20
    )


def _verdict(name: str, attempt: Callable[[], str]) -> Result:
    try:
        return Result(name, figures={"result": attempt()}).aim("agrees", True)
    except Exception as error:
        return Result(
            name, figures={"result": " ".join(f"{type(error).__name__}: {error}".split())[:500]}
        ).aim("agrees", False)


# stage: (its suites, its time limit in seconds)
STAGES: dict[str, tuple[list[suites.Suite], int]] = {
    "kernels": ([kernels], 70),
    "fits": ([fits], 90),
    "pool": ([machine.limits, suites.SUITES["pool"]], 60),
    "stumps": ([machine.limits, suites.SUITES["hedge"], against_the_cpu, suites.SUITES["stumps"]], 100),
    "games": ([suites.SUITES["games"]], 40),
    "fit": ([suites.SUITES["fit"]], 70),
    "tiles": ([tiles], 40),
}


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.gpu", description=__doc__)
    parser.add_argument(
        "stages",
        nargs="*",
        default=list(STAGES),
        metavar="STAGE",
        help=f"any of {', '.join(STAGES)} (default: all)",
    )
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--quick", action="store_true", help="tiny sizes")
    parser.add_argument("--output", type=Path, default=Path("bench-results"), metavar="FOLDER")
    options = parser.parse_args()
    try:
        device = device_of(options.device)
        stages = {name: STAGES[name] for name in options.stages}
    except (ValueError, KeyError) as error:
        parser.error(f"there is no stage {error}" if isinstance(error, KeyError) else str(error))
    if len(stages) == 1:
        return _run_stage(options.stages[0], device, options.quick, options.output)
    codes = {}
    for name, (_, limit) in stages.items():
        command = [
            sys.executable,
            "-m",
            "bench.gpu",
            name,
            "--device",
            options.device,
            "--output",
            str(options.output.resolve()),
            *["--quick"] * options.quick,
        ]
        start = time.monotonic()
        codes[name] = "out of time"
        with contextlib.suppress(subprocess.TimeoutExpired):
            codes[name] = "FAILED" if subprocess.run(command, cwd=ROOT, timeout=limit).returncode else "ok"
        print(f"{name}: {codes[name]} after {time.monotonic() - start:.0f} s\n", flush=True)
    print(
        ", ".join(f"{name}: {code}" for name, code in codes.items()),
        f"\nThe results are in {options.output}.",
    )
    return int(any(code != "ok" for code in codes.values()))


def _run_stage(name: str, device: torch.device, quick: bool, output: Path) -> int:
    bench = Bench(device, 1 if quick else 3, {size: both[quick] for size, both in suites.SIZES.items()})
    results: list[Result] = []
    failures: dict[str, str] = {}
    for suite in STAGES[name][0]:
        suites.run(bench, [(suite.__name__, suite)], results, failures)
        report.write(output / name, machine.describe(device), bench.sizes, results, failures)
    return int(bool(failures) or any(result.target == "agrees" and not result.met for result in results))


if __name__ == "__main__":
    sys.exit(main())

"""The checks and benchmarks for a GPU, which `python -m bench.gpu` runs from a bare checkout.

The most useful stages come first, and the whole run ends within nine minutes. Each stage runs in a process of its
own with a share of the time that is left, so a crash or a hang costs only that stage. Each result is saved as it
comes. A stage that is named alone has no limit.
"""

import argparse
import json
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

import torch

from torchboost.runtime.devices import device_of
from torchboost_kernels import dispatch

from . import agreement, catalog, gpu_jobs
from .harness import files, machine, runner, text
from .harness.measure import Bench
from .harness.results import Record
from .suites import decisions, fit, games, hedge, limits, pool, rules, stump_vote, stumps

SECONDS = 510  # for all the stages, which leaves half of the ninth minute for starting and ending
_OVERRUN = 1.5  # a stage may take this many times its share, since most stages need less than theirs


class Stage(NamedTuple):
    parts: dict[str, runner.Measure]  # whole suites or parts of them, by name
    share: int  # of the time, against the shares of the stages after it
    is_check: bool = False  # a check's verdicts hold at any size, and one that is missed fails the run
    is_optional: bool = False  # running out of time does not fail the run


STAGES = {
    "kernels": Stage({"kernels": agreement.kernels}, 100, is_check=True),
    "pool": Stage({"limits": limits.run, "pool": pool.run}, 50),
    "hedge": Stage({"limits": limits.run, "hedge": hedge.run}, 25),
    "stumps": Stage({"limits": limits.run, "stumps": stumps.rounds}, 45),
    "vote": Stage({"stump-vote": stump_vote.many_rows}, 45),
    "sweep": Stage({"decisions": decisions.sweeps}, 30),
    "games": Stage(
        {"games": games.run, "smooth": gpu_jobs.smooth_games, "game-shapes": gpu_jobs.middle_games}, 45
    ),
    "rules": Stage({"rule rounds": gpu_jobs.rounds_on_rules, "rules": rules.run}, 30),
    "forest": Stage({"limits": limits.run, "fit": fit.deep_trees}, 45),
    "fits": Stage({"fits": agreement.fits}, 75, is_check=True),
    **{
        tool: Stage({tool: partial(agreement.sanitized, tool)}, 10, is_check=True, is_optional=True)
        for tool in ("memcheck", "racecheck")
    },
}


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.gpu", description=__doc__)
    parser.add_argument(
        "stages", nargs="*", metavar="STAGE", help=f"any of {', '.join(STAGES)} (default: all)"
    )
    parser.add_argument("--device", default="cuda", help="default: cuda")
    parser.add_argument("--quick", action="store_true", help="tiny sizes")
    parser.add_argument(
        "--seconds", type=float, default=SECONDS, help=f"for all the stages (default: {SECONDS})"
    )
    parser.add_argument(
        "-o", "--output", type=Path, default="bench-results", metavar="FOLDER", help="default: bench-results"
    )
    options = parser.parse_args()
    names = list(dict.fromkeys(options.stages or STAGES))
    if unknown := [name for name in names if name not in STAGES]:
        parser.error(f"there is no stage {unknown[0]!r}; choose from {', '.join(STAGES)}")
    if not options.seconds > 0:
        parser.error(f"--seconds is {options.seconds:g}; it must be above 0")
    try:
        device = device_of(options.device)
    except ValueError as error:
        parser.error(str(error))
    if dispatch.forced_path(device) == "reference":
        parser.error(f"{dispatch.VARIABLE} forces the reference, so no kernel would be checked; unset it")
    if len(names) == 1:
        return _run_stage(names[0], device, options.quick, options.output)

    deadline = time.monotonic() + options.seconds
    outcomes = {}
    options.output.mkdir(parents=True, exist_ok=True)
    for index, name in enumerate(names):
        start = time.monotonic()
        share = STAGES[name].share / sum(STAGES[later].share for later in names[index:])
        seconds = (deadline - start) * min(1, _OVERRUN * share)
        for earlier in (options.output / name).glob("results.*"):  # or they would pass for this run's
            earlier.unlink()
        outcomes[name] = _run_in_new_process(name, options, seconds) if seconds > 0 else "out of time"
        (options.output / "stages.json").write_text(json.dumps(outcomes, indent=1))
        print(f"{name}: {outcomes[name]} after {time.monotonic() - start:.0f} s\n", flush=True)
    print(", ".join(f"{name}: {outcome}" for name, outcome in outcomes.items()))
    print(f"The results are in {options.output}.")
    is_late = any(
        outcome == "out of time" and not STAGES[name].is_optional for name, outcome in outcomes.items()
    )
    return int(is_late or "FAILED" in outcomes.values())


def _run_in_new_process(name: str, options: argparse.Namespace, seconds: float) -> str:
    """Run a stage in its own group of processes, so that the time limit also ends those that it starts."""
    output = options.output.resolve()
    command = [sys.executable, "-m", "bench.gpu", name, "--device", options.device, "--output", str(output)]
    if options.quick:
        command.append("--quick")
    process = subprocess.Popen(command, cwd=Path(__file__).parents[2], process_group=0)
    try:
        status = process.wait(seconds)
    except subprocess.TimeoutExpired:
        return "out of time"
    finally:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
            with suppress(subprocess.TimeoutExpired):  # a process that is stuck in the driver may never end
                process.wait(5)
    if status:
        return "FAILED"
    results = json.loads((output / name / "results.json").read_text())["results"]
    return "skipped" if all("skipped" in result["figures"] for result in results) else "ok"


def _run_stage(name: str, device: torch.device, quick: bool, output: Path) -> int:
    stage = STAGES[name]
    repeats = 1 if quick else 3
    sizes = catalog.default_sizes(quick)
    bench = Bench(
        device, sizes, repeats, long_repeats=repeats, quick=quick, judged=stage.is_check or not quick
    )
    record = Record(machine.describe(device), bench.sizes)
    for suite, measure in stage.parts.items():
        for result in runner.record_results(suite, measure, bench, record):
            _save(record, output / name)
            text.show(text.result_block(result))
        _save(record, output / name)  # with the suite's time, and any failures
    text.show(*text.failures(record))
    disagrees = stage.is_check and any(result.met is False for result in record.results)
    return 1 if record.failures or disagrees else 0


def _save(record: Record, folder: Path) -> None:
    """Write the record. A path that was given up is a failure, which no check or timing would show."""
    for (kernel, path, _), fault in dispatch.faults.items():
        if fault:
            record.failures[f"the {path} path of {kernel}"] = f"it was given up. {fault}"
    files.write_results(folder, record, text.failures(record))

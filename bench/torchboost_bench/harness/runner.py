"""Running suites, so that one failure hides no other result."""

import dataclasses
import importlib
import sys
import time
import traceback
from collections.abc import Callable, Iterator

from tqdm import tqdm

from . import machine, report
from .catalog import SUITES
from .measure import Bench
from .plan import Plan
from .results import Record, Result

Measure = Callable[[Bench], Iterator[Result]]


def load(name: str) -> Measure:
    """The suite of that name. It sees only the sizes that the catalog lists for it, which keeps that list true."""
    module, _, function = SUITES[name].function.partition(".")
    measure = getattr(importlib.import_module(f".{module}", __package__), function)

    def with_its_sizes(bench: Bench) -> Iterator[Result]:
        sizes = {size: bench.sizes[size] for size in SUITES[name].sizes}
        return measure(dataclasses.replace(bench, sizes=sizes))

    return with_its_sizes


def run(plan: Plan, verbose: bool) -> Record:
    """The files are written after each suite, so an interrupted run keeps what it has."""
    with machine.threads(plan.threads):
        record = Record(machine.describe(plan.bench.device), plan.bench.sizes, plan.inputs)
        hidden = True if verbose else None  # None shows the bar only on a terminal
        with tqdm(plan.suites, unit="suite", leave=False, disable=hidden) as progress:
            for name in progress:
                progress.set_description(name)
                if progress.disable and not verbose:  # a log would otherwise stay empty for minutes
                    print(f"torchboost: measuring {name}", file=sys.stderr, flush=True)
                run_one(name, load(name), plan.bench, record, verbose)
                if plan.output is not None:
                    report.write(plan.output, record)
    return record


def run_one(name: str, measure: Measure, bench: Bench, record: Record, verbose: bool) -> None:
    """Add a suite's results, or its failure, to the record. `verbose` prints each as it comes."""
    start = time.perf_counter()
    try:
        for result in measure(bench):
            result.suite = name
            if not bench.judged:
                result.target = ""
                result.met = None
            record.results.append(result)
            if verbose:
                print(report.row(result), flush=True)
    except Exception as error:
        if verbose:
            traceback.print_exc()
        record.failures[name] = f"{type(error).__name__}: {error}"
    record.seconds[name] = time.perf_counter() - start

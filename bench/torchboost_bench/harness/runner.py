"""Running a suite, so that its failure hides no other result."""

import dataclasses
import importlib
import time
import traceback
from collections.abc import Callable, Iterator

from ..catalog import SUITES
from .measure import Bench
from .results import Record, Result

Measure = Callable[[Bench], Iterator[Result]]

_SPEED_RATIOS = "speed-up", "times as long"  # how the names of such figures start


def load(suite: str) -> Measure:
    """Return a suite's function. It sees only the sizes that the catalog lists for it, which keeps that list true."""

    def run(bench: Bench) -> Iterator[Result]:
        module = importlib.import_module(f"torchboost_bench.suites.{suite.replace('-', '_')}")
        sizes = {size: bench.sizes[size] for size in SUITES[suite].sizes}
        return module.run(dataclasses.replace(bench, sizes=sizes))

    return run


def record_results(suite: str, measure: Measure, bench: Bench, record: Record) -> Iterator[Result]:
    """Add each of a suite's results to the record and yield it. An error is recorded as the suite's failure."""
    start = time.perf_counter()
    try:
        for result in measure(bench):
            result.suite = suite
            if not bench.judged:
                result.target = ""
                result.met = None
            if bench.quick:
                figures = result.figures.items()
                result.figures = {
                    name: value for name, value in figures if not name.startswith(_SPEED_RATIOS)
                }
            record.results.append(result)
            yield result
    except Exception as error:
        traceback.print_exc()
        record.failures[suite] = f"{type(error).__name__}: {error}"
    finally:
        record.seconds[suite] = time.perf_counter() - start

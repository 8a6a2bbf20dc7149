"""The command behind both `torchboost bench` and `python -m bench`."""

import argparse
import dataclasses
import gc
import sys

from torchboost.cli.report import Report

from .catalog import SUITES
from .flags import add_flags
from .harness import files, machine, runner, text
from .harness.compare import compare
from .harness.plan import plan_from
from .harness.results import INTERRUPTED, Record

_STATUS_OF_CTRL_C = 130


def run(options: argparse.Namespace) -> int:
    """Run the suites that the flags choose, print and save each result as it comes, and return the exit status.

    The status is 1 if a suite failed, and 130 after Ctrl-C, which keeps the results so far. Bad flags raise
    `ValueError`, `OSError` or `MemoryError` before anything is timed.
    """
    plan = plan_from(options)
    bench = plan.bench
    status = 0
    with machine.threads(plan.threads):
        record = Record(machine.describe(bench.device), bench.sizes, plan.inputs)
        gc.freeze()  # each measure of memory collects garbage first, and need not walk the imported libraries
        if not options.json:
            text.show(text.preamble(record.machine))
        try:
            for suite in plan.suites:
                if options.json:  # a log would otherwise stay empty for minutes
                    print(f"torchboost: measuring {suite}", file=sys.stderr, flush=True)
                for result in runner.record_results(suite, runner.load(suite), bench, record):
                    if plan.output:
                        files.write_results(plan.output, record, text.conclusions(record, bench))
                    if not options.json:
                        text.show(text.result_block(result))
        except KeyboardInterrupt:
            record.failures[suite] = INTERRUPTED
            status = _STATUS_OF_CTRL_C
        finally:
            gc.unfreeze()

    facts = dataclasses.asdict(record)
    closing = text.conclusions(record, bench)
    if plan.old:
        comparison = compare(plan.old, record)
        facts["comparison"] = dataclasses.asdict(comparison)
        closing += text.comparison_blocks(comparison, options.compare)
    if plan.output:
        files.write_results(plan.output, record, text.conclusions(record, bench))
        files.write_plot(plan.output, record)
        closing.append(f"The results are in {plan.output}.")
    if options.json:
        print(Report(facts).as_json(), flush=True)
    else:
        text.show(*closing)
    return status or int(bool(record.failures))


def main() -> int:
    """Run `python -m bench`, whose defaults are every suite, five repeats and the folder bench-results."""
    parser = argparse.ArgumentParser(
        prog="python -m bench",
        description="Measure torchboost against its peers and this machine, and write to bench-results.",
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object on standard output")
    parser.add_argument("--device", default="auto", help="auto (default), cpu or cuda")
    add_flags(parser, suites=list(SUITES), repeats=5)
    parser.set_defaults(output="bench-results")
    try:
        return run(parser.parse_args())
    except (ValueError, OSError, MemoryError) as error:
        parser.exit(2, f"{parser.prog}: error: {error}\n")

"""`torchboost bench`: throughput on this machine, against its limits and the peers that are installed."""

import argparse
import dataclasses

from torchboost_bench import plan, suites, terminal
from torchboost_bench.catalog import SHORT_REPEATS, SHORT_RUN
from torchboost_bench.compare import compare

from .report import Report


def run(options: argparse.Namespace) -> Report:
    planned = plan.from_flags(options, usual_suites=SHORT_RUN, usual_repeats=SHORT_REPEATS)
    record = suites.run(planned, verbose=False)
    report = Report(dataclasses.asdict(record), status=1 if record.failures else 0)
    terminal.describe_run(report, record, planned.bench)
    if planned.old is not None:
        comparison = compare(planned.old, record)
        report.facts["comparison"] = dataclasses.asdict(comparison)
        terminal.describe_comparison(report, comparison, options.compare)
    if planned.output is not None:
        report.say(f"The results are in {planned.output}.")
    return report

"""Measures torchboost against its peers and the hardware. A wrong answer fails the run; a missed target does not.

This is `torchboost bench` for a checkout: it runs every suite, and prints each result as a row of Markdown.
"""

import argparse

from torchboost.cli.arguments import bench_flags
from torchboost.cli.report import Report
from torchboost_bench import plan, report, suites, terminal
from torchboost_bench.catalog import SUITES
from torchboost_bench.compare import compare

REPEATS = 5


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument("--device", default="auto", help="auto (default), cpu or cuda")
    bench_flags(parser, usual_suites="all", usual_repeats=REPEATS, output="bench-results")
    options = parser.parse_args()
    try:
        planned = plan.from_flags(options, usual_suites=list(SUITES), usual_repeats=REPEATS)
    except (ValueError, OSError) as error:
        parser.exit(2, f"{parser.prog}: error: {error}\n")
    print(report.HEADER)
    record = suites.run(planned, verbose=True)

    closing = Report()
    if planned.old is not None:
        terminal.describe_comparison(closing, compare(planned.old, record), options.compare)
    closing.say(f"The results are in {planned.output}.")
    closing.blocks += [f"FAILED {name}: {why}" for name, why in record.failures.items()]
    print(f"\n{closing.as_text()}")
    return 1 if record.failures else 0

"""Measures torchboost against its peers and the hardware. A wrong answer fails the run; a missed target does not."""

import argparse
import sys
from pathlib import Path

import torch

from torchboost.cli.benchmarks import machine, report, suites
from torchboost.cli.benchmarks.measure import Bench, Result
from torchboost.runtime.devices import device_of


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument(
        "suites", nargs="*", metavar="SUITE", help=f"any of {', '.join(suites.SUITES)} (default: all)"
    )
    parser.add_argument("--quick", action="store_true", help="tiny sizes, to see that everything runs")
    parser.add_argument("--device", default="auto", type=device_of)
    parser.add_argument("--threads", type=int, default=torch.get_num_threads(), help="for both sides")
    parser.add_argument("--repeats", type=int, help="default: 7, or 1 with --quick")
    parser.add_argument(
        "--data", type=Path, metavar="FOLDER", help="holds german, bank, wine_white and satimage as .csv.gz"
    )
    parser.add_argument("--output", type=Path, default=Path("bench-results"), metavar="FOLDER")
    for name, (full, _) in suites.SIZES.items():
        parser.add_argument(f"--{name.replace('_', '-')}", type=int, metavar="N", help=f"default: {full:,}")
    options = parser.parse_args()
    if unknown := set(options.suites) - set(suites.SUITES):
        parser.error(f"there is no suite {', '.join(sorted(unknown))}")
    sizes = {name: getattr(options, name) or both[options.quick] for name, both in suites.SIZES.items()}
    bench = Bench(options.device, options.repeats or (1 if options.quick else 7), sizes, options.data)
    chosen = [
        (name, suite)
        for name, suite in suites.SUITES.items()
        if name in ("limits", *(options.suites or [name]))
    ]
    results: list[Result] = []
    failures: dict[str, str] = {}
    with machine.threads(options.threads):
        print(report.HEADER)
        suites.run(bench, chosen, results, failures)
        report.write(options.output, machine.describe(bench.device), sizes, results, failures)
    print(
        f"\nThe results are in {options.output}."
        + "".join(f"\nFAILED {name}: {why}" for name, why in failures.items())
    )
    return int(bool(failures))


if __name__ == "__main__":
    sys.exit(main())

"""The `torchboost` command.

Each command is a module with `add_flags(parser)` and `run(options)`, which returns a `Report`. Help and bad flags are
answered without torch, so these modules reach the library as `tb.NAME`, which loads on first use, and import what needs
torch inside their functions.
"""

import argparse
import importlib
import os
import sys
import warnings
from collections.abc import Sequence

from .arguments import parser
from .report import escaped


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, print its report and each distinct warning once, and return the exit status."""
    options = parser().parse_args(arguments)
    is_first_rank = os.environ.get("RANK", "0") == "0" or "WORLD_SIZE" not in os.environ
    shown: set[str] = set()

    def show_once(message: object, *_: object) -> None:
        if is_first_rank and str(message) not in shown:
            shown.add(str(message))
            print(f"torchboost: warning: {escaped(message)}", file=sys.stderr)

    with warnings.catch_warnings():  # only to restore `showwarning`
        warnings.showwarning = show_once  # type: ignore[assignment]
        try:
            return _run(options, is_first_rank)
        except BrokenPipeError:  # the reader, such as `head`, has all it wants
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return 0
        except (ValueError, OSError, MemoryError, ArithmeticError) as error:
            print(f"torchboost: error: {escaped(error)}", file=sys.stderr)
            return 2
        except KeyboardInterrupt:
            checkpoint = getattr(options, "checkpoint", None)
            advice = f"; the same command resumes from {checkpoint}" if checkpoint else ""
            print(f"torchboost: interrupted{advice}", file=sys.stderr)
            return 130


def _run(options: argparse.Namespace, is_first_rank: bool) -> int:
    if options.command == "bench":  # the benchmarks are a package of their own, and print for themselves
        return importlib.import_module("torchboost_bench.command").run(options)
    report = importlib.import_module(f".{options.command}", __name__).run(options)
    if is_first_rank:
        text = report.as_json() if options.json else report.as_text()
        print(text if report.is_data and not sys.stdout.isatty() else escaped(text), flush=True)
    return report.status

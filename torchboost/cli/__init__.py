"""The `torchboost` command. Nothing heavy is imported until the arguments are known to be good."""

import importlib
import os
import re
import sys
import warnings
from collections.abc import Sequence

from .arguments import parser


def main(arguments: Sequence[str] | None = None) -> int:
    options = parser().parse_args(arguments)
    speaks = os.environ.get("RANK", "0") == "0" or "WORLD_SIZE" not in os.environ
    shown: set[str] = set()

    def show(message: object, *_: object) -> None:
        if speaks and str(message) not in shown:
            shown.add(str(message))
            print(f"torchboost: warning: {_printable(message)}", file=sys.stderr)

    with warnings.catch_warnings():
        warnings.showwarning = show  # type: ignore[assignment]
        try:
            report = importlib.import_module(f".{options.command}", __name__).run(options)
            if speaks:
                text = report.as_json() if options.json else report.as_text()
                print(text if report.is_data and not sys.stdout.isatty() else _printable(text), flush=True)
            return report.status
        except BrokenPipeError:  # the reader, such as `head`, has all it wants
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return 0
        except (ValueError, OSError, MemoryError, ArithmeticError) as error:
            print(f"torchboost: error: {_printable(error)}", file=sys.stderr)
            return 2
        except KeyboardInterrupt:
            kept = getattr(options, "checkpoint", None)
            advice = f"; the same command resumes from {kept}" if kept else ""
            print(f"torchboost: interrupted{advice}", file=sys.stderr)
            return 130


def _printable(text: object) -> str:
    """The text with its control characters escaped, since a label or a name from a file could command the terminal."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", lambda found: ascii(found[0])[1:-1], str(text))

"""Benchmarks: `python -m bench`, and `python -m bench.gpu` on a machine with a GPU."""

import sys
from pathlib import Path

_ROOT = Path(__file__).resolve().parent.parent
sys.path[:0] = str(_ROOT / "kernels"), str(_ROOT / "bench")  # a bare checkout needs no installation

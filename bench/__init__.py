"""Benchmarks: `python -m bench`, and `python -m bench.gpu` on a machine with a GPU."""

import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT / "kernels"))  # a bare checkout needs no installation

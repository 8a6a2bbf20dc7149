"""Reading a large CSV file as `fit` does, against DuckDB alone."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

import torchboost as tb

from .measure import Bench, require
from .peers import installed
from .results import Result

_BLOCK = 20_000  # rows, which the file repeats


def large_csv(bench: Bench) -> Iterator[Result]:
    rows = bench.sizes["csv_rows"]
    features = bench.sizes["features"]
    name = f"reading a CSV of {rows:,} x {features}"
    duckdb = installed("duckdb")
    if duckdb is None:
        yield Result.skipped(name, "duckdb is not installed")
        return
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table.csv")
        first_column = _write(path, rows, features)

        def ours() -> None:
            table = tb.DataFile(path).labelled("y").X
            require(np.allclose(table.columns[0], first_column), "the cells are those that were written")

        def theirs() -> Any:
            with duckdb.connect() as connection:
                connection.execute("SET enable_progress_bar = false")
                return connection.execute("FROM read_csv(?)", [str(path)]).fetchnumpy()

        result = bench.long_race(name, {"torchboost": ours, "DuckDB": theirs})
    result.against("DuckDB").rate("cells", rows * features)
    result.aim("within 1.5 times DuckDB's time", result.slower_than("DuckDB") <= 1.5)
    if (peak := result.ours.peak_bytes) is not None and not bench.on_gpu:
        result.figures["memory over the float32 size"] = peak / (4 * rows * features)
        result.aim("under twice the float32 size", peak < 8 * rows * features)
    yield result


def _write(path: Path, rows: int, features: int) -> np.ndarray:
    """Numbers of six decimals, and a label. The first column comes back."""
    block = np.random.default_rng(0).normal(size=(min(rows, _BLOCK), features)).round(6)
    lines = [f"{','.join(map(str, row))},{'yes' if row[0] > 0 else 'no'}\n" for row in block.tolist()]
    with open(path, "w") as file:
        file.write(",".join([*(f"x{place}" for place in range(features)), "y\n"]))
        for start in range(0, rows, len(lines)):
            file.writelines(lines[: rows - start])
    return np.resize(block[:, 0], rows)

"""Opens a CSV or Parquet file where it lies."""

import csv
import re
import warnings
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa

from .csv_file import CsvFile
from .files import Layout, TableFile
from .header import LONGEST_LINE
from .options import OptionNamer, as_argument
from .parquet_file import ParquetFile

_NOT_READ = {  # by their first bytes
    b"PK\x03\x04": "a spreadsheet or zip archive; export it as CSV",
    b"\xd0\xcf\x11\xe0": "a spreadsheet; export it as CSV",
    b"ARRO": "a Feather file; save it as Parquet",
    b"BZh9": "compressed by bzip2; unpack it",
    b"\xfd7zX": "compressed by xz; unpack it",
    b"\x28\xb5\x2f\xfd": "compressed by zstd; unpack it",
}


@contextmanager
def opened(
    path: str, layout: Layout, known: str | None = None, option: OptionNamer = as_argument
) -> Iterator[TableFile]:
    """`known` is the name of one of its columns."""
    magic = _first_bytes(path)
    if magic == b"PAR1" and (layout.delimiter or layout.skip):
        unused = option("delimiter" if layout.delimiter else "skip")
        warnings.warn(f"{path} is a Parquet file, so {unused} has no effect", stacklevel=1)
    config: dict[str, Any] = {"autoinstall_known_extensions": False, "temp_directory": ""}
    with duckdb.connect(config=config) as connection:
        connection.execute("SET enable_progress_bar = false")
        try:
            if magic == b"PAR1":
                yield ParquetFile(path, connection, option)
            else:
                yield CsvFile(path, connection, option, layout, known, zipped=magic.startswith(b"\x1f\x8b"))
        except UnicodeError as error:
            encoding = layout.encoding or "UTF-8"
            reason = getattr(error, "reason", error)
            advice = _encoding_advice(option)
            raise ValueError(f"cannot read {path} as {encoding} ({reason}); {advice}") from None
        except (duckdb.Error, pa.ArrowException, OSError, EOFError, zlib.error, csv.Error) as error:
            raise ValueError(f"cannot read {path}: {_cause(str(error), option)}") from None


def _first_bytes(path: str) -> bytes:
    """They tell a file's format. Anything that cannot be a CSV or Parquet file is refused."""
    if Path(path).is_dir():
        raise IsADirectoryError(f"{path} is a folder; expected one CSV or Parquet file")
    if not Path(path).is_file():
        raise FileNotFoundError(f"there is no file {path}")
    with open(path, "rb") as file:
        magic = file.read(4)
    if magic in _NOT_READ:
        raise ValueError(f"{path} is {_NOT_READ[magic]}")
    return magic


def _encoding_advice(option: OptionNamer) -> str:
    return (
        f"pass its {option('encoding')}, such as cp1252 for Excel's CSV, or utf-16 (or utf-16-le) for its "
        "Unicode text"
    )


def _cause(message: str, option: OptionNamer) -> str:
    """DuckDB's own words advise settings that are not the user's to change."""
    line = f"line {found[1]}" if (found := re.search(r"on Line: (\d+)", message)) else "a line"
    if "not utf-8 encoded" in message:
        return f"{line} is not UTF-8; {_encoding_advice(option)}"
    if "Maximum line size" in message:
        return (
            f"a line is longer than the limit of {LONGEST_LINE:,} bytes, or has a quote that is never closed"
        )
    if "unterminated quote" in message:
        return f"{line} has a quote that is never closed; mend it"
    if fields := re.search(r"Line: \s*(.*)\nExpected Number of Columns: (\d+) Found: (\d+)", message):
        start = f"{line}, {fields[1][:60]!r}, has"
        if int(fields[3]) < int(fields[2]):
            return f"{start} too few fields; mend the ragged row. If it ends the file it may be a footer, so remove it"
        return (
            f"{start} more fields than the header's {fields[2]}; mend the ragged row, put in quotes any cell that "
            "holds the delimiter, or name the unnamed column, which is the first if R wrote row names"
        )
    return message.splitlines()[0]

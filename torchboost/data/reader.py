"""Opens a CSV file, a Parquet file or a folder of Parquet parts where it lies."""

import csv
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa

from ..runtime.cautions import UnusedWarning, warn
from .csv_file import CsvFile
from .csv_splitter import TOO_LONG
from .files import Layout, TableFile
from .header import LONGEST_LINE
from .options import OptionNamer, as_argument
from .parquet_file import MAGIC, ParquetFile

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
    magic = MAGIC if Path(path).is_dir() else _first_bytes(path)
    if magic == MAGIC and (layout.delimiter or layout.skip):
        unused = option("delimiter" if layout.delimiter else "skip")
        warn(UnusedWarning(f"{path} is a Parquet file, so {unused} has no effect"))
    config: dict[str, Any] = {"autoinstall_known_extensions": False, "temp_directory": ""}
    with duckdb.connect(config=config) as connection:
        connection.execute("SET enable_progress_bar = false")
        try:
            if magic == MAGIC:
                yield ParquetFile(path, connection, option)
            else:
                yield CsvFile(path, connection, option, layout, known, zipped=magic.startswith(b"\x1f\x8b"))
        except UnicodeError as error:
            encoding = layout.encoding or "UTF-8"
            reason = getattr(error, "reason", error)
            advice = _encoding_advice(option)
            raise ValueError(f"cannot read {path} as {encoding} ({reason}); {advice}") from None
        except (duckdb.Error, pa.ArrowException, OSError, EOFError, zlib.error, csv.Error) as error:
            raise ValueError(f"cannot read {path}: {_cause(str(error))}") from None


def _first_bytes(path: str) -> bytes:
    """They tell a file's format. LiteralNumbers that cannot be a CSV or Parquet file is refused."""
    if not Path(path).is_file():
        raise FileNotFoundError(f"there is no file {path}")
    with open(path, "rb") as file:
        magic = file.read(4)
    if magic in _NOT_READ:
        raise ValueError(f"{path} is {_NOT_READ[magic]}")
    return magic


def _encoding_advice(option: OptionNamer) -> str:
    return (
        f"if it has another encoding, pass its {option('encoding')}, such as cp1252 for Excel's CSV, or utf-16 "
        "(or utf-16-le or utf-16-be) for its Unicode text"
    )


def _cause(message: str) -> str:
    if TOO_LONG in message:
        return (
            f"a line is longer than the limit of {LONGEST_LINE:,} bytes, or has a quote that is never closed"
        )
    return message.splitlines()[0]

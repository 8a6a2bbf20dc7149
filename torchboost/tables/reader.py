"""Opens a CSV or Parquet file where it lies."""

import argparse
import gzip
import re
import shutil
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa

from .csv_file import CsvFile
from .files import TableFile
from .parquet_file import ParquetFile

_ENCODING_ADVICE = "pass its --encoding, such as cp1252 for Excel's CSV, or utf-16 for its Unicode text"
_NOT_READ = {  # by their first bytes
    b"PK\x03\x04": "a spreadsheet or zip archive; export it as CSV",
    b"\xd0\xcf\x11\xe0": "a spreadsheet; export it as CSV",
    b"ARRO": "a Feather file; save it as Parquet",
    b"BZh9": "compressed by bzip2; unpack it",
    b"\xfd7zX": "compressed by xz; unpack it",
    b"\x28\xb5\x2f\xfd": "compressed by zstd; unpack it",
}
_DELIMITERS = {"tab": "\t", "\\t": "\t", "space": " "}


@contextmanager
def opened(path: str, options: argparse.Namespace, known: str | None = None) -> Iterator[TableFile]:
    """`known` is the name of one of its columns."""
    if not Path(path).is_file():
        raise FileNotFoundError(f"there is no file {path}")
    with tempfile.TemporaryDirectory() as scratch:
        config: dict[str, Any] = {"autoinstall_known_extensions": False, "temp_directory": scratch}
        with duckdb.connect(config=config) as connection:
            connection.execute("SET enable_progress_bar = false")
            try:
                yield _open(path, options, known, connection, Path(scratch))
            except (duckdb.Error, pa.ArrowException, OSError, EOFError, zlib.error) as error:
                raise ValueError(f"cannot read {path}: {_cause(str(error))}") from None


def _open(
    path: str, options: argparse.Namespace, known: str | None, connection: Any, scratch: Path
) -> TableFile:
    with open(path, "rb") as file:
        magic = file.read(4)
    if not magic:
        raise ValueError(f"{path} is empty")
    if magic in _NOT_READ:
        raise ValueError(f"{path} is {_NOT_READ[magic]}")
    if magic == b"PAR1":
        return ParquetFile(path, connection)
    zipped = magic[:2] == b"\x1f\x8b"
    source = Path(path)
    if options.encoding:
        source = scratch / "table.csv"
        _copy_as_utf8(path, options.encoding, zipped, source)
        zipped = False
    delimiter = _DELIMITERS.get(options.delimiter, options.delimiter)
    return CsvFile(
        path, connection, source, delimiter=delimiter, skip=options.skip, zipped=zipped, known=known
    )


def _copy_as_utf8(path: str, encoding: str, zipped: bool, copy: Path) -> None:
    """DuckDB would have to download an extension for most encodings."""
    try:
        with (
            (gzip.open if zipped else open)(path, "rt", encoding=encoding) as text,
            open(copy, "w", encoding="utf-8") as out,
        ):
            shutil.copyfileobj(text, out)
    except (LookupError, UnicodeError) as error:
        raise ValueError(f"cannot read {path} as {encoding} ({error}); {_ENCODING_ADVICE}") from None


def _cause(message: str) -> str:
    line = f"line {found[1]}" if (found := re.search(r"on Line: (\d+)", message)) else "a line"
    if "not utf-8 encoded" in message:
        return f"{line} is not UTF-8; {_ENCODING_ADVICE}"
    if "Maximum line size" in message:
        return f"{line} is longer than the limit of 2,000,000 bytes, or has a quote that is never closed"
    if "unterminated quote" in message:
        return f"{line} has a quote that is never closed; mend it"
    if "Expected Number of Columns" in message:
        return f"{line} has more fields than the header; mend the ragged row"
    if "sniffing" in message:
        return "its rows cannot be split; look for a quote that is never closed, or pass --delimiter or --encoding"
    return message.splitlines()[0]

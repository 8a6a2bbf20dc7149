"""Opens a CSV file, a Parquet file or a folder of Parquet parts where it lies."""

import csv
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa

from ..runtime.cautions import UnusedWarning, warn
from .csv_file import CsvFile
from .files import Source, TableFile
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
def opened(source: Source, known: str | None = None) -> Iterator[TableFile]:
    """Open a file by its first bytes, and turn any failure to read it into a ValueError that names it.

    The name of a `known` column helps to find a CSV file's header.
    """
    path, option = source.path, source.option
    if Path(path).is_dir():
        magic = MAGIC
    elif Path(path).is_file():
        with open(path, "rb") as file:
            magic = file.read(4)
    else:
        raise FileNotFoundError(f"there is no file {path}")
    if magic in _NOT_READ:
        raise ValueError(f"{path} is {_NOT_READ[magic]}")
    if magic == MAGIC and (source.delimiter or source.skip):
        unused = option("delimiter" if source.delimiter else "skip")
        warn(UnusedWarning(f"{path} is a Parquet file, so {unused} has no effect"))
    try:
        if magic == MAGIC:
            yield ParquetFile(source)
        else:
            yield CsvFile(source, known, zipped=magic.startswith(b"\x1f\x8b"))
    except UnicodeError as error:
        raise ValueError(
            f"cannot read {path} as {source.encoding or 'UTF-8'} ({getattr(error, 'reason', error)}); if it has "
            f"another encoding, pass its {option('encoding')}, such as cp1252 for Excel's CSV, or utf-16 (or "
            "utf-16-le or utf-16-be) for its Unicode text"
        ) from None
    except (pa.ArrowException, OSError, EOFError, zlib.error, csv.Error) as error:
        raise ValueError(f"cannot read {path}: {str(error).splitlines()[0]}") from None

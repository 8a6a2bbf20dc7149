"""CSV files. pyarrow splits them into cells of text, and guesses no types."""

import gzip
import math
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from itertools import islice
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch
from pyarrow import csv

from ..runtime.cautions import DataWarning, warn
from .cells import Cells, require_width
from .csv_columns import ColumnReader
from .csv_text import BLOCK, CheckedText
from .files import Request, Source, TableFile
from .header import PAST_ANY_LINE, Header, guess_delimiter, skip_rows
from .schema import Notation

LARGE = 10**8  # bytes, from which features may be held as float32
_SPARE_ROOM = 1.25  # for rows shorter than the first ones; pages that stay unwritten take no memory
_MOST_ROOM = 2**25  # rows, in case the first ones mislead
_SAMPLE = 2**19  # characters
_BATCH_A_COLUMN = 2**13  # bytes, which repay the calls that each column of a batch costs
_LARGEST_BATCH = 2**27  # bytes
_MOST_PARSERS = 4  # threads. The one that reads and checks the text could not feed more
_SHARE_BY_CHANCE = 0.1  # of the cells of several lines, that may look like rows
_EVERY_ROW = range(2**62)
_UNDECODED = re.compile("[\0\udc80-\udcff]")  # as UTF-16 leaves them, and other bytes that are not UTF-8


class CsvFile(TableFile):
    """A CSV file, without its blank rows. The name of a `known` column helps to tell the header from a title."""

    delimiter: str

    def __init__(self, source: Source, known: str | None, *, zipped: bool) -> None:
        super().__init__(source)
        self._encoding = source.encoding
        self._zipped = zipped
        self._has_warned = False
        with self._open() as text:
            skipped = skip_rows(text, source.skip or 0)
            head = text.read(PAST_ANY_LINE).removeprefix("\ufeff")
        self.delimiter = source.delimiter or guess_delimiter(head, known)
        header = Header.find(head, self.delimiter, known, is_first=source.skip is not None)
        if header is None:
            raise ValueError(f"{self.path} is empty")
        if _UNDECODED.search("".join(header.names)):
            raise UnicodeError("its header is not text in that encoding")
        require_width(header.fields, self.path)
        self.names = header.names
        self.titles = header.titles
        self._fields = header.fields
        self._field_names = [str(field) for field in range(header.fields)]
        types = dict.fromkeys(self._field_names, pa.string())
        self._as_text = csv.ConvertOptions(column_types=types, check_utf8=False)
        self._lines_above = skipped + header.last_line

        sample = head[:_SAMPLE].encode(errors="replace")
        stored = len(gzip.compress(sample)) if zipped else len(sample)
        self._size = Path(self.path).stat().st_size
        self._likely_rows = min(int(_SPARE_ROOM * sample.count(b"\n") * self._size / stored), _MOST_ROOM)

    def count(self) -> int:
        return sum(map(len, self._tables()))

    def cells(
        self, requests: Sequence[Request], notation: Notation, rows: range | None = None
    ) -> list[Cells]:
        reader = ColumnReader(self._batches, notation, self.delimiter, self._size > LARGE, self._likely_rows)
        return reader.cells(requests, _EVERY_ROW if rows is None else rows)

    def _open(self) -> IO[str]:
        """Open the file as text. Bytes that are not UTF-8 are kept, so that their line can be named."""
        errors = "strict" if self._encoding else "surrogateescape"
        opener = gzip.open if self._zipped else open
        return opener(self.path, "rt", encoding=self._encoding or "utf-8-sig", errors=errors)

    def _batches(self, indices: list[int], rows: range) -> Iterator[list[Any]]:
        """Yield the text of some columns in some rows, as a chunked Arrow array for each column."""
        row = 0
        for table in self._tables():
            first = max(row, rows.start)
            chosen = table.select(indices).slice(first - row, max(0, rows.stop - first))
            yield chosen.columns
            row += len(table)
            if row >= rows.stop:
                return

    def _tables(self) -> Iterator[Any]:
        """Yield all the rows that are not blank, as consecutive Arrow tables of text."""
        least_bytes = min(_BATCH_A_COLUMN * self._fields, _LARGEST_BATCH)
        with self._open() as text:
            for _ in range(self._lines_above):
                text.readline(PAST_ANY_LINE)
            checked = CheckedText(text, self.path, self._lines_above + 1, self.delimiter, self._fields)
            tables = _on_threads(partial(self._parsed, stand_in=checked.delimiter), checked.blocks())
            while batch := list(islice(tables, math.ceil(least_bytes / BLOCK))):
                yield pa.concat_tables(batch)
        self._check_for_swallowed_rows(checked)

    def _parsed(self, block: bytes, stand_in: str) -> Any:
        """Return the rows of a block that are not blank, as a table of text."""
        ragged: list[Any] = []

        def skip_if_blank(row: Any) -> str:
            if not row.text.replace(stand_in, "").replace('"', "").strip():
                return "skip"
            ragged.append(row)
            return "error"

        try:
            table = csv.read_csv(
                pa.BufferReader(block),
                csv.ReadOptions(column_names=self._field_names, block_size=len(block), use_threads=False),
                csv.ParseOptions(
                    delimiter=stand_in, newlines_in_values=True, invalid_row_handler=skip_if_blank
                ),
                self._as_text,
            )
        except pa.ArrowInvalid as error:
            fault = self._ragged_row(ragged[0], stand_in) if ragged else error
            raise ValueError(f"cannot read {self.path}: {fault}") from None
        return self._tidied(table, stand_in)

    def _tidied(self, table: Any, stand_in: str) -> Any:
        """Drop the blank rows, and put back the delimiters within cells for which the block had a `stand_in`."""
        if stand_in != self.delimiter:
            columns = [pc.replace_substring(column, stand_in, self.delimiter) for column in table.columns]
            table = pa.table(columns, schema=table.schema)
        is_blank = np.ones(len(table), bool)
        for column in table.itercolumns():
            is_blank &= pc.equal(pc.utf8_trim_whitespace(column), "").to_numpy()
            if not is_blank.any():
                return table
        return table.filter(~is_blank)

    def _ragged_row(self, row: Any, stand_in: str) -> str:
        """Describe a row that pyarrow refused. It counts rows and not lines, so the line is looked up."""
        written = row.text.replace(stand_in, self.delimiter)
        wanted = deque(written.replace(" ", "").split("\n"))  # the check drops a space before a quote
        window: deque[str] = deque(maxlen=len(wanted))
        with self._open() as text:
            for last, line in enumerate(text, 1):
                window.append(line.rstrip("\n").replace(" ", ""))
                if last > self._lines_above and window == wanted:
                    break
        start = f"line {last - len(wanted) + 1}, {written.strip()[:60]!r}, has"
        if row.actual_columns < self._fields:
            return f"{start} too few fields; mend the ragged row. If it ends the file it may be a footer, so remove it"
        return (
            f"{start} more fields than the header's {self._fields}; mend the ragged row, put in quotes any cell that "
            "holds the delimiter, or name the unnamed column, which is the first if R wrote row names"
        )

    def _check_for_swallowed_rows(self, checked: CheckedText) -> None:
        """Refuse a file in which two stray quotes have made one legal cell of the rows between them.

        Where many cells have several lines, a few look like rows by chance, so such a file only gets a warning.
        """
        if not checked.suspect_lines or self._has_warned:
            return
        message = (
            f"a cell that starts on line {checked.suspect_lines[0]} of {self.path} seems to hold other rows of the "
            "table. Look for a stray quote there, such as a ditto mark"
        )
        if len(checked.suspect_lines) > _SHARE_BY_CHANCE * checked.multiline_cells:
            raise ValueError(f"{message}. If the cell is meant, save the table as Parquet")
        self._has_warned = True
        warn(DataWarning(message))


def _on_threads(parse: Callable[[bytes], Any], blocks: Iterable[bytes]) -> Iterator[Any]:
    """Yield each block's result in order. Unlike `Executor.map`, it reads only a block ahead for each thread."""
    count = min(torch.get_num_threads(), _MOST_PARSERS)
    pending: deque[Future[Any]] = deque()
    with ThreadPoolExecutor(count) as threads:
        for block in blocks:
            pending.append(threads.submit(parse, block))
            if len(pending) > count or pending[0].done():
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()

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
from .csv_text import CheckedText, is_blank
from .files import Request, Source, TableFile
from .header import PAST_ANY_LINE, Header, guess_delimiter, skip_rows
from .schema import Notation

LARGE = 10**8  # bytes, from which features may be held as float32
_SPARE_ROOM = 1.25  # for rows shorter than the first ones; pages that stay unwritten take no memory
_MOST_ROOM = 2**25  # rows, in case the first ones mislead
_SAMPLE = 2**19  # characters
_BLOCK = 2**22  # characters, that a thread parses at a time
_BATCH_A_COLUMN = 2**13  # bytes, which repay the calls that each column of a batch costs
_LARGEST_BATCH = 2**27  # bytes
_MOST_PARSERS = 4  # threads. The one that reads and checks the text could not feed more
_SHARE_BY_CHANCE = 0.1  # of the cells of several lines, that may look like rows
_MOST_BY_CHANCE = 20  # rows, that a cell may seem to hold
_QUOTED_PART = 60  # characters of a faulty row
_EVERY_ROW = range(2**62)
_UNDECODED = re.compile("[\0\udc80-\udcff]")  # as UTF-16 leaves them, and other bytes that are not UTF-8


class _RaggedRowError(Exception):
    """Carries a row that pyarrow refused from the thread that parsed it."""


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
            tables = _on_threads(partial(self._parsed, stand_in=checked.delimiter), checked.blocks(_BLOCK))
            try:
                while batch := list(islice(tables, math.ceil(least_bytes / _BLOCK))):
                    yield pa.concat_tables(batch)
            except _RaggedRowError as error:
                fault = self._ragged_row(error.args[0], checked.delimiter)
                raise ValueError(f"cannot read {self.path}: {fault}") from None
        self._check_for_swallowed_rows(checked)

    def _parsed(self, block: bytes, stand_in: str) -> Any:
        """Return the rows of a block that are not blank, as a table of text."""
        ragged: list[Any] = []

        def skip_if_blank(row: Any) -> str:
            if is_blank(row.text, stand_in):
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
        except pa.ArrowInvalid:
            if ragged:
                raise _RaggedRowError(ragged[0]) from None
            raise
        return self._tidied(table, stand_in)

    def _tidied(self, table: Any, stand_in: str) -> Any:
        """Drop the blank rows, and put back the delimiters within cells for which the block had a `stand_in`."""
        if stand_in != self.delimiter:
            columns = [pc.replace_substring(column, stand_in, self.delimiter) for column in table.columns]
            table = pa.table(columns, schema=table.schema)
        is_empty = np.ones(len(table), bool)
        for column in table.itercolumns():
            is_empty &= pc.equal(pc.utf8_trim_whitespace(column), "").to_numpy()
            if not is_empty.any():
                return table
        return table.filter(~is_empty)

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
        quoted = written.strip()
        if len(quoted) > _QUOTED_PART:
            quoted = f"{quoted[:_QUOTED_PART]}..."
        start = f"line {last - len(wanted) + 1}, {quoted!r}, has"
        if row.actual_columns < self._fields:
            return f"{start} too few fields; mend the ragged row. If it ends the file it may be a footer, so remove it"
        return (
            f"{start} more fields than the header's {self._fields}; mend the ragged row, put in quotes any cell that "
            "holds the delimiter, or name the unnamed column, which is the first if R wrote row names"
        )

    def _check_for_swallowed_rows(self, checked: CheckedText) -> None:
        """Refuse a file in which two stray quotes have made one legal cell of the rows between them.

        Where many cells have several lines, a few short ones look like rows by chance, which earns only a warning.
        """
        if not checked.suspects or self._has_warned:
            return
        first, rows = max(checked.suspects.items(), key=lambda suspect: suspect[1])
        message = (
            f"a cell that starts on line {first} of {self.path} seems to hold other rows of the "
            "table. Look for a stray quote there, such as a ditto mark"
        )
        if rows > _MOST_BY_CHANCE or len(checked.suspects) > _SHARE_BY_CHANCE * checked.multiline_cells:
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

"""CSV files. DuckDB splits them strictly, and gives their cells as text, since its guesses of types are silent."""

import gzip
import itertools
import re
import uuid
import warnings
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import duckdb
import fsspec
import torch

from .cells import Cells, Words, require_width
from .csv_columns import Gatherer
from .csv_pieces import pieces, with_blank_rows_emptied
from .files import Layout, TableFile, Wanted, quoted
from .header import LONGEST_LINE, Header, below_any_title, lines_taken, skip_rows
from .options import OptionNamer
from .schema import Notation

LARGE = 10**8  # bytes, from which features may be held as float32
_SPARE_ROOM = 1.25  # for rows shorter than the first ones; pages that stay unwritten take no memory
_MOST_ROOM = 2**25  # rows, in case the first ones mislead
_SAMPLE = 2**19  # characters
_PIECE = 6_000_000  # characters
_PIECE_A_COLUMN = 2**13
_LARGEST_PIECE = 2**27
_MOST_AT_ONCE = 4  # pieces, to keep memory low on many cores
_EVERY_ROW = range(2**62)
_MEMORY = fsspec.filesystem("memory")
_LINE = re.compile(r"(?<=on Line: )\d+")
_AS_IT_IS = "header = false, hive_partitioning = false, comment = ''"
# An empty field is not NULL, or DuckDB would overlook one too many at the end of a row.
_STRICTLY = "auto_detect = false, strict_mode = true, quote = '\"', escape = '\"', nullstr = chr(1)"
_UNDECODED = re.compile("[\0\udc80-\udcff]")  # as UTF-16 leaves them, and other bytes that are not UTF-8


class CsvFile(TableFile):
    """Rows that are wholly blank are left out. A `known` name helps to tell the header from a title.

    Python decodes the file, since DuckDB knows few encodings and refuses mixed line ends.
    """

    def __init__(
        self,
        path: str,
        connection: Any,
        option: OptionNamer,
        layout: Layout,
        known: str | None,
        *,
        zipped: bool,
    ) -> None:
        super().__init__(path, connection, option)
        connection.register_filesystem(_MEMORY)
        self._encoding = layout.encoding
        self._zipped = zipped
        with self._text() as text:
            skipped = skip_rows(text, layout.skip or 0)
            head = text.read(2 * LONGEST_LINE).removeprefix("\ufeff")
        self._delimiter = layout.delimiter or self._sniffed_delimiter(below_any_title(head, known))
        header = Header.among(head, self._delimiter, known, is_first=layout.skip is not None)
        if header is None:
            raise ValueError(f"{path} is empty")
        if _UNDECODED.search("".join(header.names)):
            raise UnicodeError("its header is not text in that encoding")
        require_width(header.fields, path)
        self.names = header.names
        self._fields = header.fields
        self._likely_rows = self._rows_judged_by(head)
        self._lines_above = skipped + header.last_line

    def count(self) -> int:
        return sum(map(len, self._batches([0], _EVERY_ROW)))

    def cells(
        self,
        wanted: Sequence[Wanted],
        notation: Notation,
        rows: range | None = None,
        *,
        literal: bool = False,
    ) -> list[Cells]:
        is_large = Path(self.path).stat().st_size > LARGE
        gatherer = Gatherer(self._batches, notation, self._delimiter, is_large, self._likely_rows)
        rows = _EVERY_ROW if rows is None else rows
        found = gatherer.cells(wanted, rows)
        for own, cells in zip(wanted, found):
            if isinstance(cells, Words):
                self._warn_of_swallowed_rows(cells, self.names[own.place], rows.start)
        return found

    def _header_advice(self) -> str:
        return (
            ". If that is not the header, look for a quote that is never closed, or pass "
            f"{self.option('delimiter')} or {self.option('skip')}"
        )

    def _warn_of_swallowed_rows(self, cells: Words, name: str, first_row: int) -> None:
        """Two ditto marks in one column make one legal cell of all that lies between them."""
        for place, word in enumerate(cells.distinct):
            if word and "\n" in word and self._is_cut_from_rows(word):
                row = first_row + int((cells.places == place).argmax()) + 1
                warnings.warn(
                    f"the cell of {name!r} in data row {row} of {self.path} seems to hold other rows of the table, "
                    "which are then left out. Look for a stray quote there, such as a ditto mark",
                    stacklevel=1,
                )
                return

    def _is_cut_from_rows(self, word: str) -> bool:
        """Such a cell starts or ends with the delimiter, unless that is a tab, which has been stripped."""
        if self._delimiter == "\t":
            return "\t" in word and word.count("\t") >= self._fields - 2
        return word.startswith(self._delimiter) or word.endswith(self._delimiter)

    def _text(self) -> IO[str]:
        """Bytes that are not UTF-8 are kept, so that DuckDB can name their line."""
        errors = "strict" if self._encoding else "surrogateescape"
        opener = gzip.open if self._zipped else open
        return opener(self.path, "rt", encoding=self._encoding or "utf-8-sig", errors=errors)

    def _rows_judged_by(self, head: str) -> int:
        """A generous guess at how many the file has."""
        sample = head[:_SAMPLE].encode(errors="replace")
        stored = len(gzip.compress(sample)) if self._zipped else len(sample)
        rows = sample.count(b"\n") * Path(self.path).stat().st_size / stored
        return min(int(_SPARE_ROOM * rows), _MOST_ROOM)

    def _sniffed_delimiter(self, head: str) -> str:
        """DuckDB judges by the first line. Quotes play no part, since a stray one would hide the delimiters."""
        settings = (
            "all_varchar = true, strict_mode = false, quote = '', escape = '', ignore_errors = true, skip = 0"
        )
        with _in_memory(head.encode(errors="replace") + b"\n") as source:
            query = f"SELECT Delimiter FROM sniff_csv('{source}', {_AS_IT_IS}, {settings})"
            return self._connection.sql(query).fetchall()[0][0]

    def _pieces(self) -> Iterator[str]:
        """Those of a wide table are larger, since DuckDB takes long to plan for its columns."""
        size = min(max(_PIECE, _PIECE_A_COLUMN * self._fields), _LARGEST_PIECE)
        with self._text() as text:
            for _ in range(self._lines_above):
                text.readline(2 * LONGEST_LINE)
            yield from pieces(text, size, self._delimiter)

    def _batches(self, places: list[int], rows: range) -> Iterator[Any]:
        """Arrow batches of text."""
        row = 0
        for batch in self._every_batch(places):
            first = max(row, rows.start)
            yield batch.slice(first - row, max(0, rows.stop - first))
            row += len(batch)
            if row >= rows.stop:
                return

    def _every_batch(self, places: list[int]) -> Iterator[Any]:
        """Threads split a few pieces ahead."""
        count = min(torch.get_num_threads(), _MOST_AT_ONCE)
        splitting: deque[Future[Any]] = deque()
        with ThreadPoolExecutor(count) as threads:
            for number, piece in enumerate(self._pieces()):
                content = with_blank_rows_emptied(piece, self._delimiter).encode(errors="surrogateescape")
                splitting.append(threads.submit(self._split, content, number, places))
                if len(splitting) == count:
                    yield from splitting.popleft().result()
            for split in splitting:
                yield from split.result()

    def _split(self, content: bytes, number: int, places: list[int]) -> list[Any]:
        columns = [f"c{place}" for place in range(self._fields)]
        is_filled = "c0 <> ''" if self._fields == 1 else "true"  # with one column, an empty line is a row
        buffer = 4 * (len(content) + LONGEST_LINE)  # DuckDB reads the first quarter without a guess
        with _in_memory(content) as source, self._connection.cursor() as cursor:
            query = (
                f"SELECT {', '.join(columns[place] for place in places)} "
                f"FROM read_csv('{source}', {_AS_IT_IS}, {_STRICTLY}, delim = {quoted(self._delimiter)}, "
                f"columns = {dict.fromkeys(columns, 'VARCHAR')}, buffer_size = {buffer}) WHERE {is_filled}"
            )
            try:
                return cursor.sql(query).to_arrow_table().to_batches()
            except duckdb.Error as error:
                message = _LINE.sub(lambda row: str(self._line(int(row[0]), number)), str(error), 1)
                raise duckdb.Error(message) from None

    def _line(self, row: int, number: int) -> int:
        """The file's line on which a row of a piece starts. Rows and lines count from 1, and pieces from 0."""
        again = self._pieces()
        in_earlier_pieces = sum(piece.count("\n") for piece in itertools.islice(again, number))
        in_its_own = lines_taken(next(again), self._delimiter, row - 1)
        return self._lines_above + in_earlier_pieces + in_its_own + 1


@contextmanager
def _in_memory(content: bytes) -> Iterator[str]:
    """A path at which DuckDB finds it."""
    path = f"memory://torchboost-{uuid.uuid4()}"
    _MEMORY.pipe_file(path, content)
    try:
        yield path
    finally:
        _MEMORY.rm_file(path)

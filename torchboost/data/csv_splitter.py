"""DuckDB splits a CSV file's text into cells. It gives them as text, since its guesses of types are silent."""

import io
import itertools
import re
import uuid
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, NamedTuple

import duckdb
import fsspec
import torch

from ..runtime.cautions import DataWarning, warn
from .csv_pieces import pieces, with_blank_rows_emptied
from .files import quoted
from .header import LONGEST_LINE

TOO_LONG = "Maximum line size"  # in DuckDB's words
_MOST_AT_ONCE = 4  # pieces, to keep memory low on many cores
_TOO_MANY_FOR_CHANCE = 8  # delimiters in a cell of prose, each on the line where a row would have it
_SHARE_BY_CHANCE = 0.1  # of the cells of several lines, that may look like rows
MEMORY = fsspec.filesystem("memory")  # where DuckDB finds the text, so a connection must register it
_QUOTED_CELL = re.compile(r'(?<![^,;\t| \n])"(?:[^"\n]|"")*+"(?![^,;\t| \n])')  # on one line
_AS_IT_IS = "header = false, hive_partitioning = false, comment = ''"
# An empty field is not NULL, or DuckDB would overlook one too many at the end of a row.
_STRICTLY = "auto_detect = false, strict_mode = true, quote = '\"', escape = '\"', nullstr = chr(1)"


def sniffed_delimiter(connection: Any, head: str) -> str:
    """DuckDB judges by the first line. It is not told of quotes, since a stray one would hide the delimiters."""
    head = _QUOTED_CELL.sub("x", head)
    settings = (
        "all_varchar = true, strict_mode = false, quote = '', escape = '', ignore_errors = true, skip = 0"
    )
    with _in_memory(head.encode(errors="replace") + b"\n") as source:
        query = f"SELECT Delimiter FROM sniff_csv('{source}', {_AS_IT_IS}, {settings})"
        return connection.sql(query).fetchall()[0][0]


class _Piece(NamedTuple):
    content: bytes
    lines: range  # the file's, counted from 1


class Splitter:
    """Of the file at `path`, whose rows have so many `fields`."""

    def __init__(self, path: str, connection: Any, delimiter: str, fields: int) -> None:
        self._path = path
        self._connection = connection
        self._delimiter = delimiter
        self._columns = [f"c{index}" for index in range(fields)]
        self._has_warned = False

    def batches(self, texts: Iterable[str], first_line: int, indices: list[int]) -> Iterator[Any]:
        """Arrow batches of some columns. Each text is of whole rows, and threads split a few of them ahead."""
        count = min(torch.get_num_threads(), _MOST_AT_ONCE)
        splitting: deque[Future[Any]] = deque()
        with ThreadPoolExecutor(count) as threads:
            for text in texts:
                piece = self._piece(text, first_line)
                first_line = piece.lines.stop
                splitting.append(threads.submit(self._split, piece, indices))
                if len(splitting) == count:
                    yield from splitting.popleft().result()
            for split in splitting:
                yield from split.result()

    def _piece(self, text: str, first_line: int) -> _Piece:
        text = with_blank_rows_emptied(text, self._delimiter).removesuffix("\n") + "\n"
        try:
            content = text.encode()
        except UnicodeEncodeError as error:
            line = first_line + text.count("\n", 0, error.start)
            raise UnicodeError(f"line {line} is not UTF-8, so mend it if the rest is") from None
        return _Piece(content, range(first_line, first_line + content.count(b"\n")))

    def _split(self, piece: _Piece, indices: list[int]) -> list[Any]:
        table = self._selected(piece, ", ".join(self._columns[index] for index in indices))
        may_have_swallowed_rows = len(table) < len(piece.lines) and b'"' in piece.content
        if may_have_swallowed_rows and len(self._columns) > 1:
            self._check_for_swallowed_rows(piece)
        return table.to_batches()

    def _selected(self, piece: _Piece, columns: str) -> Any:
        # With one column, DuckDB takes an empty line for a row.
        is_filled = "c0 <> ''" if len(self._columns) == 1 else "true"
        buffer = 4 * (len(piece.content) + LONGEST_LINE)  # DuckDB reads the first quarter without a guess
        with _in_memory(piece.content) as source, self._connection.cursor() as cursor:
            query = (
                f"SELECT {columns} FROM read_csv('{source}', {_AS_IT_IS}, {_STRICTLY}, "
                f"delim = {quoted(self._delimiter)}, columns = {dict.fromkeys(self._columns, 'VARCHAR')}, "
                f"buffer_size = {buffer}) WHERE {is_filled}"
            )
            try:
                return cursor.sql(query).to_arrow_table()
            except duckdb.Error as error:
                row = re.search(r"on Line: (\d+)", str(error))
                if not row or TOO_LONG in str(error):
                    raise
                cause = self._cause(str(error), piece, int(row[1]))
                raise ValueError(f"cannot read {self._path}: {cause}") from None

    def _check_for_swallowed_rows(self, piece: _Piece) -> None:
        """Two stray quotes in one column make one legal cell of all that lies between them.

        Where many cells have several lines, a few look like rows by chance, so such a file is not refused.
        """
        cells = (f"CASE WHEN contains({column}, chr(10)) THEN {column} END" for column in self._columns)
        of_several_lines = self._selected(piece, f"coalesce({', '.join(cells)})").column(0).drop_null()
        suspects = list(filter(self._is_cut_from_rows, of_several_lines.to_pylist()))
        if not suspects:
            return
        as_written = '"' + suspects[0].replace('"', '""') + '"'
        start = piece.content.find(as_written.encode())
        line = piece.lines.start + piece.content.count(b"\n", 0, start)
        message = (
            f"a cell that starts on line {line} of {self._path} seems to hold other rows of the table. Look for a "
            "stray quote there, such as a ditto mark"
        )
        if len(suspects) > _SHARE_BY_CHANCE * len(of_several_lines):
            raise ValueError(f"{message}. If the cell is meant, save the table as Parquet")
        if not self._has_warned:
            self._has_warned = True
            warn(DataWarning(message))

    def _is_cut_from_rows(self, cell: str) -> bool:
        """It holds the end of one row, any whole ones, and the start of another."""
        end, *whole, start = cell.split("\n")
        rows = [start + end, *filter(None, whole)]
        if any(row.count(self._delimiter) != len(self._columns) - 1 for row in rows):
            return False
        if cell.startswith(self._delimiter) or cell.endswith(self._delimiter):  # as ditto marks leave it
            return True
        may_be_prose = self._delimiter == " " or any(self._delimiter + space in cell for space in " \n")
        return not may_be_prose or cell.count(self._delimiter) >= _TOO_MANY_FOR_CHANCE

    def _cause(self, message: str, piece: _Piece, number: int) -> str:
        """Of a fault in the piece's row of that `number`. DuckDB's own words advise settings that the user lacks."""
        rows = pieces(io.StringIO(piece.content.decode()), 0, self._delimiter)
        *above, row = itertools.islice(rows, number)
        line = piece.lines.start + "".join(above).count("\n")
        if re.search(rf'\\"(?!{re.escape(self._delimiter)}|\n)', row):
            return f"line {line} has a quote behind a backslash; double it, as R does with qmethod = 'double'"
        fields = re.search(r"Expected Number of Columns: (\d+) Found: (\d+)", message)
        if not fields:
            return (
                f"line {line} has a quote that is never closed, or one inside a quoted cell that is not doubled; "
                "mend it"
            )
        start = f"line {line}, {row.strip()[:60]!r}, has"
        expected, found = map(int, fields.groups())
        if found < expected:
            return f"{start} too few fields; mend the ragged row. If it ends the file it may be a footer, so remove it"
        return (
            f"{start} more fields than the header's {expected}; mend the ragged row, put in quotes any cell that "
            "holds the delimiter, or name the unnamed column, which is the first if R wrote row names"
        )


@contextmanager
def _in_memory(content: bytes) -> Iterator[str]:
    """A path at which DuckDB finds it."""
    path = f"memory://torchboost-{uuid.uuid4()}"
    MEMORY.pipe_file(path, content)
    try:
        yield path
    finally:
        MEMORY.rm_file(path)

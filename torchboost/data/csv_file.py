"""CSV files. Python decodes them, since DuckDB knows few encodings and refuses mixed line ends."""

import gzip
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, Any

from .cells import Cells, require_width
from .csv_columns import Gatherer
from .csv_pieces import pieces
from .csv_splitter import MEMORY, Splitter, sniffed_delimiter
from .files import Layout, TableFile, Request
from .header import PAST_ANY_LINE, Header, below_any_title, skip_rows
from .options import OptionNamer
from .schema import Notation

LARGE = 10**8  # bytes, from which features may be held as float32
_SPARE_ROOM = 1.25  # for rows shorter than the first ones; pages that stay unwritten take no memory
_MOST_ROOM = 2**25  # rows, in case the first ones mislead
_SAMPLE = 2**19  # characters
_PIECE = 6_000_000  # characters
_PIECE_A_COLUMN = 2**13  # in a wide table, for whose columns DuckDB takes long to plan
_LARGEST_PIECE = 2**27
_EVERY_ROW = range(2**62)
_UNDECODED = re.compile("[\0\udc80-\udcff]")  # as UTF-16 leaves them, and other bytes that are not UTF-8


class CsvFile(TableFile):
    """Rows that are wholly blank are left out. A `known` name helps to tell the header from a title."""

    delimiter: str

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
        connection.register_filesystem(MEMORY)
        self._encoding = layout.encoding
        self._zipped = zipped
        with self._text() as text:
            skipped = skip_rows(text, layout.skip or 0)
            head = text.read(PAST_ANY_LINE).removeprefix("\ufeff")
        self.delimiter = layout.delimiter or sniffed_delimiter(connection, below_any_title(head, known))
        header = Header.among(head, self.delimiter, known, is_first=layout.skip is not None)
        if header is None:
            raise ValueError(f"{path} is empty")
        if _UNDECODED.search("".join(header.names)):
            raise UnicodeError("its header is not text in that encoding")
        require_width(header.fields, path)
        self.names = header.names
        self._fields = header.fields
        self._likely_rows = self._rows_judged_by(head)
        self._lines_above = skipped + header.last_line
        self._splitter = Splitter(path, connection, self.delimiter, header.fields)

    def count(self) -> int:
        return sum(map(len, self._batches([0], _EVERY_ROW)))

    def cells(
        self,
        wanted: Sequence[Request],
        notation: Notation,
        rows: range | None = None,
        *,
        literal: bool = False,
    ) -> list[Cells]:
        is_large = Path(self.path).stat().st_size > LARGE
        gatherer = Gatherer(self._batches, notation, self.delimiter, is_large, self._likely_rows)
        return gatherer.cells(wanted, _EVERY_ROW if rows is None else rows)

    def _header_advice(self) -> str:
        return (
            ". If that is not the header, look for a quote that is never closed, or pass "
            f"{self.option('delimiter')} or {self.option('skip')}"
        )

    def _text(self) -> IO[str]:
        """Bytes that are not UTF-8 are kept, so that their line can be named."""
        errors = "strict" if self._encoding else "surrogateescape"
        opener = gzip.open if self._zipped else open
        return opener(self.path, "rt", encoding=self._encoding or "utf-8-sig", errors=errors)

    def _rows_judged_by(self, head: str) -> int:
        """A generous guess at how many the file has."""
        sample = head[:_SAMPLE].encode(errors="replace")
        stored = len(gzip.compress(sample)) if self._zipped else len(sample)
        rows = sample.count(b"\n") * Path(self.path).stat().st_size / stored
        return min(int(_SPARE_ROOM * rows), _MOST_ROOM)

    def _pieces(self) -> Iterator[str]:
        size = min(max(_PIECE, _PIECE_A_COLUMN * self._fields), _LARGEST_PIECE)
        with self._text() as text:
            for _ in range(self._lines_above):
                text.readline(PAST_ANY_LINE)
            yield from pieces(text, size, self.delimiter)

    def _batches(self, indices: list[int], rows: range) -> Iterator[Any]:
        """Arrow batches of text."""
        row = 0
        for batch in self._splitter.batches(self._pieces(), self._lines_above + 1, indices):
            first = max(row, rows.start)
            yield batch.slice(first - row, max(0, rows.stop - first))
            row += len(batch)
            if row >= rows.stop:
                return

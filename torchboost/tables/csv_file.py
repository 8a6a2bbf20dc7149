"""CSV files. DuckDB splits them strictly, and gives their cells as text, since its guesses of types are silent."""

import gzip
import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, Any

import duckdb

from .cells import Cells, require_width
from .csv_columns import Gatherer
from .files import Layout, TableFile, Wanted, quoted, quoted_path
from .header import LONGEST_LINE, Header
from .schema import Notation

LARGE = 10**8  # bytes, from which features may be held as float32
_CELLS_AT_A_TIME = 2**20
_EVERY_ROW = range(2**62)
_SPACES = " \t\f\v\N{NO-BREAK SPACE}\N{IDEOGRAPHIC SPACE}"
_AS_IT_IS = "header = false, hive_partitioning = false, comment = ''"


class CsvFile(TableFile):
    """Rows that are wholly blank are left out. A `known` name helps to tell the header from a title.

    DuckDB wants UTF-8, one kind of line end, and only rows of the table. It is given any other file as a copy
    in the folder `scratch`.
    """

    header_advice = ". If that is not the header, pass --delimiter, --skip or --encoding"

    def __init__(
        self, path: str, connection: Any, layout: Layout, known: str | None, *, zipped: bool, scratch: Path
    ) -> None:
        super().__init__(path, connection)
        self._encoding = layout.encoding
        self._zipped = zipped
        self._copy = scratch / "copy.csv"
        with self._text() as text:
            for _ in itertools.islice(text, layout.skip or 0):
                pass
            head = text.read(2 * LONGEST_LINE)
        self._delimiter = layout.delimiter or self._sniffed_delimiter(head, scratch / "head.csv")
        self._header = Header.among(head, self._delimiter, layout.skip, known)
        self.names = self._header.names
        if not self.names:
            raise ValueError(f"{path} is empty")
        require_width(len(self.names), path)
        if layout.encoding or not self._header.is_first_row:
            self._make_copy()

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
        is_large = Path(self._copy if self._copy.exists() else self.path).stat().st_size > LARGE
        gatherer = Gatherer(self._batches, notation, self._delimiter, is_large)
        return gatherer.cells(wanted, _EVERY_ROW if rows is None else rows)

    def _text(self) -> IO[str]:
        return (gzip.open if self._zipped else open)(self.path, "rt", encoding=self._encoding or "utf-8-sig")

    def _sniffed_delimiter(self, head: str, sample: Path) -> str:
        """Quotes play no part, since a stray one would hide the delimiters."""
        sample.write_text(head + "\n", "utf-8")
        settings = (
            "all_varchar = true, strict_mode = false, quote = '', escape = '', ignore_errors = true, skip = 0"
        )
        query = f"SELECT Delimiter FROM sniff_csv({quoted_path(sample)}, {_AS_IT_IS}, {settings})"
        return self._connection.sql(query).fetchall()[0][0]

    def _make_copy(self) -> None:
        """The header, what lies above it and blank rows become empty lines, so every line keeps its number."""
        blanks = f"{_SPACES}\n{self._delimiter}"
        with self._text() as text, open(self._copy, "w", encoding="utf-8") as copy:
            copy.writelines("\n" for _ in itertools.islice(text, self._header.last_line))
            copy.writelines(line if line.strip(blanks) else "\n" for line in text)

    def _batches(self, places: list[int], rows: range) -> Iterator[Any]:
        """Arrow batches of text."""
        try:
            for batch in self._stream(places, rows):
                yield batch
                rows = rows[len(batch) :]
        except (duckdb.Error, OSError):
            if self._copy.exists():
                raise
            self._make_copy()
            yield from self._stream(places, rows)

    def _stream(self, places: list[int], rows: range) -> Iterator[Any]:
        is_copied = self._copy.exists()
        source = quoted_path(self._copy if is_copied else self.path)
        compression = quoted("gzip" if self._zipped and not is_copied else "none")
        columns = [f"c{place}" for place in range(len(self.names))]
        is_filled = f"trim(concat({', '.join(columns)}), {quoted(_SPACES)}) <> ''"
        query = (
            f"SELECT {', '.join(columns[place] for place in places)} "
            f"FROM read_csv({source}, {_AS_IT_IS}, compression = {compression}, delim = {quoted(self._delimiter)}, "
            f"quote = '\"', escape = '\"', auto_detect = false, columns = {dict.fromkeys(columns, 'VARCHAR')}, "
            f"buffer_size = {2**23}) WHERE CASE WHEN c0 BETWEEN '!' AND '~' THEN true ELSE {is_filled} END"
        )
        row = 0 if is_copied else -1  # the header is the row before the first
        size = min(rows.stop - row, max(1000, _CELLS_AT_A_TIME // len(places)))
        for batch in self._connection.sql(query).to_arrow_reader(size):
            first = max(row, rows.start)
            yield batch.slice(first - row, max(0, rows.stop - first))
            row += len(batch)
            if row >= rows.stop:
                return

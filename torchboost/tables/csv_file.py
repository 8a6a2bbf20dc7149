"""CSV files. DuckDB splits them strictly, and gives their cells as text, since its guesses of types are silent."""

import gzip
import itertools
import re
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, Any

import duckdb

from .cells import Cells, Words, require_width
from .csv_columns import Gatherer
from .files import Layout, TableFile, Wanted, quoted, quoted_path
from .header import LONGEST_LINE, Header, below_any_title, skip_rows
from .options import OptionNamer
from .schema import Notation

LARGE = 10**8  # bytes, from which features may be held as float32
_CELLS_AT_A_TIME = 2**20
_SPARE_ROOM = 1.25  # for rows shorter than the first ones; pages that stay unwritten take no memory
_MOST_ROOM = 2**25  # rows, in case the first ones mislead
_SAMPLE = 2**19  # characters
_EVERY_ROW = range(2**62)
_SPACES = " \t\f\v\N{NO-BREAK SPACE}\N{IDEOGRAPHIC SPACE}"
_AS_IT_IS = "header = false, hive_partitioning = false, comment = ''"
# An empty field is not NULL, or DuckDB would overlook one too many at the end of a row.
_STRICTLY = "auto_detect = false, strict_mode = true, quote = '\"', escape = '\"', nullstr = chr(1)"
_UNDECODED = re.compile("[\0\udc80-\udcff]")  # as UTF-16 leaves them, and other bytes that are not UTF-8


class CsvFile(TableFile):
    """Rows that are wholly blank are left out. A `known` name helps to tell the header from a title.

    DuckDB wants UTF-8, one kind of line end, and only rows of the table. It is given any other file as a copy
    in the folder `scratch`.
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
        scratch: Path,
    ) -> None:
        super().__init__(path, connection, option)
        self._encoding = layout.encoding
        self._zipped = zipped
        self._scratch = scratch
        self._copy: Path | None = None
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
        if layout.encoding or self._lines_above > 1 or not header.is_like_a_row:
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
        is_large = Path(self._copy or self.path).stat().st_size > LARGE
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
        sample = self._scratch / "head.csv"
        sample.write_text(head + "\n", "utf-8", "replace")
        settings = (
            "all_varchar = true, strict_mode = false, quote = '', escape = '', ignore_errors = true, skip = 0"
        )
        query = f"SELECT Delimiter FROM sniff_csv({quoted_path(sample)}, {_AS_IT_IS}, {settings})"
        return self._connection.sql(query).fetchall()[0][0]

    def _make_copy(self) -> None:
        """The header, what lies above it and blank rows become empty lines, so every line keeps its number."""
        self._copy = self._scratch / "copy.csv"
        blanks = f'{_SPACES}\n"{self._delimiter}'
        is_in_a_cell = False
        with self._text() as text, open(self._copy, "w", encoding="utf-8", errors="surrogateescape") as copy:
            copy.writelines("\n" for _ in itertools.islice(text, self._lines_above))
            for line in text:
                toggles = line.count('"') % 2 == 1
                copy.write(line if line.strip(blanks) or is_in_a_cell or toggles else "\n")
                is_in_a_cell ^= toggles

    def _batches(self, places: list[int], rows: range) -> Iterator[Any]:
        """Arrow batches of text. If DuckDB refuses the file itself, the rest come from a copy, whose faults count."""
        try:
            for batch in self._stream(places, rows):
                yield batch
                rows = rows[len(batch) :]
        except (duckdb.Error, OSError):
            if self._copy:
                raise
            self._make_copy()
            yield from self._stream(places, rows)

    def _stream(self, places: list[int], rows: range) -> Iterator[Any]:
        source = quoted_path(self._copy or self.path)
        compression = quoted("gzip" if self._zipped and not self._copy else "none")
        columns = [f"c{place}" for place in range(self._fields)]
        has_any_cell = f"trim(concat({', '.join(columns)}), {quoted(_SPACES)}) <> ''"
        is_filled = (
            f"CASE WHEN c0 BETWEEN '!' AND '~' THEN true ELSE {has_any_cell} END"  # the first test is quick
        )
        query = (
            f"SELECT {', '.join(columns[place] for place in places)} "
            f"FROM read_csv({source}, {_AS_IT_IS}, {_STRICTLY}, compression = {compression}, "
            f"delim = {quoted(self._delimiter)}, columns = {dict.fromkeys(columns, 'VARCHAR')}, "
            f"buffer_size = {2**23}) WHERE {is_filled}"
        )
        row = 0 if self._copy else -1  # the header is the row before the first
        size = min(rows.stop + 1, max(1000, _CELLS_AT_A_TIME // len(places)))
        for batch in self._connection.sql(query).to_arrow_reader(size):
            first = max(row, rows.start)
            yield batch.slice(first - row, max(0, rows.stop - first))
            row += len(batch)
            if row >= rows.stop:
                return

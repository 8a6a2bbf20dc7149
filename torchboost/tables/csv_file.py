"""CSV files. DuckDB gives their cells as text, since its own guesses of their types would be silent."""

import statistics
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Literal, TypeAlias

import duckdb
import torch

from .cells import Cells, Values, composed, require_width
from .csv_columns import NumberColumn, TextColumn, fits_float32
from .files import TableFile, Wanted, quoted, quoted_path
from .schema import Notation

LARGE = 10**8  # bytes, from which features may be held as float32
_HEAD = 50  # rows, among which the header is looked for
_TRIAL = 1000  # rows
_CELLS_AT_A_TIME = 2**20
_SPACES = " \t\f\v\N{NO-BREAK SPACE}\N{IDEOGRAPHIC SPACE}"
_AS_IT_IS = "header = false, hive_partitioning = false, comment = ''"
_LENIENT = "strict_mode = false, parallel = false"
_PARALLEL = "strict_mode = true, parallel = true"
_FALLBACKS = {"quoted new lines": "strict_mode = true, parallel = false", "invalid state": _LENIENT}
"""DuckDB's settings, by the words of the error that calls for them.

Only one thread can pad rows whose cells have line ends in them. It is strict, so that two stray quotes cannot swallow
the rows between them, except that it cannot be with line ends of several kinds.
"""
# A lenient quote would hide the other delimiters.
_FOR_THE_DELIMITER = "quote = '', escape = '', ignore_errors = true"
# A field that a row lacks is NULL, and an empty one is ''.
_FOR_THE_CELLS = "quote = '\"', escape = '\"', null_padding = true, nullstr = chr(1)"

_Columns: TypeAlias = dict[Wanted, NumberColumn | TextColumn]


class CsvFile(TableFile):
    """Rows that are wholly blank are left out. A `known` name helps to tell the header from a title."""

    def __init__(
        self,
        path: str,
        connection: Any,
        source: Path,
        *,
        delimiter: str | None,
        skip: int | None,
        zipped: bool,
        known: str | None,
    ) -> None:
        super().__init__(path, connection)
        self._is_large = source.stat().st_size > LARGE
        self._mode = _PARALLEL
        compression = quoted("gzip" if zipped else "none")
        self._source = f"{quoted_path(source)}, {_AS_IT_IS}, compression = {compression}"
        self._skip = f"skip = {skip or 0}"
        self._delimiter = delimiter or self._sniffed("Delimiter", _FOR_THE_DELIMITER, self._skip)
        self._source += f", delim = {quoted(self._delimiter)}"
        self._most_fields = self._sniffed("len(Columns)", _FOR_THE_CELLS, *([self._skip] if skip else []))
        require_width(self._most_fields, path)
        self._read_header(known, is_first=skip is not None)

    def _read_header(self, known: str | None, *, is_first: bool) -> None:
        """Sets the `names`, the number of rows above the data, and the number of fields that a row must have."""
        lines = self._connection.sql(f"SELECT * {self._lines(_LENIENT)} LIMIT {_HEAD}").fetchall()
        head = [[cell.strip() for cell in line if cell is not None] for line in lines]
        if not head:
            raise ValueError(f"{self.path} is empty")
        self._above = 1 + (0 if is_first else _header_among(head, known))
        self.names = head[self._above - 1]
        body = head[self._above :] or [self.names]
        self._width = statistics.mode(map(len, body))
        if self._width == len(self.names) + 1 and self._has_row_names(body):
            self.names = ["", *self.names]
        elif any(self.names[self._width :]) or any(any(row[len(self.names) :]) for row in body):
            self._width = len(self.names)  # so the rows that differ are reported
        self.names = self.names[: self._width]
        self._most_fields = max(self._most_fields, self._width)

    def _has_row_names(self, body: list[list[str]]) -> bool:
        """R's write.table puts them first, in quotes, and gives them no field in the header."""
        lines = self._lines(_LENIENT, "quote = '', escape = '', null_padding = true")
        (first,) = self._connection.sql(f"SELECT c0 {lines} LIMIT 1 OFFSET {self._above}").fetchall()[0]
        are_distinct = len({row[0] for row in body}) == len(body)
        return are_distinct and any(row[-1] for row in body) and str(first).startswith('"')

    def _sniffed(self, fact: str, *settings: str) -> Any:
        arguments = ", ".join([self._source, "all_varchar = true", "strict_mode = false", *settings])
        return self._connection.sql(f"SELECT {fact} FROM sniff_csv({arguments})").fetchall()[0][0]

    def count(self) -> int:
        query = f"SELECT count(*) {self._lines(_LENIENT)}"
        return self._connection.cursor().sql(query).fetchall()[0][0] - self._above  # rows may be streaming

    def cells(
        self,
        wanted: Sequence[Wanted],
        notation: Notation,
        rows: range | None = None,
        *,
        literal: bool = False,
    ) -> list[Cells]:
        """A trial on the file's first rows shows which columns may hold plain numbers."""
        hopeful = [own for own in wanted if own.form != "text"]
        trial = self._filled({own: self._numbers("d", notation) for own in hopeful}, range(_TRIAL))
        columns: _Columns = {own: TextColumn() for own in wanted}
        for own, cells in trial.items():
            if isinstance(cells, Values):
                is_narrow = own.form == "feature" and self._is_large and fits_float32(cells.numbers)
                columns[own] = self._numbers("f" if is_narrow else "d", notation)
        found = self._filled(columns, rows)
        found |= self._filled({own: TextColumn() for own in wanted if own not in found}, rows)
        return [found[own] for own in wanted]

    def _numbers(self, typecode: Literal["f", "d"], notation: Notation) -> NumberColumn:
        """Semicolons are the delimiter where commas are decimal marks."""
        return NumberColumn(typecode, notation, doubts_points=self._delimiter == ";" and not notation.decimal)

    def _filled(self, columns: _Columns, rows: range | None) -> dict[Wanted, Cells]:
        """The cells of those that did not give up. Threads convert each batch while DuckDB splits the next."""
        if not columns:
            return {}
        each = list(columns.values())
        count = torch.get_num_threads()

        def add_share(batch: Any, thread: int) -> None:
            for place in range(thread, len(each), count):
                each[place].add(batch.column(place))

        with ThreadPoolExecutor(count) as threads:
            adding: Iterable[None] = ()
            for batch in self._batches([f"c{own.place}" for own in columns], rows):
                list(adding)
                adding = threads.map(add_share, [batch] * count, range(count))
            list(adding)
        return {own: cells for own, column in columns.items() if (cells := column.cells()) is not None}

    def _batches(self, selected: list[str], rows: range | None) -> Iterator[Any]:
        last = f"c{self._width - 1}"
        fields = ", ".join(f"c{place}" for place in range(self._most_fields + 1))
        checks = [
            f"CASE WHEN {last} IS NULL OR c{self._width} IS NOT NULL THEN concat_ws(chr(1), {fields}) END",
            f"CASE WHEN contains({last}, chr(10)) THEN {last} END",
        ]
        start, stop = (0, 2**62) if rows is None else (rows.start, rows.stop)
        size = min(stop + self._above, max(_TRIAL, _CELLS_AT_A_TIME // len(selected)))
        done = -self._above
        last_cell = None
        for batch in self._stream(", ".join(selected + checks), size):
            first = max(done, start)
            own = batch.slice(first - done, max(0, stop - first))
            ragged = own.column(len(selected))
            if ragged.null_count < len(own):
                row = ragged.is_valid().index(True).as_py()
                raise ValueError(self._ragged(first + row, ragged[row].as_py().split("\x01")))
            yield own
            done += len(batch)
            last_cell = batch.columns[-1][-1].as_py()
            if done > stop:
                return
        # An open quote takes in the rest of the file. A closed one around a line end would have changed the mode.
        if last_cell and (last_cell.endswith("\n") or self._mode == _PARALLEL):
            raise ValueError(f"data row {done} of {self.path} has a quote that is never closed; mend it")

    def _stream(self, selected: str, size: int) -> Iterator[Any]:
        given = 0
        while True:
            query = f"SELECT {selected} {self._lines(self._mode)}" + (f" OFFSET {given}" if given else "")
            try:
                for batch in self._connection.sql(query).to_arrow_reader(size):
                    given += len(batch)
                    yield batch
                return
            except (duckdb.Error, OSError) as error:
                mode = next((mode for sign, mode in _FALLBACKS.items() if sign in str(error)), self._mode)
                if self._mode in (mode, _LENIENT):
                    raise
                self._mode = mode

    def _lines(self, mode: str, quoting: str = _FOR_THE_CELLS) -> str:
        """There is one more column than any row was seen to have, so that a longer row shows."""
        names = [f"c{place}" for place in range(self._most_fields + 1)]
        is_filled = f"trim(concat({', '.join(names)}), {quoted(_SPACES)}) <> ''"
        return (
            f"FROM read_csv({self._source}, {self._skip}, {mode}, {quoting}, auto_detect = false, "
            f"columns = {dict.fromkeys(names, 'VARCHAR')}, buffer_size = {2**23}) "
            f"WHERE CASE WHEN c0 BETWEEN '!' AND '~' THEN true ELSE {is_filled} END"
        )

    def _ragged(self, row: int, fields: list[str]) -> str:
        text = self._delimiter.join(fields)
        found = (
            f"data row {row + 1} of {self.path}, {text[:60]!r}, has {len(fields)}"
            f"{' or more' if len(fields) > self._most_fields else ''} field(s), where the others have {self._width}"
        )
        if "\n" in text:
            return f"{found}; look for a quote that is never closed"
        if len(fields) < self._width and row >= self.count() - 3:
            return f"{found}. It ends the file, so it may be a footer, or cut short; remove it, or mend it"
        if row == 0 and len(fields) == self._width + 1:
            return (
                f"{found}; put in quotes any cell that holds {self._delimiter!r}, or name the unnamed column"
            )
        return f"{found}; mend the ragged row"

    def _header_advice(self) -> str:
        if "\0" in "".join(self.names):
            return ". It looks like UTF-16, so pass --encoding utf-16"
        return ". If that is not the header, pass --delimiter or --skip"


def _header_among(head: list[list[str]], known: str | None) -> int:
    """A spreadsheet pads a title with empty cells, so it passes for a row. The header is no later than a full one."""
    filled = [sum(map(bool, row)) for row in head]
    most = statistics.mode(map(len, reversed(head)))
    most = min(most, max(filled))
    full = most - 1 if most > 2 else most  # a saved index has no name
    first_full = [count >= full for count in filled].index(True)
    key = composed(known or "").casefold()
    naming = [
        i
        for i, row in enumerate(head)
        if key and filled[i] > 1 and key in (composed(cell).casefold() for cell in row)
    ]
    return naming[0] if naming and (naming[0] <= first_full or len(naming) == 1) else first_full

"""CSV files. DuckDB gives their cells as text, since its own guesses of their types would be silent."""

import array
import statistics
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa
from numpy import ndarray

from . import frames
from .cells import Cells, Values, composed, require_width
from .files import TableFile, Wanted, quoted, quoted_path
from .schema import Notation

LARGE = 10**8  # bytes, from which features may be held as float32
_HEAD = 50  # rows, among which the header is looked for
_TRIAL = 1000  # rows
_CELLS_AT_A_TIME = 2**21
_MOST_WHOLE = 2**24  # that float32 can count to
_LENIENT = "header = false, hive_partitioning = false, comment = '', strict_mode = false"
_FOR_THE_DELIMITER = (
    "quote = '', escape = '', ignore_errors = true"  # a lenient quote hides the other delimiters
)
# A field that a row lacks is NULL, and an empty one is ''.
_FOR_THE_CELLS = "quote = '\"', escape = '\"', null_padding = true, nullstr = chr(1)"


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
        self._is_parallel = True
        compression = quoted("gzip" if zipped else "none")
        self._source = f"{quoted_path(source)}, {_LENIENT}, compression = {compression}"
        self._skip = f"skip = {skip or 0}"
        self._delimiter = delimiter or self._sniffed("Delimiter", _FOR_THE_DELIMITER, self._skip)
        self._source += f", {_FOR_THE_CELLS}, delim = {quoted(self._delimiter)}"
        self._most_fields = self._sniffed("len(Columns)", *([self._skip] if skip else []))
        require_width(self._most_fields, path)

        lines = connection.sql(f"SELECT * {self._lines(parallel=False)} LIMIT {_HEAD}").fetchall()
        head = [[cell.strip() for cell in line if cell is not None] for line in lines]
        if not head:
            raise ValueError(f"{path} is empty")
        self._above = 1 + (0 if skip is not None else _header_among(head, known))
        self.names = head[self._above - 1]
        body = head[self._above :] or [self.names]
        self._width = statistics.mode(map(len, body))
        if self._width == len(self.names) + 1 and any(row[-1] for row in body) and _has_row_names(body):
            self.names = ["", *self.names]
        elif any(self.names[self._width :]) or any(any(row[len(self.names) :]) for row in body):
            self._width = len(self.names)  # so the rows that differ are reported
        self.names = self.names[: self._width]

    def _sniffed(self, fact: str, *settings: str) -> Any:
        arguments = ", ".join([self._source, "all_varchar = true", *settings])
        return self._connection.sql(f"SELECT {fact} FROM sniff_csv({arguments})").fetchall()[0][0]

    def count(self) -> int:
        query = f"SELECT count(*) {self._lines(parallel=False)}"
        return self._connection.cursor().sql(query).fetchall()[0][0] - self._above  # rows may be streaming

    def cells(
        self,
        wanted: Sequence[Wanted],
        notation: Notation,
        rows: range | None = None,
        *,
        literal: bool = False,
    ) -> list[Cells]:
        """A column of plain numbers comes as values, which is quicker than words and means the same."""
        types = {own: "d" for own in wanted if own.form != "text"}
        trial = self._columns(list(types), types, notation, range(_TRIAL)) if types else []
        for own, cells in zip(list(types), trial):
            if not isinstance(cells, Values):
                del types[own]
            elif own.form == "feature" and self._is_large and _fits_float32(cells.numbers):
                types[own] = "f"
        found = dict(zip(wanted, self._columns(wanted, types, notation, rows)))
        if again := [own for own, cells in found.items() if cells is None]:
            found |= zip(again, self._columns(again, {}, notation, rows))
        return [cells for own in wanted if (cells := found[own]) is not None]

    def _columns(
        self, wanted: Sequence[Wanted], types: dict[Wanted, str], notation: Notation, rows: range | None
    ) -> list[Cells | None]:
        """Those with `types` as numbers, or None if a cell is not a plain one, and the rest as words."""
        selected = [_number(own.place, notation) if own in types else f"c{own.place}" for own in wanted]
        columns = [_Numbers(types[own]) if own in types else _Text() for own in wanted]
        try:
            for batch in self._batches(selected, rows):
                for column, part in zip(columns, batch.columns):
                    column.add(part)
        except (duckdb.Error, OSError) as error:
            if "quoted new lines" not in str(error) or not self._is_parallel:
                raise
            self._is_parallel = False  # only one thread can pad rows whose cells have line ends in them
            return self._columns(wanted, types, notation, rows)
        return [column.cells() for column in columns]

    def _batches(self, selected: list[str], rows: range | None) -> Iterator[Any]:
        last = f"c{self._width - 1}"
        fields = ", ".join(f"c{place}" for place in range(self._most_fields + 1))
        checks = [
            f"CASE WHEN {last} IS NULL OR c{self._width} IS NOT NULL THEN concat_ws(chr(1), {fields}) END",
            f"CASE WHEN contains({last}, chr(10)) THEN {last} END",
        ]
        query = f"SELECT {', '.join(selected + checks)} {self._lines(self._is_parallel)}"
        start, stop = (0, 2**62) if rows is None else (rows.start, rows.stop)
        size = max(1, min(stop + self._above, _CELLS_AT_A_TIME // len(selected)))
        done = -self._above
        last_cell = None
        for batch in self._connection.sql(query).to_arrow_reader(size):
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
        if last_cell and last_cell.splitlines()[-1].count(self._delimiter) == self._width - 1 > 0:
            raise ValueError(f"data row {done} of {self.path} has a quote that is never closed; mend it")

    def _lines(self, parallel: bool) -> str:
        """There is one more column than any row was seen to have, so that a longer row shows."""
        names = [f"c{place}" for place in range(self._most_fields + 1)]
        return (
            f"FROM read_csv({self._source}, {self._skip}, auto_detect = false, "
            f"columns = {dict.fromkeys(names, 'VARCHAR')}, parallel = {parallel}, buffer_size = {2**23}) "
            f"WHERE CASE WHEN c0 >= '!' THEN true ELSE trim(concat({', '.join(names)}), ' ' || chr(9)) <> '' END"
        )

    def _ragged(self, row: int, fields: list[str]) -> str:
        text = self._delimiter.join(fields)
        found = (
            f"data row {row + 1} of {self.path}, {text[:60]!r}, has {len(fields)}"
            f"{' or more' if len(fields) > self._most_fields else ''} field(s), where the header has {self._width}"
        )
        if "\n" in text:
            return f"{found}; look for a quote that is never closed"
        if len(fields) < self._width and row >= self.count() - 3:
            return f"{found}. It ends the file, so it may be a footer, or cut short; remove it, or mend it"
        return f"{found}; mend the ragged row"

    def _header_advice(self) -> str:
        return ". If that is not the header, pass --delimiter or --skip"


class _Numbers:
    """A column that grows in place, where joining its parts would take twice the memory."""

    def __init__(self, typecode: str) -> None:
        self._numbers: array.array[Any] = array.array(typecode)
        self._is_plain = True

    def add(self, part: Any) -> None:
        numbers = part.to_numpy()
        if (np.abs(numbers) >= _MOST_WHOLE).any():
            self._is_plain &= not np.isinf(numbers).any()
            if self._numbers.typecode == "f":
                self._numbers = array.array("d", self._numbers)
        self._numbers.frombytes(numbers.astype(self._numbers.typecode).view(np.uint8).data)

    def cells(self) -> Cells | None:
        return Values(np.asarray(self._numbers), "number") if self._is_plain else None


class _Text:
    def __init__(self) -> None:
        self._parts: list[Any] = []

    def add(self, part: Any) -> None:
        self._parts.append(pa.concat_arrays([part]))  # a copy, or it would keep its whole batch alive

    def cells(self) -> Cells:
        return frames.of_arrow(pa.chunked_array(self._parts, pa.string()), "", "file")


def _number(place: int, notation: Notation) -> str:
    """NaN for a blank, and infinity for a cell that the schema must see, such as 012 or 1_0."""
    cell = f"c{place}"
    text = f"translate({cell}, ',.', '.,')" if notation.decimal == "," else cell
    is_padded = f"{cell} BETWEEN '00' AND '0:' OR {cell} BETWEEN ' 00' AND ' 0:'"
    blanks = ", ".join(map(quoted, ["", *sorted(notation.blank_values)]))
    return (
        f"coalesce(CASE WHEN {is_padded} OR contains({cell}, '_') THEN NULL ELSE TRY_CAST({text} AS DOUBLE) END, "
        f"CASE WHEN list_contains([{blanks}], lower(trim({cell}))) THEN 'nan'::DOUBLE ELSE 'inf'::DOUBLE END)"
    )


def _fits_float32(numbers: ndarray) -> bool:
    with np.errstate(over="ignore"):
        return len(np.unique(numbers.astype(np.float32))) >= 0.99 * len(np.unique(numbers))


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


def _has_row_names(body: list[list[str]]) -> bool:
    """R's write.table puts them first, and gives them no field in the header."""
    return len({row[0] for row in body}) == len(body)

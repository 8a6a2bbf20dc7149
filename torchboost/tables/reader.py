"""CSV and Parquet files, through DuckDB.

A CSV file is read as text and its columns are typed here, because a sniffer's guesses are silent: it turns
yes/no into booleans, and one stray word makes a column of numbers into categories.
"""

import argparse
import datetime
import glob
import gzip
import re
import tempfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import duckdb
import numpy as np
from numpy import ndarray

from ..runtime.shards import ALONE, Shards

BLANKS = ["", "?", "na", "n/a", "#n/a", "nan", "null"]  # in any case
_NUMERIC_TYPES = r"U?(TINY|SMALL|BIG|HUGE)?INT(EGER)?|FLOAT|DOUBLE|DECIMAL.*|BOOLEAN"
_DRESSED_NUMBER = r"[-+−(]?[$€£¥]?\s?[-+−]?\d[\d.,'\s\x{a0}\x{202f}]*[%$€£¥)-]?"  # noqa: RUF001


@contextmanager
def opened(path: str, options: argparse.Namespace) -> Iterator["TableFile"]:
    if not Path(path).is_file():
        raise FileNotFoundError(f"there is no file {path}")
    with ExitStack() as stack:
        config: dict[str, Any] = {
            "autoinstall_known_extensions": False,
            "temp_directory": stack.enter_context(tempfile.TemporaryDirectory()),
        }
        connection = stack.enter_context(duckdb.connect(config=config))
        connection.execute("SET enable_progress_bar = false")
        try:
            yield TableFile(path, options, connection, Path(str(config["temp_directory"])))
        except (duckdb.Error, EOFError, zlib.error) as error:
            raise ValueError(f"cannot read {path}: {_cause(str(error))}") from None


def _cause(message: str) -> str:
    line = f"line {found[1]} " if (found := re.search(r"on Line: (\d+)", message)) else "the file "
    if found := re.search(r"Expected Number of Columns: (\d+) Found: (\d+)", message):
        return (
            f"{line}has {found[2]} fields where the header has {found[1]}; mend the ragged row, or pass "
            "--delimiter or --skip"
        )
    if "sniffing" in message:
        return (
            "no delimiter gives its rows the same number of fields; mend ragged rows or quotes, or pass "
            "--delimiter, --skip or --encoding"
        )
    return message.splitlines()[0]


def _literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


class _Census(NamedTuple):
    """What the cells of a column are like."""

    filled: int
    words: int  # filled cells that are not plain numbers
    dressed: int  # words that are numbers with a unit or a separator
    example: str  # of a word
    distinct_numbers: int

    @property
    def nearly_numeric(self) -> bool:
        if self.dressed == self.words:
            return True
        mostly_numbers = self.filled - self.words + self.dressed > self.filled / 2
        unlike_codes = self.distinct_numbers > 10 or self.dressed > 0 or self.words <= self.filled / 10
        return mostly_numbers and unlike_codes


class TableFile:
    """The columns `names` of a file. Rows that are wholly blank are left out."""

    def __init__(self, path: str, options: argparse.Namespace, connection: Any, scratch: Path) -> None:
        self.path = path
        self._options = options
        self._connection = connection
        with open(path, "rb") as file:
            magic = file.read(4)
        if not magic or magic == b"PK\x03\x04":
            raise ValueError(
                f"{path} is {'a spreadsheet or zip archive; export it as CSV' if magic else 'empty'}"
            )
        self._is_csv = magic != b"PAR1"
        if self._is_csv:
            self._open_csv(magic[:2] == b"\x1f\x8b", scratch)
        else:
            relation = connection.sql(
                f"FROM read_parquet({_literal(glob.escape(str(Path(path).resolve())))}, hive_partitioning = false)"
            )
            self.names = list(relation.columns)
            self._types = [str(kind) for kind in relation.types]
            relation.project(", ".join(f"#{i + 1} AS c{i}" for i in range(len(self.names)))).create_view(
                "cells"
            )

    def _open_csv(self, zipped: bool, scratch: Path) -> None:
        source = scratch / "table.csv"
        options = self._options
        self._copy_plainly(zipped, source)
        settings = [
            "all_varchar = true",
            "header = false",
            "hive_partitioning = false",
            "comment = ''",
            "quote = '\"'",
            "escape = '\"'",
        ]
        if options.delimiter:
            settings.append(
                "delim = " + _literal("\t" if options.delimiter in ("tab", "\\t") else options.delimiter)
            )
        if options.skip is not None:
            settings.append(f"skip = {options.skip}")
        relation = self._connection.sql(
            f"FROM read_csv({_literal(glob.escape(str(source)))}, {', '.join(settings)})"
        )
        width = len(relation.columns)
        relation = relation.project(", ".join(f"nullif(trim(#{i + 1}), '') AS c{i}" for i in range(width)))
        relation = relation.filter(f"coalesce({', '.join(f'c{i}' for i in range(width))}) IS NOT NULL")
        top = relation.limit(50).fetchall()
        if not top:
            raise ValueError(f"{self.path} is empty")
        # A spreadsheet pads a title with empty cells, so it passes for a row. The header is the first full one.
        filled = [sum(cell is not None for cell in row) for row in top]
        full = max(filled) - 1 if max(filled) > 2 else max(filled)  # a saved index has no name
        header = 0 if options.skip is not None else [count >= full for count in filled].index(True)
        self.names = [cell or "" for cell in top[header]]
        self._types = ["VARCHAR"] * width
        relation.create_view("lines")
        self._connection.execute(f"CREATE VIEW cells AS FROM lines OFFSET {header + 1}")

    def _copy_plainly(self, zipped: bool, source: Path) -> None:
        """DuckDB wants UTF-8, one kind of line end, and no lines of spaces."""
        options = self._options
        try:
            with (
                (gzip.open if zipped else open)(
                    self.path, "rt", encoding=options.encoding or "utf-8-sig"
                ) as text,
                open(source, "w", encoding="utf-8") as copy,
            ):
                copy.writelines("\n" if line.isspace() else line for line in text)
        except (LookupError, UnicodeError) as error:
            raise ValueError(
                f"cannot read {self.path} as {options.encoding or 'UTF-8'} ({error}); "
                "pass its --encoding, such as cp1252 or utf-16"
            ) from None

    def place(self, name: str, role: str) -> int:
        places = [i for i, own in enumerate(self.names) if own == name]
        if len(places) == 1:
            return places[0]
        if places:
            raise ValueError(f"{self.path} has {len(places)} columns named {name!r}; rename them")
        if self._is_csv and len(self.names) == 1:
            raise ValueError(
                f"{self.path} was read as the single column {self.names[0][:80]!r}: its rows are "
                "ragged, or the delimiter is unusual. Mend the rows, or pass --delimiter"
            )
        shown = ", ".join(map(repr, self.names[:40])) + (", ..." if len(self.names) > 40 else "")
        message = f"{self.path} has no column {name!r} ({role}); its columns are {shown}"
        if self._is_csv:
            message += ". If that is not the header, look for ragged rows, or pass --skip or --delimiter"
        raise ValueError(message)

    def numeric(self, places: Sequence[int], required: Sequence[int] = ()) -> set[int]:
        """Which of these columns hold numbers. One that nearly does, or that is `required` to, is refused."""
        typed = {i for i in places if re.fullmatch(_NUMERIC_TYPES, self._types[i]) or self._is_time(i)}
        doubtful = [i for i in places if i not in typed and (self._is_csv or i in required)]
        for place, census in zip(doubtful, self._censuses(doubtful)):
            if not census.words:
                typed.add(place)
            elif place in required or census.nearly_numeric:
                raise ValueError(self._stray(place, census, place in required))
        return typed

    def _censuses(self, places: Sequence[int]) -> list[_Census]:
        """All in one pass over the file."""
        questions = []
        for place in places:
            word = self._word(place)
            among_words = f"FILTER ({self._number(place)} IS NULL)"
            figures = [
                f"count({word})",
                f"count({word}) {among_words}",
                f"count_if(regexp_full_match({word}, {_literal(_DRESSED_NUMBER)})) {among_words}",
                f"first({word} ORDER BY {word} NULLS LAST) {among_words}",
                f"approx_count_distinct({self._number(place)})",
            ]
            questions.append(f"row({', '.join(figures)})")
        if not questions:
            return []
        (answers,) = self._connection.sql(f"SELECT {', '.join(questions)} FROM cells").fetchall()
        return [_Census(*answer) for answer in answers]

    def columns(
        self,
        numbers: Sequence[int],
        words: Sequence[int],
        shards: Shards = ALONE,
        verbatim: Sequence[int] = (),
    ) -> list[ndarray]:
        """This rank's rows of float64 columns, and then of columns of text with None for a blank."""
        parts = [*map(self._number, numbers), *map(self._word, words), *(f"c{i}::VARCHAR" for i in verbatim)]
        return self._fetch(parts, len(numbers), shards)

    def _fetch(self, parts: list[str], numbers: int, shards: Shards) -> list[ndarray]:
        """The first so many `parts` are `numbers`."""
        query = f"SELECT {', '.join(f'{part} AS v{i}' for i, part in enumerate(parts))} FROM cells"
        if shards.count > 1:
            (total,) = self._connection.sql("SELECT count(*) FROM cells").fetchall()[0]
            start, stop = (total * rank // shards.count for rank in (shards.rank, shards.rank + 1))
            query += f" LIMIT {stop - start} OFFSET {start}"
        found = list(self._connection.sql(query).fetchnumpy().values())
        if not len(found[0]):
            lack = "no rows" if shards.count == 1 else "fewer rows than there are ranks"
            raise ValueError(f"{self.path} has {lack}")
        blanks: list[Any] = [np.nan] * numbers + [None] * (len(found) - numbers)
        return [
            np.where(np.ma.getmaskarray(column), blank, np.ma.getdata(column))
            for column, blank in zip(found, blanks)
        ]

    def times(self, place: int, shards: Shards) -> ndarray:
        """This rank's rows of a column of numbers, dates or times, as numbers. Any other cell is NaN."""
        as_time = f"epoch(TRY_CAST({self._word(place)} AS TIMESTAMPTZ))"
        return self._fetch([f"coalesce({self._number(place)}, {as_time})"], 1, shards)[0]

    def in_its_type(self, place: int, column: ndarray) -> ndarray:
        """One of `columns` as times or booleans, if the file has it so."""
        if column.dtype == object:
            return column
        if self._types[place] == "TIMESTAMP WITH TIME ZONE":
            moments = (column * 1e6).round().astype("datetime64[us]").tolist()
            return np.array([moment and moment.replace(tzinfo=datetime.UTC) for moment in moments], object)
        if self._is_time(place):
            kind = "timedelta64[us]" if self._types[place] == "INTERVAL" else "datetime64[us]"
            return (column * 1e6).round().astype(kind)
        if self._types[place] == "BOOLEAN":
            blank = np.isnan(column)
            return np.where(blank, None, column > 0) if blank.any() else column > 0  # type: ignore[call-overload]
        return column

    def _is_time(self, place: int) -> bool:
        return self._types[place].startswith(("DATE", "TIMESTAMP", "INTERVAL"))

    def _word(self, place: int) -> str:
        blanks = ", ".join(
            _literal(word.strip().lower()) for word in [*BLANKS, *getattr(self._options, "missing", [])]
        )
        text = f"c{place}" if self._is_csv else f"trim(c{place}::VARCHAR)"
        return f"CASE WHEN lower({text}) NOT IN ({blanks}) THEN {text} END"

    def _number(self, place: int) -> str:
        if re.fullmatch(_NUMERIC_TYPES, self._types[place]):
            return f"c{place}::DOUBLE"
        if self._is_time(place):
            return f"epoch(c{place})"
        word = self._word(place)
        if self._options.decimal == ",":
            word = f"translate({word}, ',.', '.,')"
        return f"TRY_CAST({word} AS DOUBLE)"

    def _stray(self, place: int, census: _Census, required: bool) -> str:
        fixes = []
        if census.dressed:
            other = "," if self._options.decimal == "." else "."
            fixes.append(
                f"pass --decimal '{other}' if that is the decimal mark, or remove units and thousands separators"
            )
        else:
            fixes.append(f"mend the cell, or pass --missing {census.example!r} if it means a blank")
        if not required:
            fixes.append(f"pass --text {self.names[place]!r} if the column holds categories")
        return (
            f"in {self.path}, the column {self.names[place]!r} should hold numbers, but {census.words} cell(s) do "
            f"not, such as {census.example!r}; {', or '.join(fixes)}"
        )

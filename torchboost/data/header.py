"""Which row of a CSV file names its columns."""

import csv
import itertools
import re
import statistics
from collections.abc import Iterator
from typing import IO, NamedTuple, Self

from .cells import composed

LONGEST_LINE = 2_000_000  # bytes: DuckDB's limit
PAST_ANY_LINE = 2 * LONGEST_LINE  # characters: the most that is read in search of a line's end
_ROWS = 50  # among which the header is looked for
_MARK = "\uffff"  # no text has it. It stands for the delimiter, which may be longer than one character
_USUAL_DELIMITERS = re.compile("[,;\t|]")
# The csv module would refuse a long cell, and its limit can be raised only for the whole process.
_FIELD = re.compile(f' *(?:"(?P<quoted>(?:[^"]++|"")*+)"?)?(?P<rest>[^{_MARK}\n]*)(?P<end>{_MARK}|\n|\\Z)')


class _Row(NamedTuple):
    cells: list[str]
    last_line: int  # counted from 1
    starts_with_a_quote: bool


class Header(NamedTuple):
    names: list[str]
    fields: int  # of each row below it. Those beyond the names come from delimiters at the ends of the rows
    last_line: int

    @classmethod
    def among(cls, text: str, delimiter: str, known: str | None, *, is_first: bool) -> Self | None:
        """`text` is the start of a file. A `known` name helps to tell the header from a title."""
        head = list(itertools.islice(_filled_rows(text, delimiter), _ROWS))
        if not head:
            return None
        index = 0 if is_first else _likeliest([row.cells for row in head], known)
        header = head[index]
        body = head[index + 1 :] or [header]
        names = header.cells
        fields = statistics.mode(len(row.cells) for row in body)
        if fields == len(names) + 1 and _start_with_row_names(body):
            names = ["", *names]
        elif any(names[fields:]) or any(any(row.cells[len(names) :]) for row in body):
            fields = len(names)  # so the rows that differ are reported
        return cls(names[:fields], fields, header.last_line)


def skip_rows(text: IO[str], count: int) -> int:
    """Read past some rows, blank ones too, and say how many lines they took."""
    reader = csv.reader(text)
    for _ in itertools.islice(reader, count):
        pass
    return reader.line_num


def below_any_title(text: str, known: str | None) -> str:
    """From the line that is likeliest to be the header: the first with the `known` name, beside others if possible."""
    lines = text.split("\n", _ROWS)
    rows = [[cell.strip(' "') for cell in _USUAL_DELIMITERS.split(line)] for line in lines[:_ROWS]]
    several = [index for index, cells in enumerate(rows) if len(cells) > 1]
    naming = [index for index, cells in enumerate(rows) if _has_name(cells, known)]
    both = [index for index in naming if index in several]
    return "\n".join(lines[(both or naming or several or [0])[0] :])


def _has_name(cells: list[str], name: str | None) -> bool:
    if not name:
        return False
    return composed(name).casefold() in {composed(cell).casefold() for cell in cells}


def _filled_rows(text: str, delimiter: str) -> Iterator[_Row]:
    cells: list[str] = []
    line = 1
    starts_with_a_quote = False
    for field in _FIELD.finditer(text.replace(delimiter, _MARK)):
        if not cells:
            starts_with_a_quote = field[0].startswith('"')
        cell = (field["quoted"] or "").replace('""', '"') + field["rest"]
        cells.append(cell.replace(_MARK, delimiter).strip())
        line += cell.count("\n")
        if field["end"] != _MARK:
            if any(cells):
                yield _Row(cells, line, starts_with_a_quote)
            cells = []
            line += 1


def _start_with_row_names(body: list[_Row]) -> bool:
    """R's write.table puts them first, in quotes, and gives them no field in the header."""
    are_distinct = len({row.cells[0] for row in body}) == len(body)
    return are_distinct and body[0].starts_with_a_quote and any(row.cells[-1] for row in body)


def _likeliest(head: list[list[str]], known: str | None) -> int:
    """A spreadsheet pads a title with empty cells, so it passes for a row. The header is no later than a full one."""
    filled = [sum(map(bool, row)) for row in head]
    most = statistics.mode(map(len, reversed(head)))
    most = min(most, max(filled))
    full = most - 1 if most > 2 else most  # a saved index has no name
    first_full = [count >= full for count in filled].index(True)
    naming = [index for index, row in enumerate(head) if filled[index] > 1 and _has_name(row, known)]
    if first_full in naming:
        return first_full
    return naming[0] if naming and (naming[0] <= first_full or len(naming) == 1) else first_full

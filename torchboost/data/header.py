"""Which row of a CSV file names its columns."""

import csv
import itertools
import re
import statistics
from collections.abc import Iterator
from typing import IO, NamedTuple, Self

from ..runtime.text import composed

LONGEST_LINE = 2_000_000  # characters
PAST_ANY_LINE = 2 * LONGEST_LINE  # characters: the most that is read in search of a line's end
_ROWS = 50  # among which the header is looked for
_MARK = "\uffff"  # no text has it. It stands for the delimiter, which may be longer than one character
_DELIMITERS = "\t;,|"  # the first wins a tie
_QUOTED_CELL = re.compile(r'(?<![^,;\t| \n])"(?:[^"]|"")*+"(?![^,;\t| \n])')
# The csv module would refuse a long cell, and its limit can be raised only for the whole process.
_FIELD = re.compile(f' *(?:"(?P<quoted>(?:[^"]++|"")*+)"?)?(?P<rest>[^{_MARK}\n]*)(?P<end>{_MARK}|\n|\\Z)')


class _Row(NamedTuple):
    cells: list[str]
    last_line: int  # counted from 1
    starts_with_a_quote: bool


class Header(NamedTuple):
    """A CSV file's column names, and the cells of the rows above them."""

    names: list[str]
    fields: int  # of each row below it. Those beyond the names come from delimiters at the ends of the rows
    last_line: int
    titles: list[list[str]]

    @classmethod
    def find(cls, text: str, delimiter: str, known: str | None, *, is_first: bool) -> Self | None:
        """Find the header in the start of a file, unless it is empty. A `known` name helps to tell it from a title."""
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
        return cls(names[:fields], fields, header.last_line, [row.cells for row in head[:index]])


def skip_rows(text: IO[str], count: int) -> int:
    """Read past some rows, blank ones too, and say how many lines they took."""
    reader = csv.reader(text)
    for _ in itertools.islice(reader, count):
        pass
    return reader.line_num


def guess_delimiter(text: str, known: str | None) -> str:
    """Return the delimiter that parts the header as it parts the most lines below it, or else a comma.

    The header is taken to be the first line with the `known` name, beside others if possible.
    """
    lines = text.split("\n", _ROWS)[:_ROWS]
    rows = [[cell.strip(' "') for cell in re.split(f"[{_DELIMITERS}]", line)] for line in lines]
    several = [index for index, cells in enumerate(rows) if len(cells) > 1]
    naming = [index for index, cells in enumerate(rows) if _has_name(cells, known)]
    both = [index for index in naming if index in several]
    first = (both or naming or several or [0])[0]
    if "".join(lines[:first]).count('"') % 2 and lines[first].count('"') % 2:  # a name wraps onto this line
        first -= 1
    header, *body = _QUOTED_CELL.sub("x", "\n".join(lines[first:])).split("\n")

    def fit(delimiter: str) -> tuple[int, int]:
        count = header.count(delimiter)
        agreeing = sum(line.count(delimiter) - count in (0, 1) for line in body)  # row names add one
        return agreeing, count

    return max((delimiter for delimiter in _DELIMITERS if delimiter in header), key=fit, default=",")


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
    """Say whether R's write.table has put row names first: in quotes, and with no field in the header."""
    are_distinct = len({row.cells[0] for row in body}) == len(body)
    return are_distinct and body[0].starts_with_a_quote and any(row.cells[-1] for row in body)


def _likeliest(head: list[list[str]], known: str | None) -> int:
    """Return the index of the header: no later than the first full row, since a title is padded with empty cells."""
    filled = [sum(map(bool, row)) for row in head]
    most = statistics.mode(map(len, reversed(head)))
    most = min(most, max(filled))
    full = most - 1 if most > 2 else most  # a saved index has no name
    first_full = [count >= full for count in filled].index(True)
    naming = [index for index, row in enumerate(head) if filled[index] > 1 and _has_name(row, known)]
    if first_full in naming:
        return first_full
    return naming[0] if naming and (naming[0] <= first_full or len(naming) == 1) else first_full

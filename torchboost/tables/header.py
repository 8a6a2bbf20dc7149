"""Which row of a CSV file names its columns."""

import csv
import io
import itertools
import statistics
from typing import NamedTuple, Self

from .cells import composed

LONGEST_LINE = 2_000_000  # bytes: DuckDB's limit
_ROWS = 50  # among which the header is looked for
_MARK = "\x1f"  # stands for the delimiter, which may be longer than one character


class _Row(NamedTuple):
    cells: list[str]
    last_line: int


class Header(NamedTuple):
    names: list[str]
    last_line: int  # counted from 1
    is_first_row: bool  # whether it is the file's first line, with a field for each column

    @classmethod
    def among(cls, text: str, delimiter: str, skip: int | None, known: str | None) -> Self:
        """`text` is the start of the file, less the lines to `skip`. If that is given, the header comes next."""
        csv.field_size_limit(2 * LONGEST_LINE)
        lines = io.StringIO(text.replace(delimiter, _MARK)).readlines()
        reader = csv.reader(lines, delimiter=_MARK, skipinitialspace=True)
        rows = (
            _Row([cell.replace(_MARK, delimiter).strip() for cell in cells], reader.line_num)
            for cells in reader
        )
        head = list(itertools.islice((row for row in rows if any(row.cells)), _ROWS))
        if not head:
            return cls([], 0, is_first_row=False)
        place = _likeliest([row.cells for row in head], known) if skip is None else 0
        names, last_line = head[place]
        body = [row.cells for row in head[place + 1 :]] or [names]
        width = statistics.mode(map(len, body))
        has_row_names = width == len(names) + 1 and _are_row_names(body) and lines[last_line].startswith('"')
        if has_row_names:
            names = ["", *names]
        elif not any(names[width:]):
            names = names[:width]
        last_line += skip or 0
        return cls(names, last_line, is_first_row=last_line == 1 and not has_row_names)


def _are_row_names(body: list[list[str]]) -> bool:
    """R's write.table puts them first, in quotes, and gives them no field in the header."""
    return len({row[0] for row in body}) == len(body) and any(row[-1] for row in body)


def _likeliest(head: list[list[str]], known: str | None) -> int:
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

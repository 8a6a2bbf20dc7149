"""A CSV file's text in pieces of whole rows, so that DuckDB can split each from its start.

Left to itself, DuckDB guesses where rows start in the middle of a large file. Cells of several lines or a ragged row
can mislead it, and it then refuses a sound file or silently leaves rows out.
"""

import functools
import re
from collections.abc import Iterator
from typing import IO

from .header import LONGEST_LINE

_SPACES = " \t\f\v\N{NO-BREAK SPACE}\N{IDEOGRAPHIC SPACE}"


def pieces(text: IO[str], size: int, delimiter: str) -> Iterator[str]:
    """All but the last have at least `size` characters. A row that is too long is cut, for DuckDB to refuse."""
    while piece := text.read(size) + text.readline(2 * LONGEST_LINE):
        lines = [piece]
        room = 2 * LONGEST_LINE
        is_in_a_cell = _ends_in_a_cell(piece, delimiter, starts_in_one=False)
        while is_in_a_cell and (line := text.readline(room)):
            lines.append(line)
            room -= len(line)
            is_in_a_cell = _ends_in_a_cell(line, delimiter, starts_in_one=True)
        yield "".join(lines)


def with_blank_rows_emptied(piece: str, delimiter: str) -> str:
    """DuckDB would call a line of spaces ragged. It passes over an empty one, and still counts it in its messages."""
    quoted_blank = f'"[{_SPACES}]*"(?!")'
    blank_line = f"(\n(?:[{_SPACES}]|{re.escape(delimiter)}|{quoted_blank})++)(?![^\n])"
    parts = re.split(blank_line, "\n" + piece)
    is_in_a_cell = False
    for blank in range(1, len(parts), 2):
        is_in_a_cell = _ends_in_a_cell(parts[blank - 1], delimiter, starts_in_one=is_in_a_cell)
        if not is_in_a_cell:
            parts[blank] = "\n"
    return "".join(parts)[1:]


def _ends_in_a_cell(lines: str, delimiter: str, *, starts_in_one: bool) -> bool:
    """Whether a quote is open after them.

    An odd run of quotes that follows a field's text, as in `5" tv`, closes a cell or is part of an unquoted one. So
    only the quotes after the last such run need to be counted.
    """
    end = lines.rfind('"') + 1
    if found := _up_to_such_a_run(delimiter).match(lines, 0, end):
        return lines.count('"', found.end(), end) % 2 == 1
    return (starts_in_one + lines.count('"', 0, end)) % 2 == 1


@functools.cache
def _up_to_such_a_run(delimiter: str) -> re.Pattern[str]:
    return re.compile(f'.*"(?<=[^"\n {re.escape(delimiter)}]")(?:"")*+(?!")', re.DOTALL)

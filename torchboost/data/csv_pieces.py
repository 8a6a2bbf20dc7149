"""A CSV file's text in pieces of whole rows, so that DuckDB can split each from its start.

Left to itself, DuckDB guesses where rows start in the middle of a large file. Cells of several lines or a ragged row
can mislead it, and it then refuses a sound file or silently leaves rows out.
"""

import functools
import re
from collections.abc import Iterator
from typing import IO

from .header import PAST_ANY_LINE

_SPACES = " \t\f\v\N{NO-BREAK SPACE}\N{IDEOGRAPHIC SPACE}"


def pieces(text: IO[str], size: int, delimiter: str) -> Iterator[str]:
    """Each runs to the end of the row that follows `size` characters. A row too long for DuckDB is cut short."""
    while piece := text.read(size) + text.readline(PAST_ANY_LINE):
        lines = [piece]
        added = 0
        is_in_a_cell = _ends_in_a_cell(piece, delimiter, starts_in_one=False)
        while is_in_a_cell and added < PAST_ANY_LINE and (line := text.readline(PAST_ANY_LINE)):
            lines.append(line)
            added += len(line)
            is_in_a_cell = _ends_in_a_cell(line, delimiter, starts_in_one=True)
        yield "".join(lines)


def with_blank_rows_emptied(piece: str, delimiter: str) -> str:
    """DuckDB would call a line of spaces ragged, but it passes over an empty one."""
    mark = re.escape(delimiter.strip() or delimiter)
    quoted_blank = f'"[{_SPACES}]*"(?!")'
    blank_line = f"(\n(?:[{_SPACES}]|{mark}|{quoted_blank})++)(?![^\n])"
    parts = re.split(blank_line, "\n" + piece)
    is_in_a_cell = False
    for blank in range(1, len(parts), 2):
        is_in_a_cell = _ends_in_a_cell(parts[blank - 1], delimiter, starts_in_one=is_in_a_cell)
        if not is_in_a_cell:
            parts[blank] = "\n"
    return "".join(parts)[1:]


def _ends_in_a_cell(lines: str, delimiter: str, *, starts_in_one: bool) -> bool:
    """Whether a quoted cell is open at the end of some whole lines."""
    end = lines.rfind('"') + 1
    if found := _to_the_last_quote_within_a_field(delimiter).match(lines, 0, end):
        return lines.count('"', found.end(), end) % 2 == 1
    toggles = lines.count('"', 0, end) % 2 == 1
    return starts_in_one != toggles


@functools.cache
def _to_the_last_quote_within_a_field(delimiter: str) -> re.Pattern[str]:
    """No cell is open after such a quote: it closes one, or it is part of an unquoted one, as in `5" tv`.

    Doubled quotes change nothing. DuckDB lets one space stand before a field's opening quote.
    """
    starts = [start + space for start in ("^", "\n", re.escape(delimiter)) for space in ("", " ")]
    not_at_a_start = "".join(f'(?<!{start}")' for start in starts)
    return re.compile(f'.*"(?<!""){not_at_a_start}(?:"")*+(?!")', re.DOTALL)

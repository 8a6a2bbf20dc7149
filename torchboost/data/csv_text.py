"""A CSV file's text as blocks of whole rows in UTF-8 for pyarrow, with its quotes checked on the way.

pyarrow accepts any quotes. It reads `"12"00` as 1200, and lets a quote that is never closed swallow the rows below it.
"""

import re
from collections.abc import Iterator
from typing import IO

from .header import LONGEST_LINE, PAST_ANY_LINE

_QUOTED_CELL = re.compile(r'"((?:[^"]++|"")*+)"')
_LONG_ROW = f"a row longer than the limit of {LONGEST_LINE:,} characters"
_TOO_MANY_FOR_PROSE = 8  # delimiters in one cell, each on the line where a row would have it


class CheckedText:
    """The rest of `text`, which starts on `first_line` of the file at `path` and has `fields` cells to a row.

    Attributes:
        delimiter: The blocks'. pyarrow needs a single byte, so a control character stands for a longer one.
        multiline_cells: How many cells so far have had several lines.
        suspects: Those that look like rows between two stray quotes. Each one's first line gives its count of rows.
    """

    def __init__(self, text: IO[str], path: str, first_line: int, delimiter: str, fields: int) -> None:
        self.delimiter = delimiter if len(delimiter.encode()) == 1 else "\N{INFORMATION SEPARATOR ONE}"
        self.multiline_cells = 0
        self.suspects: dict[int, int] = {}
        self._text = text
        self._path = path
        self._line = first_line
        self._written_delimiter = delimiter
        self._fields = fields
        self._overrun = 0  # the characters read past the block, to reach the end of its last row
        ends = re.escape(self.delimiter) + "\n"
        self._cell_end = re.compile(f" *(?![^{ends}])")
        self._ordinary = re.compile(
            '(?:[^"]++'
            f'|(?<![^{ends}])"(?:[^"\n]++|"")*+" *(?![^{ends}])'  # a quoted cell on one line
            f'|(?<=[^{ends}])(?<![{ends}] )(?<!^ )"'  # a quote within an unquoted cell, as in 5" tv
            ")*+"
        )

    def blocks(self, size: int) -> Iterator[bytes]:
        """Yield the text in blocks of `size` characters and the rest of a row, so that they can be parsed apart."""
        while block := self._text.read(size):
            self._overrun = 0
            block += self._read_line()
            if self._overrun > LONGEST_LINE:
                line = self._line + block.count("\n", 0, size)
                raise ValueError(f"cannot read {self._path}: line {line} has {_LONG_ROW}")
            yield self._checked(block)

    def _checked(self, block: str) -> bytes:
        """Pass over ordinary text with one match, and look at each other quoted cell."""
        block = block.replace(self._written_delimiter, self.delimiter)
        parts = [b"\n"]  # pyarrow would drop a byte order mark at the very start
        done = 0
        while (start := self._unusual_quote(block, done)) < len(block):
            # Some programs put a space before an opening quote, which pyarrow would then not see as one.
            before = block[done:start]
            parts.append(self._encoded(before if self.delimiter == " " else before.removesuffix(" ")))
            cell = _QUOTED_CELL.match(block, start)
            if not cell:
                block = block[start:] + self._rest_of_cell()
                start = 0
                cell = _QUOTED_CELL.match(block)
            done = self._check_cell(block, start, cell)
            parts.append(self._encoded(block[start:done]))
        return b"".join([*parts, self._encoded(block[done:])])

    def _unusual_quote(self, block: str, start: int) -> int:
        """Return the index of the next quote that ordinary text cannot hold, or else the block's length."""
        quote = block.find('"', start)  # far quicker than the match
        return len(block) if quote < 0 else self._ordinary.match(block, quote).end()  # type: ignore[union-attr]

    def _rest_of_cell(self) -> str:
        """Read to the end of the line on which an open cell closes, or as far as a row may go."""
        lines = []
        while self._overrun <= LONGEST_LINE and (line := self._read_line()):
            lines.append(line)
            if _QUOTED_CELL.match('"' + line):
                break
        return "".join(lines).replace(self._written_delimiter, self.delimiter)

    def _read_line(self) -> str:
        line = self._text.readline(PAST_ANY_LINE)
        self._overrun += len(line)
        return line

    def _encoded(self, text: str) -> bytes:
        try:
            content = text.encode()
        except UnicodeEncodeError as error:
            line = self._line + text.count("\n", 0, error.start)
            raise UnicodeError(f"line {line} is not UTF-8, so mend it if the rest is") from None
        self._line += content.count(b"\n")
        return content

    def _check_cell(self, block: str, start: int, cell: re.Match[str] | None) -> int:
        """Return the end of the quoted cell that opens at `start`, or refuse it."""
        length = (cell.end() if cell else len(block)) - start
        if max(length, self._overrun) > LONGEST_LINE:
            fault = f"a quote that is never closed, or else {_LONG_ROW}; mend it"
            raise ValueError(f"cannot read {self._path}: line {self._line} has {fault}")
        if cell is None or not self._cell_end.match(block, cell.end()):
            fault = "that is never closed, or one inside a quoted cell that is not doubled; mend it"
            if '\\"' in block[start : start + length]:
                fault = "behind a backslash; double it, as R does with qmethod = 'double'"
            raise ValueError(f"cannot read {self._path}: line {self._line} has a quote {fault}")
        if "\n" in cell[1]:
            self.multiline_cells += 1
            if rows := self._rows_within(cell[1]):
                self.suspects[self._line] = rows
        return cell.end()

    def _rows_within(self, cell: str) -> int:
        """Count the rows that a cell seems to hold: the end of one, any whole ones, and a last one's start."""
        delimiter = self.delimiter
        end, *whole, start = cell.split("\n")
        rows = [start + end, *(line for line in whole if not is_blank(line, delimiter))]
        if self._fields == 1 or any(row.count(delimiter) != self._fields - 1 for row in rows):
            return 0
        has_ditto_marks = cell.startswith(delimiter) or cell.endswith(delimiter)
        may_be_prose = delimiter == " " or delimiter + " " in cell or delimiter + "\n" in cell
        is_prose = may_be_prose and not has_ditto_marks and cell.count(delimiter) < _TOO_MANY_FOR_PROSE
        return 0 if is_prose else len(rows) + 1


def is_blank(row: str, delimiter: str) -> bool:
    """Say whether a row's text holds nothing but delimiters, quotes and spaces."""
    return not row.replace(delimiter, "").replace('"', "").strip()

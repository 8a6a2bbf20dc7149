"""Parquet files. Parquet has no types for durations, periods or a frame's index, so Arrow's notes in the file say."""

import glob
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from . import frames
from .cells import Cells, Origin, Values, require_width
from .files import TableFile, Request, quoted
from .options import OptionNamer
from .schema import Notation

MAGIC = b"PAR1"
_HIDDEN = re.compile("[._][^=]*")
_AS_TEXT = "uuid", "blob", "list", "array", "struct", "map", "enum"


class ParquetFile(TableFile):
    """One file, or a folder of parts. A subfolder named key=value gives its parts the column `key`."""

    def __init__(self, path: str, connection: Any, option: OptionNamer) -> None:
        super().__init__(path, connection, option)
        parts = _parts(Path(path)) if Path(path).is_dir() else [Path(path)]
        self._fields = pq.read_schema(parts[0])
        require_width(len(self._fields), path)
        for part in parts[1:]:
            if set(pq.read_schema(part).names) != set(self._fields.names):
                raise ValueError(f"{part} has other columns than {parts[0]}; expected the parts of one table")
        self._keys = [name.split("=")[0] for name in parts[0].relative_to(path).parts[:-1] if "=" in name]
        self._table = connection.sql(
            f"FROM read_parquet([{', '.join(map(_quoted_path, parts))}], union_by_name = {len(parts) > 1}, "
            f"hive_partitioning = {bool(self._keys)}, hive_types_autocast = false)"
        )
        added = [key for key in self._keys if key not in self._fields.names]
        if added:  # DuckDB also finds keys in the folders above this one
            indices = [*range(len(self._fields)), *map(self._table.columns.index, added)]
            self._table = self._table.project(", ".join(f"#{index + 1}" for index in indices))
        self._types = [stored.id for stored in self._table.types]
        self.names = self._fields.names + added
        self.index = frames.index_names(self._fields)

    def count(self) -> int:
        return self._table.count("*").fetchall()[0][0]

    def cells(
        self,
        wanted: Sequence[Request],
        notation: Notation,
        rows: range | None = None,
        *,
        literal: bool = False,
    ) -> list[Cells]:
        chosen = self._table.project(
            ", ".join(f"{self._selected(own)} AS v{i}" for i, own in enumerate(wanted))
        )
        columns = (chosen if rows is None else chosen.limit(len(rows), rows.start)).to_arrow_table().columns
        return [self._of(column, own, literal) for column, own in zip(columns, wanted)]

    def _selected(self, wanted: Request) -> str:
        column = f"#{wanted.index + 1}"
        stored = self._types[wanted.index]
        if wanted.form == "text" or stored in _AS_TEXT:
            return f"{column}::VARCHAR"
        return f"epoch({column})" if stored == "interval" else column

    def _of(self, column: Any, wanted: Request, literal: bool) -> Cells:
        if self.names[wanted.index] in self._keys:  # a folder's name has no type, as a CSV file has none
            return frames.of_arrow(column, self.names[wanted.index], "file")
        field = self._fields.field(wanted.index)
        origin: Origin = "categories" if pa.types.is_dictionary(field.type) else "text"
        if wanted.form != "text" and self._types[wanted.index] == "interval":
            return Values(column.to_numpy(), "duration")
        if wanted.form != "text" and not literal:
            if pa.types.is_duration(field.type):
                column = column.cast(field.type)
            elif frequency := frames.period_frequency(field):
                return frames.of_periods(column.to_numpy().astype(float), frequency, field.name)
        return frames.of_arrow(column, field.name, "file" if literal else origin)


def _parts(folder: Path) -> list[Path]:
    """List a folder's parts in the order of their numbers, without the likes of _SUCCESS and .part-0.crc."""
    if (folder / "_delta_log").exists():
        raise ValueError(f"{folder} is a Delta table, whose parts may hold deleted rows; save it as Parquet")
    parts = [
        path
        for path in folder.rglob("*")
        if path.is_file() and not any(map(_HIDDEN.fullmatch, path.relative_to(folder).parts))
    ]
    for part in parts:
        with part.open("rb") as file:
            if file.read(4) != MAGIC:
                raise ValueError(
                    f"{folder} is a folder, so it must hold only Parquet parts, but it has {part}"
                )
    if not parts:
        raise ValueError(
            f"{folder} is a folder with no Parquet parts; expected those, or one CSV or Parquet file"
        )
    return sorted(parts, key=lambda part: re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(part)))


def _quoted_path(path: Path) -> str:
    """DuckDB would take a * or a [ for a pattern."""
    return quoted(glob.escape(str(path.absolute())))

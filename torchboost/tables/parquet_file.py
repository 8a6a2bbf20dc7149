"""Parquet files. Parquet has no types for durations, periods or a frame's index, so Arrow's notes in the file say."""

import glob
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from . import frames
from .cells import Cells, Origin, Values, require_width
from .files import TableFile, Wanted, quoted
from .options import OptionNamer
from .schema import Notation

_AS_TEXT = "uuid", "blob", "list", "array", "struct", "map", "enum"


class ParquetFile(TableFile):
    def __init__(self, path: str, connection: Any, option: OptionNamer) -> None:
        super().__init__(path, connection, option)
        self._fields = pq.read_schema(path)
        require_width(len(self._fields), path)
        self._table = connection.sql(f"FROM read_parquet({_quoted_path(path)}, hive_partitioning = false)")
        self._types = [stored.id for stored in self._table.types]
        self.names = self._fields.names
        self.index = frames.index_names(self._fields)

    def count(self) -> int:
        return self._table.count("*").fetchall()[0][0]

    def cells(
        self,
        wanted: Sequence[Wanted],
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

    def _selected(self, wanted: Wanted) -> str:
        column = f"#{wanted.place + 1}"
        stored = self._types[wanted.place]
        if wanted.form == "text" or stored in _AS_TEXT:
            return f"{column}::VARCHAR"
        return f"epoch({column})" if stored == "interval" else column

    def _of(self, column: Any, wanted: Wanted, literal: bool) -> Cells:
        field = self._fields.field(wanted.place)
        origin: Origin = "categories" if pa.types.is_dictionary(field.type) else "text"
        if wanted.form != "text" and self._types[wanted.place] == "interval":
            return Values(column.to_numpy(), "duration")
        if wanted.form != "text" and not literal:
            if pa.types.is_duration(field.type):
                column = column.cast(field.type)
            elif frequency := frames.period_frequency(field):
                return frames.of_periods(column.to_numpy().astype(float), frequency, field.name)
        return frames.of_arrow(column, field.name, "file" if literal else origin)


def _quoted_path(path: str) -> str:
    """DuckDB would take a * or a [ for a pattern."""
    return quoted(glob.escape(str(Path(path).resolve())))

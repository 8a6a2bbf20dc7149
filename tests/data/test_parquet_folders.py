"""A folder of Parquet parts is one table."""

import pandas as pd
import pytest

import torchboost as tb
from torchboost.data.files import Request, Source
from torchboost.data.reader import opened
from torchboost.data.schema import Notation


def write(path, **columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    pd.DataFrame(columns).to_parquet(path)


def test_parts_are_joined_in_order_and_in_their_widest_type(tmp_path):
    write(tmp_path / "part.2.parquet", x=[1, 2], y=[0, 1])
    write(tmp_path / "part.10.parquet", y=[1], x=[2.5])
    write(tmp_path / "_temporary" / "part.3.parquet", x=[9], y=[0])
    (tmp_path / "_SUCCESS").touch()
    (tmp_path / ".part.2.parquet.crc").write_text("crc")
    data = tb.DataFile(tmp_path).labelled("y")
    assert (data.X.columns[0].tolist(), data.y.tolist()) == ([1, 2, 2.5], [0, 1, 1])


def test_partitions_are_columns_but_the_folders_above_are_not(tmp_path):
    folder = tmp_path / "run=7" / "loans"
    write(folder / "year=2023/city=New%20York/y=false/part-0.parquet", x=[1])
    write(folder / "year=2024/city=__HIVE_DEFAULT_PARTITION__/y=true/part-0.parquet", x=[2])
    data = tb.DataFile(folder).labelled("y")
    assert data.X.schema.kinds == {"x": "number", "year": "number", "city": "category"}
    assert [column.tolist() for column in data.X.columns] == [[1, 2], [2023, 2024], ["New York", None]]
    assert data.codes.tolist() == [0, 1]


def test_a_folder_that_is_not_one_table_is_refused(tmp_path):
    def refused(message):
        with pytest.raises(ValueError, match=message):
            tb.DataFile(tmp_path).labelled("y")

    refused("no Parquet parts")
    write(tmp_path / "a.parquet", x=[1, 2], y=[0, 1])
    write(tmp_path / "b.parquet", z=[1, 2], y=[0, 1])
    refused("b.parquet has other columns")
    (tmp_path / "c.csv").write_text("x,y")
    refused("only Parquet parts, but it has .*c.csv")
    (tmp_path / "_delta_log").mkdir()
    refused("Delta table")


def test_each_rank_can_read_its_own_rows(tmp_path):
    write(tmp_path / "a.parquet", x=[1, 2, 3])
    write(tmp_path / "b.parquet", x=[4, 5])
    with opened(Source(str(tmp_path))) as file:
        (cells,) = file.cells([Request(0, "type")], Notation(), range(2, 4))
        assert (file.count(), cells.numbers.tolist()) == (5, [3, 4])


def test_any_type_can_be_read_as_text(tmp_path):
    columns = {
        "a.b": pd.Series([1.1], dtype="float32"),
        ".c": [pd.Timestamp("2024-01-31")],
        "truth": [True],
        "bytes": [b"ab"],
        "list": [[1, 2]],
        "null": [None],
    }
    write(tmp_path / "a.parquet", **columns)
    assert tb.DataFile(tmp_path).cells()[1] == ["1.1", "2024-01-31 00:00:00", "true", "ab", "[1, 2]", None]

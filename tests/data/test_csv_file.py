"""Cells that come late in a CSV file, after its first rows have been tried and its first batches given."""

import numpy as np
import pytest

from torchboost.cli.arguments import parser
from torchboost.cli.tables import read_labelled
from torchboost.data import csv_file
from torchboost.runtime.shards import ALONE

ROWS = 5000


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.setattr(csv_file, "_BLOCK", 2000)
    monkeypatch.setattr(csv_file, "_LARGEST_BATCH", 4000)

    def read(lines, *flags):
        path = tmp_path / "table.csv"
        path.write_text("\n".join(["x;y", *lines, ""]))
        return read_labelled(parser().parse_args(["sweep", str(path), "--target", "y", *flags]), ALONE)

    return read


@pytest.mark.parametrize(
    ("cell", "flags", "expected"),
    [
        (" 7 ", [], 7),
        ("+7", [], 7),
        ("", [], np.nan),
        ("N/A", [], np.nan),
        ("1,012.5", [], 1012.5),
        ("7,5", ["--decimal", ","], 7.5),
        ("1.012", ["--decimal", ","], 1012),
        ("012", [], "012"),
        (" -012", [], "-012"),
    ],
)
def test_the_last_cell_means_what_it_would_in_the_first_row(cell, flags, expected, read):
    lines = [f"{row % 50};{row % 2}" for row in range(ROWS)]
    last = read([*lines, f"{cell};1"], *flags).X.columns[0]
    first = read([f"{cell};1", *lines], *flags).X.columns[0]
    np.testing.assert_equal(last[-1], expected)
    np.testing.assert_array_equal(last, np.roll(first, -1))


@pytest.mark.parametrize("cell", ["1_0", "0x10", "1e"])
def test_a_late_cell_that_is_no_number_is_named(cell, read):
    with pytest.raises(ValueError, match=f"{cell!r} in data row {ROWS + 1}"):
        read([*(f"{row};{row % 2}" for row in range(ROWS)), f"{cell};1"])


def test_a_late_line_end_in_a_cell_loses_and_repeats_no_row(read):
    """The file spans many batches, so rows are given before the line end is met."""
    cells = [f"word{row % 997}" for row in range(ROWS)]
    cells[-10] = "two\nlines"
    table = read(f'"{cell}";{row % 2}' for row, cell in enumerate(cells))
    assert table.X.columns[0].tolist() == cells


def test_a_late_line_end_of_another_kind_loses_and_repeats_no_row(read):
    cells = [f"word{row % 997}" for row in range(ROWS)]
    lines = [f"{cell};{row % 2}" for row, cell in enumerate(cells)]
    lines[-10] += "\r"
    assert read(lines).X.columns[0].tolist() == cells


def test_blank_rows_are_left_out(read):
    assert read(['"a\nb";0', "", ";", "c;1"]).X.columns[0].tolist() == ["a\nb", "c"]


def test_a_row_of_units_is_named_as_the_likely_cause(read):
    with pytest.raises(ValueError, match="second row of the header"):
        read(["kg;", "1;0", "2;1"])


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["1;200;0", "2;300;1"], "name the unnamed column"),
        (["1;0", "2;1;", "3;0"], "line 3, '2;1;', has more fields"),
        (['"oops;0', "b;1", '5" tv;0', "c;1"], "quote that is never closed"),
        (['"12"00;0', "13;1"], "quote that is never closed"),
        (["a;0", 'b;"1', "c;0"], "quote that is never closed"),
        (['"two\nlines";0', 'b;"1', "c;0"], "quote that is never closed"),
    ],
)
def test_rows_are_never_shifted_or_swallowed(lines, message, read):
    with pytest.raises(ValueError, match=message):
        read(lines)


@pytest.mark.parametrize(
    ("lines", "cells"),
    [
        (["a;0;", "b;1;"], ["a", "b"]),
        (["a;0", "\N{NO-BREAK SPACE}", "b;1", "\f"], ["a", "b"]),
        (["a;0", 'b;"1\nOak St; IL"'], ["a", "b"]),
        (['"a\nb";0', "c;1\r", "d;0"], ["a\nb", "c", "d"]),
        (['"1";a;0', '"2";b;1'], ["a", "b"]),
        (["", '"1";a;0', '"2";b;1'], ["a", "b"]),
        (["a;0", '""', "b;1"], ["a", "b"]),
        (['"a\n ;\nb";0', " ", "c;1"], ["a\n ;\nb", "c"]),
        (['"a\r\nb";0', "c;1"], ["a\nb", "c"]),
    ],
)
def test_untidy_rows_are_read(lines, cells, read):
    assert read(lines).X.columns[0].tolist() == cells


@pytest.mark.parametrize("unit", ["", " €"])
def test_points_that_may_part_thousands_are_asked_about(unit, read):
    lines = [f"{cell}{unit};{row % 2}" for row, cell in enumerate(["950", "1.200", "12.500", "-1.403"])]
    with pytest.raises(ValueError, match="or --decimal , for the second"):
        read(lines)
    assert read(lines, "--decimal", ",").X.columns[0].tolist() == [950, 1200, 12500, -1403]
    assert read([*lines, f"2.34{unit};0"]).X.columns[0].tolist() == [950, 1.2, 12.5, -1.403, 2.34]


def test_na_among_codes_is_asked_about(read):
    lines = ["EU;0", "NA;1", "APAC;0"]
    with pytest.warns(UserWarning, match="--not-missing NA"):
        read(lines)
    with pytest.raises(ValueError, match=r"empty cells too.* --not-missing NA"):
        read([*lines, ";1"])
    assert read(lines, "--missing", "NA").X.columns[0].tolist() == ["EU", None, "APAC"]


def test_rows_between_two_ditto_marks_are_refused(read):
    with pytest.raises(ValueError, match=r"starts on line 3 .* seems to hold other rows"):
        read(["a;0", '";1', "b;0", '";1', "c;0"])


@pytest.mark.parametrize("last", [7, 2**24 + 1])
def test_more_rows_than_the_first_lines_suggest_are_all_kept(last, read, monkeypatch):
    monkeypatch.setattr(csv_file, "_SPARE_ROOM", 0.01)
    monkeypatch.setattr(csv_file, "LARGE", 0)
    values = [*range(ROWS), last]
    table = read([f"{value};{place % 2}" for place, value in enumerate(values)])
    assert np.asarray(table.X.columns[0]).tolist() == values

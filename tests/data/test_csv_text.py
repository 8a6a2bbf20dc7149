"""A CSV file's cells are those that were written, however its text is stored."""

import contextlib
import csv
import gzip
import io
import random
import resource
import threading

import pytest

import torchboost as tb
from torchboost.data import csv_file, csv_text

CELLS = ["a", "café", "1.5", "", "x,y", "x;y", "x\ty", '5" tv', '"', "a\nb", "a\n \nb", 'a\n"\nb', "a\n;,\nb"]


def as_line(cells, delimiter, quoting):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, quoting=quoting, lineterminator="\n").writerow(cells)
    return text.getvalue().removesuffix("\n")


def untidy_file(generator, rows):
    """The bytes of `rows`, and their encoding unless it is UTF-8."""
    delimiter = generator.choice(",;\t|")
    quoting = generator.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    blank_rows = ["", "  ", '""', delimiter, delimiter * 2, f" {delimiter}" * 5]
    lines = generator.choice([[], ["Loans", ""]])
    for row in rows:
        lines.append(as_line(row, delimiter, quoting))
        lines += generator.sample(blank_rows, generator.choice([0, 0, 1, 2]))
    ends = generator.choice([["\n"], ["\r\n"], ["\r"], ["\n", "\r\n", "\r"]])
    text = "".join(line + generator.choice(ends) for line in lines[:-1]) + lines[-1]
    encoding = generator.choice([None, "cp1252", "utf-16"])
    content = text.encode(encoding or generator.choice(["utf-8", "utf-8-sig"]))
    return generator.choice([content, gzip.compress(content)]), encoding


@pytest.mark.parametrize("seed", range(40))
def test_the_cells_are_those_that_were_written(seed, tmp_path, monkeypatch):
    generator = random.Random(seed)
    monkeypatch.setattr(csv_file, "_BLOCK", generator.choice([20, 100, 2**20]))
    rows = [["one", "two", "three"], *([*generator.choices(CELLS, k=2), str(row)] for row in range(60))]
    content, encoding = untidy_file(generator, rows)
    (tmp_path / "table.csv").write_bytes(content)
    found = tb.DataFile(tmp_path / "table.csv", encoding=encoding).cells()
    assert found == [[cell or None for cell in row] for row in rows]


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("x,y\né,0\nb,1\n", None),
        ("x,y\né,0\nb,1\n", "cp1252"),
        ("Loans\n\nx,y\né,0\nb,1\n", None),
        ("x,y\r\né,0\n  \nb,1\r", None),
    ],
)
def test_no_copy_is_made(text, encoding, tmp_path):
    (tmp_path / "table.csv").write_bytes(text.encode(encoding or "utf-8"))
    file = tb.DataFile(tmp_path / "table.csv", encoding=encoding)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, limits[1]))  # no file may grow
    try:
        found = file.cells()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert found == [["x", "y"], ["é", "0"], ["b", "1"]]


@pytest.mark.parametrize(
    ("damaged", "encoding", "message"),
    [
        (lambda text: gzip.compress(text, 1)[:-8], None, "ended before the end-of-stream marker"),
        (lambda text: text + b"\x81,1\n", "cp1252", "as cp1252"),
    ],
)
def test_a_file_that_fails_far_from_its_start_is_refused(damaged, encoding, message, tmp_path):
    (tmp_path / "table.csv").write_bytes(
        damaged(b"x,y\n" + b"a" * 100 + (b",0\n" + b"a" * 100) * 100_000 + b",1\n")
    )
    with pytest.raises(ValueError, match=message):
        tb.DataFile(tmp_path / "table.csv", encoding=encoding).labelled("y")


@pytest.mark.parametrize("cell", ["12 Main St\nSpringfield, IL", 'so, so,\n"good"\n,,\nwell, 5"'])
def test_lines_of_a_cell_that_look_like_rows_do_not_mislead_in_a_large_file(cell, tmp_path):
    count = 5_000_000 // len(cell)
    lines = [as_line([10**digits, cell, 1], ",", csv.QUOTE_MINIMAL) + "\n" for digits in range(5)]
    body = "".join(random.Random(0).choices(lines, k=count))
    (tmp_path / "table.csv").write_text("x,text,y\n7,a,0\n" + body)
    table = tb.DataFile(tmp_path / "table.csv").labelled("y").X.to_pandas()
    assert table["text"].value_counts().to_dict() == {cell: count, "a": 1}


@pytest.mark.parametrize("size", [1, 25, 2**20])
@pytest.mark.parametrize(
    ("faulty", "cause"), [("b;1", "too few fields"), ("b;1;2;", "more fields"), ('b;"1;2', "never closed")]
)
def test_a_faulty_row_is_refused_wherever_it_falls(size, faulty, cause, tmp_path, monkeypatch):
    monkeypatch.setattr(csv_file, "_BLOCK", size)
    for above in range(3, 9):
        rows = ["x;text;y", *['a;"two\nlines";0'] * above, faulty, *["a;b;1"] * (8 - above)]
        (tmp_path / "table.csv").write_text("\n".join(rows))
        with pytest.raises(ValueError, match=f"line {2 * above + 2}\\b.*{cause}"):
            tb.DataFile(tmp_path / "table.csv").cells()


def test_a_row_whose_only_cell_is_a_quote_or_a_delimiter_is_kept(tmp_path):
    (tmp_path / "table.csv").write_text('x,y\na,b\n",",\n,""""\n"",""\n')
    assert tb.DataFile(tmp_path / "table.csv").cells()[2:] == [[",", None], [None, '"']]


def test_a_faulty_row_is_named_by_its_line_in_the_file(tmp_path):
    lines = ["Loans", "", "x,y", *["a" * 100 + ",0", " "] * 100_000, "b,1,2"]
    (tmp_path / "table.csv").write_text("\r\n".join(lines))
    with pytest.raises(ValueError, match=f"line {len(lines)}, 'b,1,2', has more fields"):
        tb.DataFile(tmp_path / "table.csv").labelled("y")


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_a_line_end_in_a_category_is_the_same_in_a_frame(line_end, tmp_path):
    words = [f"a{line_end}b", "c"]
    model = tb.BoostClassifier(max_iter=5, bags=1).fit({"x": words * 40}, [1, 0] * 40)
    (tmp_path / "table.csv").write_bytes(f'x\n"{words[0]}"\nc\n'.encode())
    assert model.predict(tb.DataFile(tmp_path / "table.csv").rows_for(model).X).tolist() == [1, 0]


@pytest.mark.parametrize(("delimiter", "name"), [(",", "a;b;c"), (";", "a,b,c"), ("\t", 'a|"b"|c')])
def test_a_delimiter_in_a_quoted_name_parts_nothing(delimiter, name, tmp_path):
    rows = [[name, "y"], ["1", "0"], [name, "1"]]
    (tmp_path / "table.csv").write_text("\n".join(as_line(row, delimiter, csv.QUOTE_ALL) for row in rows))
    assert tb.DataFile(tmp_path / "table.csv").cells() == rows


def test_a_long_cell_is_read_and_the_csv_module_keeps_its_limit(tmp_path):
    cell = "a b\nc" * 50_000
    (tmp_path / "table.csv").write_text(f'x,y\n"{cell}",0\nb,1\n')
    assert tb.DataFile(tmp_path / "table.csv").cells()[1] == [cell, "0"]
    assert csv.field_size_limit() == 131_072 < len(cell)


@pytest.mark.parametrize("delimiter", [",", "||", "§"])
def test_a_quoted_cell_may_follow_a_space_and_hold_the_delimiter(delimiter, tmp_path):
    (tmp_path / "table.csv").write_text('x,y\n "a,b" , "c"\n5" tv,d\n'.replace(",", delimiter), "utf-8")
    found = tb.DataFile(tmp_path / "table.csv", delimiter=delimiter).cells()
    assert found[1:] == [[f"a{delimiter}b", "c"], ['5" tv', "d"]]


@pytest.mark.parametrize("second_row", ["1,0", "1,0,0"])
def test_no_thread_still_reads_a_file_once_a_call_has_ended(second_row, tmp_path, monkeypatch):
    monkeypatch.setattr(csv_file, "_BLOCK", 1000)
    (tmp_path / "table.csv").write_text(f"x,y\n{second_row}\n" + "1.5,1\n" * 10_000)
    before = set(threading.enumerate())
    with contextlib.suppress(ValueError):
        tb.DataFile(tmp_path / "table.csv").labelled("y")
    assert set(threading.enumerate()) <= before


def test_a_byte_order_mark_that_starts_a_cell_is_kept_wherever_a_block_starts(tmp_path, monkeypatch):
    monkeypatch.setattr(csv_file, "_BLOCK", 1)
    (tmp_path / "table.csv").write_text("x,y\na,0\n\ufeffb,1\n", "utf-8")
    assert tb.DataFile(tmp_path / "table.csv").cells()[2] == ["\ufeffb", "1"]


@pytest.mark.parametrize(
    "row",
    ["a" * 7_000_000, f'"{"a" * 999}\n",' * 7000, '"' + "a\n" * 1_500_000 + '"'],
    ids=["line", "cells", "cell"],
)
def test_a_row_past_the_limit_is_refused(row, tmp_path):
    (tmp_path / "table.csv").write_text("x,y\n" + "a,0\n" * 100 + row + ",1\n")
    with pytest.raises(ValueError, match="longer than the limit of 2,000,000 characters"):
        tb.DataFile(tmp_path / "table.csv").cells()


def test_a_block_runs_past_its_size_by_one_row_at_most():
    row = '"a\nb\nc","d\ne"\n'
    blocks = list(csv_text.CheckedText(io.StringIO(row * 500), "", 1, ",", 2).blocks(100))
    counts = [block.count(row.encode()) for block in blocks]
    assert [block.decode() for block in blocks] == ["\n" + row * count for count in counts]
    assert sum(counts) == 500
    assert max(counts) <= 100 // len(row) + 1

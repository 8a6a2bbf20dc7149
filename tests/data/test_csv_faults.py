"""What is said of a CSV file's faulty rows."""

import warnings

import pytest

import torchboost as tb
from torchboost.data import csv_file

SOUND = ["text,x,y", 'a,  "b,0', '"two\nlines",c,1', "", *["d,e,0", "f,g,1"] * 5]  # 15 lines


@pytest.fixture(params=[20, 2**20])
def labelled(request, tmp_path, monkeypatch):
    """The column `text` is not wanted."""
    monkeypatch.setattr(csv_file, "_BLOCK", request.param)

    def labelled(*rows):
        text = "\n".join([*SOUND, *rows, "h,i,0"])
        (tmp_path / "table.csv").write_text(text, "utf-8", "surrogateescape")
        return tb.DataFile(tmp_path / "table.csv").labelled("y", drop="text")

    return labelled


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ('"a\nb",c', "line 16, .* has too few fields"),
        ('"a\nb",c,1,d', "line 16, .* has more fields"),
        ('"Best" buy,c,1', "line 16 has .* inside a quoted cell that is not doubled"),
        ('"27\\" tv",c,1', "line 16 has a quote behind a backslash"),
        ('"a\ncaf\udce9",c,1', "line 17 is not UTF-8, so mend it"),
    ],
)
def test_the_line_and_the_cause_are_named(row, message, labelled):
    with pytest.raises(ValueError, match=message):
        labelled(row)


@pytest.mark.parametrize(
    "rows",
    [
        ['",a,0', '",b,1'],
        ['a,",', 'd,",1'],
        ['", a, 0', '",b,1'],
        ['a,",0', "b,c,1", "", 'd,",1'],
        ['"great deal,a,0', "b,c,1", '27",d,1'],
        ['a, "b, 0', *["c, d, 1"] * 3, 'e, 27",1'],
    ],
)
def test_rows_between_two_stray_quotes_are_refused(rows, labelled):
    with pytest.raises(ValueError, match=r"starts on line 16 .* seems to hold other rows"):
        labelled(*rows)


def test_among_many_cells_of_several_lines_one_may_look_like_rows(tmp_path):
    (tmp_path / "table.csv").write_text("text,y\n" + '"so\nso",0\n' * 20 + '"lol,ok\nfine",1\n')
    with pytest.warns(tb.DataWarning, match="starts on line 42"):
        assert len(tb.DataFile(tmp_path / "table.csv").cells()) == 22


@pytest.mark.parametrize("blank_row", ["", " ", ",,,"])
def test_many_rows_between_two_stray_quotes_are_refused_among_such_cells_too(blank_row, tmp_path):
    swallowed = '"oops,1\n' + "a,0\n" * 20 + f'{blank_row}\ntv 5",1\n'
    (tmp_path / "table.csv").write_text("text,y\n" + '"so\nso",0\n' * 50 + '"lol,ok\nfine",1\n' + swallowed)
    with pytest.raises(ValueError, match=r"starts on line 104 .* seems to hold other rows"):
        tb.DataFile(tmp_path / "table.csv").cells()


@pytest.mark.parametrize("cell", ["Dear Bob,\nthanks, Ann", "1 Main St\nSpringfield, IL, USA", "a,b\nc"])
def test_prose_is_not_taken_for_rows(cell, labelled):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert len(labelled(f'"{cell}",a,1').y) == 14

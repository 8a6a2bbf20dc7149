"""A cost file's titles say which of its axes is the truth."""

import pytest

import torchboost as tb

COSTS = {"bad": {"bad": 0, "good": 1}, "good": {"bad": 9, "good": 0}}
TRUTH_IN_ROWS = "bad,0,9\ngood,1,0\n"
TRUTH_IN_COLUMNS = "bad,0,1\ngood,9,0\n"


@pytest.fixture
def costs(tmp_path):
    def costs(text):
        (tmp_path / "costs.csv").write_text(text)
        return tb.DataFile(tmp_path / "costs.csv").costs()

    return costs


@pytest.mark.parametrize(
    "text",
    [
        ",Predicted,\n,bad,good\n" + TRUTH_IN_ROWS,
        ",Predicted,\nActual,bad,good\n" + TRUTH_IN_ROWS,
        ",Actual,\n,bad,good\n" + TRUTH_IN_COLUMNS,
        "Reference,bad,good\n" + TRUTH_IN_ROWS,
        '"rows: predicted, columns: true",bad,good\n' + TRUTH_IN_COLUMNS,
        "Outcome,bad,good\n" + TRUTH_IN_ROWS,
        "Outcome predicted,bad,good\n" + TRUTH_IN_COLUMNS,
        "Costs of wrong decisions\n,bad,good\n" + TRUTH_IN_COLUMNS,
        ",Predicted bad,Predicted good\nActual bad,0,9\nActual good,1,0\n",
        ",bad (true),good (true)\nbad,0,1\ngood,9,0\n",
        "predicted,bad,good\nbad, $-   , $1.00 \ngood, $9.00 , $-   \n",
    ],
)
def test_the_truth_is_where_the_titles_put_it(text, costs):
    assert costs(text) == [COSTS]


def test_a_label_may_hold_the_word_for_an_axis(costs):
    assert list(costs(",true alarm,noise\ntrue alarm,0,1\nnoise,9,0\n")[0]) == ["true alarm", "noise"]


@pytest.mark.parametrize(
    ("header", "message"),
    [
        (",Actual,\nActual,bad,good\n", "disagree"),
        ("Predicted\n,bad,good\n", "its rows or its columns"),
        ('"columns: true, rows: predicted",bad,good\n', "about its columns"),
    ],
)
def test_titles_that_leave_a_doubt_are_refused(header, message, costs):
    with pytest.raises(ValueError, match=message):
        costs(header + TRUTH_IN_ROWS)


def test_an_unknown_corner_gets_a_warning(costs):
    with pytest.warns(tb.DataWarning, match="under 'Status', are taken for the predicted labels"):
        assert costs("Status,bad,good\n" + TRUTH_IN_COLUMNS) == [COSTS]

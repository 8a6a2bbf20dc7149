"""A cost file is read as a table is."""

from pathlib import Path

import pytest

import torchboost as tb

COSTS = {"bad": {"bad": 0, "good": 5}, "good": {"bad": 1500, "good": 0}}


@pytest.fixture
def costs(run):
    def costs(text, **options):
        Path("costs.csv").write_text(text)
        return tb.DataFile("costs.csv", **options).costs()

    return costs


@pytest.mark.parametrize(
    "text",
    [
        ',bad,good\nbad,0,$5\ngood,"$1,500.00",0\n',
        'predicted / true,bad,good\ngood,"1,500.0",0\nbad,0,5\n',
        ",bad,good\nbad,0,\N{FULLWIDTH DIGIT FIVE}\ngood,1500,0\n",
        ",bad,good\nBad,0,5\nGOOD,1500,0\n",
        ",bad,good,remarks\nbad,0,5,a guess\ngood,1500,0,\n",
        *(f"{corner},bad,good\nbad,0,1500\ngood,5,0\n" for corner in ("y_true", "yTrue", "Cost if actual")),
    ],
)
def test_ordinary_ways_of_writing_costs(text, costs):
    assert costs(text) == [COSTS]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("bad;0;5\ngood;1.500;0", "may part thousands"),
        ("bad;0;5\ngood;1,500;0", "may mean 1500 or 1.5"),
        ("bad;0;$5\ngood;1500 €;0", "It is in €"),
        ("bad;0;\ngood;1500;0", "'' in the row 'bad' and the column 'good'"),
        ("bad;0;5\ngood;1500;0\nTotal;1;1", "row of totals"),
        ("bad;0;5\ngood;1500;0\nYhteensä;1500;5", "row of totals"),
        ("Total;1500;5\nbad;0;5\ngood;1500;0", "remove the totals"),
        ("bad;0;5\ngood;1500;0\nbad;0;1", "matrix 2"),
        ("bad;0;5\nfair;1500;0", "a row for each predicted label"),
    ],
)
def test_a_doubtful_cost_file_is_refused(rows, message, costs):
    with pytest.raises(ValueError, match=message):
        costs(f"predicted;bad;good\n{rows}\n")


def test_every_command_asks_about_a_point_and_takes_the_answer(run, costs):
    pytest.importorskip("onnx")
    (matrix,) = costs("predicted;bad;good\nbad;0;5\ngood;1.500;0\n", decimal=",")
    assert matrix == COSTS
    tb.BoostClassifier(matrix, max_iter=2, bags=1).fit({"x": [0, 1] * 20}, ["bad", "good"] * 20).save("model")
    Path("new.csv").write_text("x\n1\n")
    for line in (
        "game costs.csv",
        "export model --costs costs.csv",
        "predict model new.csv --costs costs.csv -o out",
    ):
        assert "--decimal , for the second" in run.error(line)
        assert "1500" in run.text(line, "--decimal", ",").replace(",", "")

"""How the commands read a file's columns, and what a model remembers of it."""

import shlex
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import torchboost as tb
from torchboost.cli import main
from torchboost.data import csv_file

ROWS = np.arange(200)
LABELS = np.where(ROWS >= 100, "late", "early")
DAYS = pd.date_range("2024-01-01", periods=200)
FIT = "fit table.csv --target y --rounds 20 --bags 1 --output model"
PREDICT = "predict model new.csv"


def write(cells, path="table.csv", labels=LABELS):
    pd.DataFrame({"x": cells, "y": labels[: len(cells)]}).to_csv(path, index=False)


def predicted(run, cells, *flags):
    write(cells, "new.csv")
    return run.json(PREDICT, *flags)["predictions"]


def warned(run, line):
    with warnings.catch_warnings():
        warnings.simplefilter("default", UserWarning)
        assert main(line.split()) == 0
    return run.capsys.readouterr().err


@pytest.mark.parametrize(
    ("cells", "kind"),
    [
        (DAYS.strftime("%Y-%m-%d"), "date"),
        (DAYS.strftime("%d.%m.%Y"), "date"),
        (DAYS.strftime("%m/%d/%Y %I:%M %p"), "date"),
        (DAYS.strftime("%d-%b-%y"), "date"),
        (["012"] * 100 + ["12"] * 100, "category"),
        (["2020_1"] * 100 + ["202_01"] * 100, "category"),
        ([f"{i}.50 EUR" for i in ROWS], "number"),
        ([f"${i * 11.1:,.2f}" for i in ROWS], "number"),
        ([f"{i}%" for i in ROWS], "number"),
        (["#DIV/0!", "None", *ROWS[2:100], *ROWS[100:] + 1000], "number"),
        (["false", "FALSE"] * 50 + ["True", "TRUE"] * 50, "boolean"),
    ],
)
def test_a_column_gets_its_kind_and_is_learnt(cells, kind, run):
    write(cells)
    report = run.json(FIT)
    assert report["columns"] == [{"name": "x", "kind": kind}]
    assert predicted(run, list(cells)[10:12] + list(cells)[-2:]) == ["early", "early", "late", "late"]


@pytest.mark.parametrize(
    ("cells", "flags", "early", "late"),
    [
        (["01/02/2024"] * 100 + ["02/01/2024"] * 100, "--dates dmy", "2024-02-01", "2024-01-02"),
        (["01/02/2024"] * 100 + ["02/01/2024"] * 100, "--dates mdy", "2024-01-02", "2024-02-01"),
        (["500"] * 100 + ["1,012"] * 100, "--decimal .", "500", "1012"),
        (["500"] * 100 + ["1,012"] * 100, "--decimal ,", "500", "1.5"),
    ],
)
def test_an_ambiguous_column_asks_and_the_model_remembers_the_answer(cells, flags, early, late, run):
    write(cells)
    assert flags in run.error(FIT)
    run.text(FIT, *flags.split())
    assert predicted(run, [cells[0], cells[-1]]) == ["early", "late"]
    assert predicted(run, [early, late]) == ["early", "late"]


@pytest.mark.parametrize(
    ("stray", "advised", "never"),
    [
        ("unknown", "--missing unknown", "--decimal"),
        ("<5", "Mend the cell", "--missing"),
        ("12,5", "write them all alike", "--decimal"),
        ("12 kg", "is in kg", "--missing"),
    ],
)
def test_a_stray_cell_is_named_with_no_advice_that_would_lose_it(stray, advised, never, run):
    write([*(f"{i}.25" for i in range(1500)), stray], labels=np.resize(LABELS, 1501))
    error = run.error(FIT)
    assert f"the column 'x' has {stray!r} in data row 1501 of table.csv" in error
    assert advised in error
    assert never not in error


def test_missing_is_remembered_by_value_on_every_route(run):
    onnxruntime = pytest.importorskip("onnxruntime")
    write([*ROWS[:150], *[-999] * 50])
    run.text(FIT, "--missing=-999")
    assert predicted(run, ["-999.0", "", "-998"]) == ["late", "late", "early"]
    model = tb.load("model")
    assert model.predict(pd.DataFrame({"x": [-999, -998]})).tolist() == ["late", "early"]
    with pytest.warns(UserWarning, match="feature names"):
        assert model.predict(np.array([[-999.0], [-998]])).tolist() == ["late", "early"]
    model.to_onnx("model.onnx")
    labels = onnxruntime.InferenceSession("model.onnx").run(["label"], {"x": np.array([[-999.0], [-998]])})
    assert labels[0].tolist() == ["late", "early"]


def test_na_is_kept_by_a_flag_in_parquet_and_when_the_model_knows_it(run):
    regions = np.where(ROWS >= 100, "NA", "EU")
    cells = ["EU", None] * 50 + ["NA"] * 100
    write(cells, labels=regions)
    advice = run.error(FIT)
    assert "--not-missing NA" in advice
    run.text(FIT, "--not-missing", "NA")
    assert predicted(run, ["NA", None, "EU"]) == ["NA", "EU", "EU"]
    pd.DataFrame({"x": cells, "y": regions}).to_parquet("table.parquet")
    run.text(FIT.replace("csv", "parquet"))
    assert predicted(run, ["NA", None, "EU"]) == ["NA", "EU", "EU"]


def test_a_file_is_read_by_the_schema_and_not_inferred_again(run):
    write(["1.50"] * 100 + ["1.5", "other"] * 50)
    run.text(FIT, "--text", "x")
    assert predicted(run, ["1.50", "1.5"]) == ["early", "late"]
    write(DAYS.strftime("%d/%m/%Y"))
    run.text(FIT)
    write(["01/01/2024", "01/31/2024"], "new.csv")
    error = run.error(PREDICT)
    assert "'x' has '01/31/2024' in data row 2 of new.csv" in error
    assert run.json(PREDICT, *shlex.split(error.split("pass ")[1]))["predictions"] == ["early", "early"]


@pytest.mark.parametrize("name", [None, "customer"])
def test_a_parquet_index_is_left_out(name, run):
    frame = pd.DataFrame({"noise": ROWS % 7, "y": LABELS}).sample(frac=1, random_state=0)
    frame.rename_axis(name).to_parquet("table.parquet")
    assert "Left out, as a saved index" in run.text(FIT.replace("csv", "parquet"))
    assert tb.load("model").feature_names_in_.tolist() == ["noise"]


def test_the_report_says_how_columns_were_read_and_warns_of_suspects(run):
    generator = np.random.default_rng(0)
    columns = {
        "income": generator.choice(90_000, 200, replace=False),
        "price": [f"€{i % 9}" for i in ROWS],
        "day": DAYS.strftime("%d/%m/%Y")[generator.permutation(200)],
        "customer_id": generator.choice(90_000, 200, replace=False),
        "email": [f"{i}@example.org" for i in ROWS],
        "outcome": np.where(ROWS >= 100, "bad", "good"),
        "days_late": np.where(ROWS >= 100, generator.random(200), np.nan),
    }
    pd.DataFrame(columns).assign(y=LABELS).to_csv("table.csv", index=False)
    text = run.text(FIT)
    assert "'price' (in €)" in text
    assert "Dates: 'day' (day first)." in text
    assert "Categories: 'email', 'outcome'." in text
    for command in FIT, "sweep table.csv --target y --fn 2 --rounds 5":
        said = [line.split("'")[1:3] for line in warned(run, command).splitlines() if "looks like" in line]
        assert {name: "identifier" in words for name, words in said} == {
            "customer_id": True,
            "email": True,
            "outcome": False,
            "days_late": False,
        }


def test_a_large_file_is_narrowed_only_where_that_loses_nothing_that_matters(run, monkeypatch):
    from torchboost.cli.arguments import parser
    from torchboost.cli.tables import read_labelled
    from torchboost.runtime.shards import ALONE

    monkeypatch.setattr(csv_file, "LARGE", 0)
    monkeypatch.setattr(csv_file, "_BLOCK", 20_000)
    steps = np.arange(3000)
    frame = pd.DataFrame(
        {"plain": steps / 7, "fine": 1 + steps * 1e-9, "late": np.where(steps < 2000, 1, 2**24 + steps)}
    )
    frame.assign(y=steps % 2).to_csv("table.csv", index=False)
    plain, fine, late = read_labelled(parser().parse_args(FIT.split()), ALONE).X.columns
    assert np.array_equal(plain, frame.plain.astype("float32"))
    assert np.array_equal(fine, frame.fine)
    assert np.array_equal(late, frame.late)


def test_a_file_past_a_limit_is_refused(run):
    Path("table.csv").write_text("x,y\n" + "a" * 3_000_000 + ",1\nb,0\n")
    assert "limit" in run.error(FIT)


def test_points_in_a_file_for_a_model_of_decimal_commas(run):
    write([f"{row / 20:.2f}".replace(".", ",") for row in ROWS])
    run.text(FIT, "--decimal", ",")
    assert predicted(run, ["2.345", "2.34"]) == ["early", "early"]
    write(["2.345"], "new.csv")
    assert "If its points are decimal marks, pass --decimal ." in run.error(PREDICT)
    Path("new.csv").write_text("x;y\n2.345;\n")
    assert run.json(PREDICT)["predictions"] == ["late"]
    assert predicted(run, ["2.345"], "--decimal", ".") == ["early"]
    assert predicted(run, ["2.345"], "--decimal", ",") == ["late"]


def test_a_row_of_totals_that_passes_for_a_class_is_named(run):
    frame = pd.DataFrame({"x": ROWS % 7, "y": ROWS % 2})
    pd.concat([frame, frame.sum().to_frame().T]).to_csv("table.csv", index=False)
    assert "'100' in the last row alone, so that is a row of totals" in run.error(FIT)
    write(ROWS, labels=[*LABELS[:-1], "Total"])
    assert "row of totals" in run.error(FIT)
    write(ROWS, labels=[*LABELS[:-1], "lost"])
    assert "only the last row has the label 'lost'" in warned(run, FIT)


@pytest.mark.parametrize("name", ["table.csv", "table.parquet"])
def test_labels_true_and_false_are_booleans(name, run):
    truths = ROWS >= 100
    write(ROWS, labels=["false", "FALSE"] * 50 + ["true", "True"] * 50)
    pd.DataFrame({"x": ROWS, "y": truths}).to_parquet("table.parquet")
    run.text(FIT.replace("table.csv", name), "--positive", "true")
    model = tb.load("model")
    assert (model.classes_.dtype, model.pos_label) == (bool, True)
    assert model.mean_cost({"x": ROWS}, truths) < 0.02
    assert tb.DataFile(name).rows_for(model, target="y").y.tolist() == truths.tolist()


def test_a_model_whose_labels_are_the_words_takes_booleans_for_them(run):
    truths = ROWS >= 100
    model = tb.BoostClassifier(max_iter=5, bags=1).fit({"x": ROWS}, np.where(truths, "true", "false"))
    write(ROWS, labels=truths)
    rows = tb.DataFile("table.csv").rows_for(model, target="y")
    assert model.predict(rows.X)[-1] == rows.y[-1] == "true"
    assert model.mean_cost(rows.X, truths) == model.mean_cost(rows.X, rows.y)


def test_a_pool_s_words_are_its_boolean_labels_whichever_is_positive(run):
    words = np.where(ROWS >= 100, "true", "false")
    write(words, labels=words)
    run.text("fit table.csv --target y --pool --positive false -o model")
    assert predicted(run, ["true", "FALSE"]) == [True, False]


def test_labels_that_differ_in_case_stop_a_command_until_a_flag_settles_them(run):
    write(ROWS, labels=["no", "No"] * 50 + ["yes", "Yes"] * 50)
    assert "'No' and 'no'; 'Yes' and 'yes'. Pass --label-case merge" in run.error(FIT)
    assert run.json(FIT, "--label-case", "merge", "--positive", "Yes")["classes"] == ["no", "yes"]
    assert run.json(FIT, "--label-case", "keep")["classes"] == ["No", "Yes", "no", "yes"]
    write(ROWS, labels=["café", "cafe\u0301", "tea", "tea"] * 50)
    assert tb.DataFile("table.csv").labelled("y").classes.tolist() == ["café", "tea"]


@pytest.mark.parametrize(
    ("cells", "option", "values"),
    [
        (["12:30", "1:02:10"], "--durations m:s", [750, 3730]),
        (["59:30", "12:30"], "--durations h:m", [214_200, 45_000]),
        (
            ["3/15/55", "3/15/24"],
            "--first-year 1930",
            [pd.Timestamp("1955-03-15").timestamp(), pd.Timestamp("2024-03-15").timestamp()],
        ),
        (["1.403 €", "950 €"], "--decimal ,", [1403, 950]),
    ],
)
def test_a_doubt_in_a_file_names_its_flag_and_the_model_remembers_it(cells, option, values, run):
    flag, value = option.split()
    pd.DataFrame({"x": cells * 20, "y": [0, 1] * 20}).to_csv("table.csv", index=False)
    assert flag in run.error(FIT)
    run.text(FIT, flag, value)
    assert tb.DataFile("table.csv").rows_for(tb.load("model")).X.columns[0][:2].tolist() == values


def test_padded_numbers_are_numbers_by_a_flag_that_the_model_remembers(run):
    pd.DataFrame({"x": ["018", "025"] * 20, "y": [0, 1] * 20}).to_csv("table.csv", index=False)
    assert run.json(FIT, "--numbers", "x")["columns"] == [{"name": "x", "kind": "number"}]
    assert tb.DataFile("table.csv").rows_for(tb.load("model")).X.columns[0][:2].tolist() == [18, 25]
    assert "both name 'x'" in run.error(FIT, "--numbers", "x", "--text", "x")

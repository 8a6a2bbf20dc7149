import csv
import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import torchboost as tb
from tests.helpers import close, noisy_table, run_python
from torchboost.cli import main


def test_help_and_bad_flags_are_answered_without_torch_or_the_benchmarks():
    script = """
import contextlib, sys
from torchboost.cli.arguments import COMMANDS, parser
for line in [[], *([name] for name in COMMANDS if name != "bench")]:
    for flag in "--help", "--no-such-flag":
        with contextlib.suppress(SystemExit):
            parser().parse_args([*line, flag])
print("Loaded:", {"torch", "sklearn", "torchboost_bench"} & set(sys.modules))
"""
    printed = run_python("-c", script)
    assert "--max-fpr" in printed
    assert "Loaded: set()" in printed


@pytest.mark.filterwarnings("always::torchboost.DataWarning")
def test_a_warning_that_several_calls_give_is_printed_once(run, loans, capsys):
    run.text("fit loans.csv --target late --rounds 5 --bags 1 -o model")
    loans.assign(job="pilot").to_csv("new.csv", index=False)
    assert main(["predict", "model", "new.csv", "--reasons", "1"]) == 0
    assert capsys.readouterr().err.count("torchboost: warning: categories that were not seen") == 1


def test_the_positive_label_decides_which_error_a_cost_prices(run, loans):
    usual = run.json("sweep loans.csv --target late --rounds 30 --fn 4")["results"][0]
    swapped = run.json("sweep loans.csv --target late --rounds 30 --fp 4 --positive no")["results"][0]
    assert usual["costs"] == swapped["costs"] == [[0, 4], [1, 0]]
    usual, swapped = usual["decision"], swapped["decision"]
    assert (usual["false_positives"], usual["false_negatives"]) == (
        swapped["false_negatives"],
        swapped["false_positives"],
    )


def test_a_multiclass_sweep_aligns_a_file_of_matrices_by_label(run):
    X, y = noisy_table(200, classes=3)
    pd.DataFrame(X).add_prefix("x").assign(y=np.array([2, 5, 10])[y]).to_csv("table.csv", index=False)
    Path("costs.csv").write_text(
        "predicted,10,2,5\n2,3,0,1\n5,1,1,0\n10,0,2,1\n\npredicted,10,2,5\n10,0,1,1\n2,1,0,1\n5,1,1,0\n"
    )
    first, second = run.json("sweep table.csv --target y --costs costs.csv --rounds 50 --plot bounds.svg")[
        "results"
    ]
    assert first["costs"] == [[0, 1, 3], [1, 0, 1], [2, 1, 0]]
    close([second["threshold"], second["level"]], 0.5)
    Path("costs.csv").write_text("predicted,2,5\n2,0,1\n5,1,0\n")
    assert "but the labels are [2, 5, 10]" in run.error("sweep table.csv --target y --costs costs.csv")


def test_fit_then_predict_with_columns_in_another_order(run, loans):
    report = run.text("fit loans.csv --target late --fn 5 --rounds 40 --plot fit.png")
    assert "Predicting 'no' when the truth is 'yes' costs 5." in report
    loans[["years", "job", "income"]].assign(note="=cmd()").to_csv("new.csv", index=False)
    run.text("predict model.safetensors new.csv -o out.csv --keep note")
    found = pd.read_csv("out.csv")
    model = tb.load("model.safetensors")
    assert found["prediction"].tolist() == model.predict(loans.drop(columns="late")).tolist()
    close(found["probability_yes"], model.predict_proba(loans.drop(columns="late"))[:, 1], 1e-6)
    assert set(found["note"]) == {"'=cmd()"}
    loans.drop(columns="job").to_csv("new.csv", index=False)
    assert "no column 'job' (the model needs it)" in run.error("predict model.safetensors new.csv")


def test_labels_that_look_like_formulas_stay_text(run, loans):
    loans.assign(late=loans["late"].map({"yes": "=1+1", "no": "-5"})).to_csv("loans.csv", index=False)
    run.text("fit loans.csv --target late --rounds 30")
    assert {row[0] for row in csv.reader(io.StringIO(run.text("predict model.safetensors loans.csv")))} == {
        "prediction",
        "'=1+1",
        "-5",
    }


def test_fit_reports_its_limits_or_refuses(run, loans):
    point = run.json("fit loans.csv --target late --rounds 20 --max-fpr 5%")["operating_point"]
    assert (point["rate"], point["limit"], point["rows"]) == ("fpr", 0.05, 59)
    assert run.json("fit loans.csv --target late --rounds 20 --max-error yes=0.5")["class_limits"][
        "labels"
    ] == ["yes"]
    assert "needs 299 held-out negatives" in run.error("fit loans.csv --target late --max-fpr 0.01")


def test_no_command_overwrites_its_input_or_works_for_nothing(run, loans):
    assert "would overwrite" in run.error("fit loans.csv --target late -o loans.csv")
    assert "does not exist" in run.error("fit loans.csv --target late -o nowhere/model")


@pytest.mark.parametrize(
    ("z", "verdict", "level"),
    [("0.4", "BOOSTABLE", 0), ("0.6", "BOOSTABLE", 0.5), ("0.7", "NOT_BOOSTABLE", 2 / 3)],
)
def test_game_judges_a_cost(z, verdict, level, run):
    Path("costs.csv").write_text(",a,$b_$,c\na,0,1,1\n$b_$,1,0,1\nc,1,1,0\n")
    found = run.json("game costs.csv --plot ladder.png --z", z)
    assert found["verdict"] == verdict
    close(
        [found["level"], found["value"], *found["die"], *found["ladder"]],
        [level, 2 / 3, *[1 / 3] * 3, 0, 0.5, 2 / 3],
    )


def test_game_judges_guarantees(run):
    found = run.json("game --guarantee 0.6 0.01 --plot coins.png")
    assert (found["verdict"], found["zones"]) == ("BOOSTABLE", ["BOTH_BOUNDS"])
    assert run.json("game --guarantee 0 0.5 --guarantee 0.5 0")["verdict"] == "NOT_BOOSTABLE"
    Path("two.csv").write_text(",0,1\n0,0,0\n1,1,0\n0,0,1\n1,0,0\n")
    close(run.json("game two.csv --z 0.6 0.01")["lower"], found["margin"], 1e-3)


def test_check_passes_here_and_fails_on_a_wrong_kernel(run, monkeypatch, capsys):
    from torchboost_kernels.pool.sums import cpu

    assert {result["path"] for result in run.json("check --device cpu")["results"]} == {"numba"}
    monkeypatch.setattr(cpu, "sums_by_shuffles", lambda bits, weights, sums: sums.fill(0))
    assert main(["check", "--device", "cpu"]) == 1
    assert "FAILED" in capsys.readouterr().out

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import torchboost as tb
from tests.helpers import close

NOISY = "sweep loans.csv --target late --drop income"
GAME_KEYS = {"costs", "verdict", "threshold", "lower", "upper", "rounds", "training_errors", "blamed_rows"}
DECISION_KEYS = {"cost", "errors", "confusion", "false_positives", "false_negatives"}


def words(text):
    return " ".join(text.split())


def require_that_decisions_follow_costs(results):
    """The results come with the dearest miss first."""
    misses, alarms = (
        np.diff([entry["decision"][key] for entry in results])
        for key in ("false_negatives", "false_positives")
    )
    assert misses.min() >= 0 < misses.max()
    assert alarms.min() < 0 >= alarms.max()


def test_the_demo_decides_by_its_costs_proves_every_ratio_and_saves_its_plot(run):
    results = run.json("demo")["results"]
    assert [round(entry["fp_cost"] / entry["fn_cost"], 4) for entry in results[::8]] == [0.0625, 1, 16]
    require_that_decisions_follow_costs(results)
    for entry in results:
        assert set(entry) == GAME_KEYS | DECISION_KEYS | {"fp_cost", "fn_cost", "decision"}
        assert set(entry["decision"]) == DECISION_KEYS | {"constant_cost"}
        assert entry["decision"]["cost"] < entry["decision"]["constant_cost"]
        assert (entry["verdict"], entry["training_errors"]) == ("BOOSTABLE", 0)
        assert entry["lower"] <= entry["upper"] < entry["threshold"]
        assert entry["false_positives"] + entry["false_negatives"] == entry["errors"] < 25
    assert Path("torchboost-demo.png").read_bytes().startswith(b"\x89PNG")


def test_a_noisy_table_is_refuted_at_every_cost_without_playing_on(run, loans):
    loans.assign(income=loans["income"].round(-1)).to_csv("loans.csv", index=False)
    report = run.json("sweep loans.csv --target late")
    require_that_decisions_follow_costs(report["results"])
    assert {(entry["verdict"], entry["rounds"]) for entry in report["results"]} == {("NOT_BOOSTABLE", 128)}
    for entry in report["results"]:
        decision = entry["decision"]
        paid = entry["fp_cost"] * decision["false_positives"] + entry["fn_cost"] * decision["false_negatives"]
        negatives, positives = np.sum(decision["confusion"], 0)
        constant = min(entry["fp_cost"] * negatives, entry["fn_cost"] * positives)
        close([decision["cost"], decision["constant_cost"]], np.array([paid, constant]) / report["test_rows"])


def test_the_decisions_come_first_and_each_verdict_is_said_once(run, loans):
    refuted = words(run.text(NOISY, "--fn", "1", "3"))
    assert refuted.index("best constant") < refuted.index("NOT_BOOSTABLE at both costs")
    assert "none of the stumps beats guessing. The data rows most to blame are" in refuted
    undecided = words(run.text(NOISY, "--method", "hedge", "--rounds", "30"))
    assert undecided.count("UNDECIDED") == 1
    assert "--method lp always does" in undecided


def test_hopeless_games_on_trees_are_cut_short(run, loans):
    results = run.json(NOISY, "--depth", "2", "--rounds", "200", "--fn", "1", "2")["results"]
    assert {(entry["verdict"], entry["rounds"]) for entry in results} == {("UNDECIDED", 128)}


def test_the_saved_vote_predicts_at_its_own_cost_or_at_any_other(run, loans):
    report = run.text("sweep loans.csv --target late --positive no --fn 1 4 9 --rounds 20 -o vote")
    assert "decides with it at 1:4" in words(report)
    chances = tb.load("vote").predict_proba(loans.drop(columns="late"))[:, 0]
    Path("costs.csv").write_text("predicted,no,yes\nno,0,1\nyes,9,0\n")
    for flags, miss in ([], 4), (["--fn", "0.5"], 0.5), (["--fp", "2"], 2), (["--costs", "costs.csv"], 9):
        run.text("predict vote loans.csv -o out.csv", *flags)
        assert pd.read_csv("out.csv")["prediction"].eq("no").tolist() == (chances > 1 / (1 + miss)).tolist()


@pytest.mark.parametrize("flags", [["--test-size", "0"], ["--checkpoint", "run"]])
def test_a_sweep_repeats_with_no_held_out_rows_or_from_its_checkpoint(flags, run, loans):
    first, second = (run.json(NOISY, "--fn", "2", *flags) for _ in range(2))
    assert first == second
    assert (first["results"][0]["decision"]["cost"] is None) == ("--test-size" in flags)

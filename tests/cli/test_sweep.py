import re
import shutil
import textwrap
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import torchboost as tb
from tests.helpers import FIXTURES, close
from torchboost.cli import main

NOISY = "sweep loans.csv --target late --drop income"
GAME_KEYS = {"costs", "verdict", "threshold", "lower", "upper", "rounds", "training_errors", "blamed_rows"}
DECISION_KEYS = {"cost", "errors", "confusion", "false_positives", "false_negatives"}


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
    assert len(results) == 17
    require_that_decisions_follow_costs(results)
    for entry in results:
        assert set(entry) == GAME_KEYS | {"setting", "fp_cost", "fn_cost", "decision"}
        assert set(entry["decision"]) == DECISION_KEYS | {"constant_cost"}
        assert entry["decision"]["cost"] < entry["decision"]["constant_cost"]
        assert (entry["verdict"], entry["training_errors"]) == ("BOOSTABLE", 0)
        assert entry["lower"] <= entry["upper"] < entry["threshold"]
        decision = entry["decision"]
        assert decision["false_positives"] + decision["false_negatives"] == decision["errors"] < 25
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
    refuted = run.text(NOISY, "--fn", "1", "3")
    assert refuted.index("best constant") < refuted.index("NOT_BOOSTABLE at both costs")
    assert "no vote of stumps on 255 bins gets every training row right. Most to blame are" in refuted
    undecided = run.text(NOISY, "--method", "hedge", "--rounds", "30")
    assert undecided.count("UNDECIDED") == 1
    assert "--method lp always does" in undecided


def test_rows_that_share_their_bins_are_named_by_their_numbers_in_the_file(run, loans):
    said = run.text("sweep loans.csv --target late --drop job years --bins 2 --method lp --fn 2")
    rows = [
        int(row) - 1 for row in re.search(r"data rows ([\d, ]+) share all their bins", said)[1].split(",")
    ]
    assert (loans["income"][rows] > loans["income"].median()).nunique() == 1


def test_the_command_prints_the_table_of_the_model_s_sweep(run, loans):
    said = run.text("sweep loans.csv --target late --fn 1 4 --no-game -o vote")
    test = loans[tb.DataFile("loans.csv").labelled("late").held_out(0.25)]
    assert tb.load("vote").sweep(test.drop(columns="late"), test["late"], fn_cost=[1, 4]).table() in said


def test_as_many_held_out_rows_as_costs_give_no_warning(run, loans):
    assert main([*NOISY.split(), "--no-game", "--test-size", "0.0425", "--json"]) == 0
    printed = run.capsys.readouterr()
    assert ('"test_rows": 17' in printed.out, printed.err) == (True, "")


def test_hopeless_games_on_trees_are_cut_short(run, loans):
    results = run.json(NOISY, "--depth", "2", "--rounds", "200", "--fn", "1", "2")["results"]
    assert {(entry["verdict"], entry["rounds"]) for entry in results} == {("UNDECIDED", 128)}


def test_the_saved_vote_predicts_at_its_own_cost_or_at_any_other(run, loans):
    report = run.text("sweep loans.csv --target late --positive no --fn 1 4 9 --rounds 20 -o vote")
    assert "decides with it at 1:4" in report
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


@pytest.mark.parametrize(("intercept", "positive"), [(-3.0, "1"), (-6.0, "1"), (-3.0, "0")])
def test_default_costs_span_the_decisions_and_the_saved_vote_decides_at_equal_ones(intercept, positive, run):
    generator = np.random.default_rng(0)
    x = generator.standard_normal(20_000)
    y = generator.random(len(x)) < 1 / (1 + np.exp(-intercept - x))
    pd.DataFrame({"x": x, "y": y.astype(int)}).to_csv("rare.csv", index=False)
    report = run.json("sweep rare.csv --target y --no-game -o vote --positive", positive)
    ratios = [entry["fp_cost"] / entry["fn_cost"] for entry in report["results"]]
    assert (len(ratios), ratios.count(1), sorted(set(ratios))) == (17, 1, ratios)
    alerts = np.array(report["rates"]["alert_rate"])
    assert alerts.max() > 0.8
    assert alerts.min() < 0.2
    assert ((alerts == 0) | (alerts == 1)).sum() <= 3
    model = tb.load("vote")
    new = pd.DataFrame({"x": np.linspace(-4, 4, 99)})
    assert np.array_equal(model.predict(new), model.predict_proba(new)[:, 1] > 0.5)


@pytest.mark.parametrize(
    "flags",
    ["", "--slack 0.05 --fn 1 2 3", "--method hedge --rounds 30", "--rules 2 --fn 1 2 3", "--depth 2"],
)
def test_the_verdict_takes_two_lines(flags, run, loans):
    (verdict,) = [line for line in run.text(NOISY, *flags.split()).splitlines() if "game" in line]
    assert len(textwrap.wrap(verdict, 100)) <= 2


def test_without_the_game_the_decisions_are_the_same(run, loans):
    whole, short = run.json(NOISY), run.json(NOISY, "--no-game")
    assert [entry["decision"] for entry in short["results"]] == [
        entry["decision"] for entry in whole["results"]
    ]
    assert set(short["results"][0]) == {"setting", "costs", "fp_cost", "fn_cost", "decision"}
    assert "game" not in run.text(NOISY, "--no-game")
    assert "--rounds is a setting of the game" in run.error(NOISY, "--no-game", "--rounds", "5")


@pytest.mark.parametrize(("noise", "verdict"), [(1, "NOT_BOOSTABLE"), (0, "UNDECIDED")])
def test_a_game_on_a_sample_of_a_large_table_can_refute_but_not_prove(noise, verdict, run, monkeypatch):
    monkeypatch.setattr("torchboost.cli.sweep_game._CELLS", 2000)
    generator = np.random.default_rng(0)
    x = generator.integers(20, size=12_000)
    pd.DataFrame({"x": x, "y": x + noise * generator.normal(0, 5, len(x)) > 9}).to_csv(
        "large.csv", index=False
    )
    sampled = run.json("sweep large.csv --target y")
    assert sampled["game_rows"] < sampled["training_rows"] / 3
    assert {(entry["verdict"], entry["upper"]) for entry in sampled["results"]} == {(verdict, None)}
    whole = run.json("sweep large.csv --target y --rounds 200")
    assert whole["game_rows"] == whole["training_rows"]
    assert {entry["verdict"] for entry in whole["results"]} == {verdict if noise else "BOOSTABLE"}


def test_a_sweep_keeps_columns_monotone(run, loans):
    run.text(
        "sweep loans.csv --target late --positive no --decreasing income --increasing years --no-game -o vote"
    )
    model = tb.load("vote")
    rows = pd.DataFrame({"income": np.arange(100.0), "job": "cook", "years": 5})
    assert np.diff(model.predict_proba(rows)[:, 0]).max() <= 0  # although the truth rises
    assert "job cannot be monotone" in run.error(NOISY, "--increasing", "job")
    assert "'years' rises, so its values have no effect" in run.text(
        NOISY, "--no-game", "--increasing", "years"
    )
    assert "--increasing names the column 'age'" in run.error(NOISY, "--increasing", "age")
    assert "for a vote of stumps" in run.error(NOISY, "--increasing", "years", "--depth", "2")
    assert "does not apply to a scorecard" in run.error(NOISY, "--decreasing", "years", "--rules", "2")


def test_describe_lists_the_features_by_importance_and_draws_their_shapes(run, loans):
    run.text("sweep loans.csv --target late --no-game -o vote")
    income, job, *_ = run.json("describe vote --plot shapes.svg")["features"]
    assert (income["name"], job["name"], job["lowest_at"]) == ("income", "job", "'cook'")
    assert income["highest_at"].startswith("up to")
    assert all(word in Path("shapes.svg").read_text() for word in ("income", "café", "blank"))

    run.text("sweep loans.csv --target late --no-game --depth 2 -o trees")
    assert run.json("describe trees")["features"][0]["name"] == "income"
    assert "a vote of stumps, and trees holds none" in run.error("describe trees --plot shapes.png")


def test_a_sweep_resumes_from_a_checkpoint_of_format_2(run, loans):
    shutil.copy(FIXTURES / "format2_sweep.checkpoint", "run")
    line = "sweep loans.csv --target late --drop income --rounds 2"
    resumed, fresh = run.json(line, "--checkpoint", "run"), run.json(line)
    close(resumed["rates"]["cost"], fresh["rates"]["cost"], 0.03)


@pytest.mark.parametrize("corner", ["truth", "Actual", "true/predicted"])
def test_a_cost_file_whose_corner_names_the_truth_has_it_in_its_rows(corner, run, loans):
    Path("usual.csv").write_text("predicted,no,yes\nno,0,5\nyes,1,0\nreview,0.3,0.4\n")
    Path("turned.csv").write_text(f"{corner},yes,review,no\nyes,0,0.4,5\nno,1,0.3,0\n")
    usual, turned = (run.json(NOISY, "--no-game", "--costs", name) for name in ("usual.csv", "turned.csv"))
    assert turned == usual


@given(st.floats(0.001, 0.999), st.floats(0, 3))
@settings(max_examples=100)
def test_default_costs_are_17_different_ratios_of_which_one_is_equal(prior, spread):
    y = np.arange(2000) < round(2000 * prior)
    log_odds = np.log(prior / (1 - prior)) + spread * torch.linspace(-1, 1, 99, dtype=torch.float64)
    probabilities = torch.stack([-log_odds, log_odds], 1).sigmoid()
    ratios = [fp / fn for fp, fn in tb.Dataset(y[:, None], y).cost_ratios(probabilities)]
    assert (len(ratios), ratios.count(1), sorted(set(ratios))) == (17, 1, ratios)

"""Sweeps and fits of rules, of exact trees and of a table's own columns."""

import re

import numpy as np
import pandas as pd
import pytest

import torchboost as tb
from tests.helpers import close

SWEEP = "sweep loans.csv --target late --fn 1 4 --rounds 40"


@pytest.fixture
def models(run):
    """Labels, probabilities, a rule that abstains, and one that knows nothing."""
    generator = np.random.default_rng(0)
    late = generator.random(600) < 0.4
    margins = (2 * late - 1) + generator.normal(0, 1.3, (3, 600))
    frame = pd.DataFrame(
        {
            "tree": np.where(margins[0] > 0, "yes", "no"),
            "network": (1 / (1 + np.exp(-margins[1]))).round(3),
            "rule": np.where(margins[2] > 1, "yes", None),
            "wrong": np.where(late, 0, 1),
            "late": np.where(late, "yes", "no"),
        }
    )
    frame.to_csv("models.csv", index=False)
    return frame


def test_a_sweep_of_rules_says_how_many_it_searched_and_shows_its_scorecard(run, loans):
    report = run.json(SWEEP, "--rules", "2", "--bins", "4", "--drop", "income", "years", "-o", "card")
    assert report["hypotheses"] == 2 + 2 * (4 + 4 * 4)  # three jobs make two cuts, and so four tests
    assert report["scorecard"] == tb.load("card").describe()
    text = run.text(SWEEP, "--max-rules", "3")
    assert "by a vote of 3 rules of up to 2 tests" in text


def test_exact_trees_can_be_refuted_and_greedy_ones_cannot(run, loans):
    flags = "--depth", "2", "--drop", "income", "years"
    exact = run.json(SWEEP, *flags, "--exact", "--method", "lp", "-o", "vote")
    assert {entry["verdict"] for entry in exact["results"]} == {"NOT_BOOSTABLE"}
    assert exact["hypotheses"] == 2**3 * 2**4
    assert tb.load("vote").vote_.gap < 1e-3
    greedy = run.json(SWEEP, *flags)
    assert ({entry["verdict"] for entry in greedy["results"]}, greedy["hypotheses"]) == ({"UNDECIDED"}, None)


def test_fit_prints_the_scorecard_that_predict_applies(run, loans):
    loans.assign(
        since=pd.Timestamp("2020-01-01") + pd.to_timedelta(loans["late"].eq("no") * 7, "D")
    ).to_parquet("loans.pq")
    text = run.text("fit loans.pq --target late --max-rules 2 --fn 3 -o card")
    card = tb.load("card")
    assert card.describe() in text
    assert "since <= 2020-01-04" in text
    assert run.text("describe card").strip() == card.describe()
    pd.read_parquet("loans.pq")[["since"]].to_parquet("loans.pq")
    assert run.json("predict card loans.pq")["predictions"] == loans["late"].tolist()


def test_a_scorecard_from_a_file_keeps_the_zone_of_a_time(run):
    seen = pd.date_range("2024-03-01", periods=240, freq="h", tz="America/New_York")
    pd.DataFrame({"seen": seen, "y": np.arange(240) < 9}).to_parquet("zoned.pq")
    assert re.search(
        r"seen <= 2024-03-01 \d\d:00:00 UTC",
        run.text("fit zoned.pq --target y --max-rules 1 --test-size 0"),
    )


def test_a_pool_may_hold_truth_values_and_says_when_it_points_the_wrong_way(run, models):
    models.assign(tree=models["tree"] == "yes").drop(columns="wrong").to_csv("truths.csv", index=False)
    report = run.json("fit truths.csv --target late --pool -o vote")
    assert (report["hypotheses"], dict(report["importances"])["tree"] > 0) == (3, True)
    assert run.json("predict vote truths.csv")["rows"] == 600
    with pytest.warns(UserWarning, match="1 of the 1 columns of numbers point away from 'no'"):
        tb.BoostClassifier(algorithm="pool", pos_label="no").fit(models[["network", "tree"]], models["late"])
    with pytest.warns(UserWarning, match="holds only 1 and blanks"):
        tb.BoostClassifier(algorithm="pool").fit({"rule": [1, None] * 10}, [2, 1] * 10)


def test_the_demo_ends_with_a_scorecard(run):
    text = run.text("demo --no-game --test-size 50% --seed 1")
    assert re.search(r"and (28\d) held out.*of the \1 held-out rows wrong", text, re.DOTALL)
    assert text.index("The plot is in") < text.index("A scorecard for 'malignant'")


def test_a_pool_is_swept_and_predicts_from_its_voters_columns(run, models):
    report = run.json("sweep models.csv --target late --pool --test-size 0 --method lp --fn 2 -o vote")
    assert (report["hypotheses"], report["results"][0]["verdict"]) == (4, "NOT_BOOSTABLE")
    chances = [models["tree"] == "yes", models["network"], models["rule"].map({"yes": 1}), models["wrong"]]
    chances = np.array(chances, np.float32)
    vote = tb.fit_vote(tb.Pool.from_probabilities(chances), models["late"] == "yes")
    models[["rule", "network", "tree"]].to_csv("new.csv", index=False)
    close(run.json("predict vote new.csv")["probabilities"], vote.predict_proba(chances), 1e-9)
    assert "\nnetwork  " in run.text("sweep models.csv --target late --pool --rounds 20")
    flipped = dict(run.json("fit models.csv --target late --pool --positive no")["importances"])
    assert flipped["network"] == 0 < flipped["wrong"]  # numbers are now the probability of "no"


def test_a_pool_of_several_labels_may_abstain_at_prediction():
    generator = np.random.default_rng(0)
    y = generator.choice([2, 5, 9], 300)
    X = pd.DataFrame({name: np.where(generator.random(300) < 0.6, y, 5) for name in "abc"})
    model = tb.BoostClassifier(algorithm="pool").fit(X, y)
    assert model.predict(pd.DataFrame({"c": [9, 2], "b": [9, None], "a": [None, 2]})).tolist() == [9, 2]
    with pytest.raises(ValueError, match="the column 'a' has '7' in row 1"):
        model.predict(X.assign(a=7))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f"{SWEEP} --pool", "the column 'income' has '48.02' in row 2"),
        (f"{SWEEP} --rules 2 --depth 2", "--depth cannot go with --rules"),
        (f"{SWEEP} --exact", "pass --depth too"),
        (f"{SWEEP} --exact --depth 4", "depth 3 at most"),
        ("fit loans.csv --target late --exact --depth 2", "--exact needs --algorithm vote"),
        ("fit loans.csv --target late --max-rules 2 --rounds 5", "--rounds does not apply to a scorecard"),
    ],
)
def test_flags_that_do_not_fit_are_refused(run, loans, line, message):
    assert message in run.error(line)

"""A vote of stumps, read as an additive model."""

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure

import torchboost as tb
from tests.helpers import FIXTURES, close, noisy_table


def probabilities_by_shapes(vote, X):
    scores = vote.intercept.repeat(len(X), 1)
    for column, (edges, steps, blank) in zip(torch.as_tensor(X).T, vote.shapes().values()):
        scores += torch.where(
            column.isnan()[:, None], blank, steps[torch.bucketize(column.contiguous(), edges)]
        )
    return scores.softmax(1)


def loans(rows=1500):
    generator = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "income": generator.normal(50, 15, rows),
            "job": generator.choice(["cook", "nurse", "$5 or $^"], rows),
            "since": pd.Timestamp("2020-01-01") + pd.to_timedelta(generator.integers(900, size=rows), "D"),
        }
    )
    risk = (50 - frame["income"]) / 10 + (frame["job"] == "cook") + (frame["since"] > "2021-06-01")
    return frame, np.where(risk + generator.logistic(size=rows) > 0, "late", "paid")


@settings(max_examples=10)
@given(st.integers(2, 4), st.integers(0, 99))
def test_the_shapes_add_up_to_the_vote_on_values_edges_and_blanks(classes, seed):
    X, y = noisy_table(300, 4, classes, seed)
    X[(y == 0) & (np.arange(300) % 2 == 0), 1] = np.nan
    X[:, 3] = 7
    vote = tb.fit_vote(tb.Stumps(X, bins=12), y, penalty=0.003)
    shapes = vote.shapes()
    assert (list(shapes), shapes[3].scores.shape) == ([0, 1, 2, 3], (1, classes))
    new = np.vstack(
        [X, np.full((1, 4), np.nan), np.full((1, 4), -np.inf), np.tile(shapes[0].edges.numpy()[:, None], 4)]
    )
    close(probabilities_by_shapes(vote, new), vote.predict_proba(new))


def test_a_vote_of_format_2_has_shapes():
    vote = tb.load(FIXTURES / "format2_vote_classifier.safetensors").vote_
    X, _ = noisy_table(50, len(vote.shapes()))
    close(probabilities_by_shapes(vote, X), vote.predict_proba(X))


@pytest.mark.parametrize("blanks", [False, True])
def test_importance_is_the_mean_magnitude_of_the_shap_values(blanks):
    X, y = noisy_table(2000, 3)
    if blanks:
        X[(y == 0) & (np.arange(2000) % 2 == 0), 0] = np.nan
    model = tb.BoostClassifier(algorithm="vote").fit(X, y)
    expected = np.abs(model.contributions(X)[:, :3]).mean(0)
    close(
        [effect.importance for effect in model.vote_.effects([0, 1, 2])], expected, 0.01 if blanks else 1e-9
    )


@pytest.mark.parametrize(("pos_label", "direction"), [("late", -1), ("paid", 1), (None, 1)])
def test_a_classifier_s_vote_is_monotone_and_drawn_for_its_positive_label(pos_label, direction):
    frame, y = loans()
    model = tb.BoostClassifier(
        algorithm="vote", pos_label=pos_label, monotonic_cst={"income": direction}
    ).fit(frame, y)
    rows = frame.iloc[[0] * 100].assign(income=np.arange(100.0))
    rises = direction * np.diff(model.predict_proba(rows)[:, 0 if pos_label == "late" else 1])
    assert rises.min() >= 0
    assert rises.sum() > 0.5

    figure = Figure(layout="constrained")
    income, job, since = tb.plots.shapes(model, ["income", "job", 2], figure=figure)
    figure.draw_without_rendering()
    assert (direction * np.diff(income.lines[0].get_ydata())).min() >= 0
    lowest, highest = model.vote_.effects(["income"])[0].extremes()
    assert (lowest if direction > 0 else highest).startswith("up to")
    names = [label.get_text() for label in job.get_xticklabels()]
    assert names.index("cook") == (2 if pos_label == "late" else 0)
    assert {"$5 or $^", "blank"} < set(names)
    assert since.get_xticklabels()[0].get_text().startswith("202")


def test_what_has_no_shapes_is_named():
    X, y = noisy_table(100)
    with pytest.raises(ValueError, match="only a vote of stumps has shapes"):
        tb.fit_vote(tb.Trees(X, depth=2), y, penalty=0.05).shapes()
    with pytest.raises(ValueError, match="algorithm='vote'"):
        tb.plots.shapes(tb.BoostClassifier(max_iter=2).fit(X, y))
    with pytest.raises(ValueError, match="features names the column 'age'"):
        tb.plots.shapes(tb.fit_vote(tb.Stumps(X), y, penalty=0.05), ["age"])
    with pytest.raises(ValueError, match="no stump votes"):
        tb.plots.shapes(tb.fit_vote(tb.Stumps(X), y, penalty=5))
    with pytest.raises(ValueError, match="'vote' with stumps, not a vote of trees of depth 2"):
        tb.BoostClassifier(algorithm="vote", max_depth=2, monotonic_cst={0: 1}).fit(X, y)

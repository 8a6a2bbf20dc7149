"""`RuleClassifier`. A pencil here is a parser that knows nothing but the printed page."""

import ast
import itertools
import math
import pickle
import re

import cvxpy
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.utils.estimator_checks import parametrize_with_checks

import torchboost as tb
from tests.helpers import close, every_test, small_table
from torchboost.data.units import in_words, roundest


def bound_of(words):
    if re.match(r"\d{4}-\d\d-\d\d", words):
        return pd.Timestamp(words)
    return pd.Timedelta(words) if " " in words else float(words)


def passes(condition, frame):
    name = max((name for name in frame if condition.startswith(f"{name} ")), key=len)
    claim = condition.removeprefix(f"{name} ")
    column = frame[name]
    if claim in ("is blank", "is not blank"):
        return column.isna().to_numpy() == (claim == "is blank")
    if found := re.fullmatch(r"is (not |none of |one of )?(['\"].*)", claim):
        return column.isin(ast.literal_eval(f"[{found[2]}]")).to_numpy() != (found[1] in ("not ", "none of "))
    holds = column.notna().to_numpy().copy()
    values = column[holds]
    inner = np.ones(len(values), bool)
    for part in claim.removesuffix(", or blank").split(" and "):
        sign, words = part.split(" ", 1)
        if sign == "is":
            inner &= values.to_numpy(bool) == (words == "true")
        else:
            inner &= (values > bound_of(words)).to_numpy(bool) == (sign == ">")
    holds[holds] = inner
    return holds | (column.isna().to_numpy() & claim.endswith(", or blank"))


class Pencil:
    def __init__(self, page):
        self.page = page
        header, *lines = page.split("\n\n")[1].splitlines()
        margin = header.rindex("rule")
        self.labels = None if header.startswith("points") else header[: header.index("rows")].split()
        self.rules = []
        for line in lines:
            if figures := line[:margin].split():
                self.rules.append((figures, [] if line[margin:] == "always" else [line[margin:]]))
            elif line[margin] == " ":  # a list goes on
                self.rules[-1][1][-1] += line[margin + 3 :]
            else:
                self.rules[-1][1].append(line[margin:].removeprefix("and "))

    def covers(self, frame):
        everyone = np.ones(len(frame), bool)
        return np.array(
            [np.all([everyone, *(passes(each, frame) for each in rule)], 0) for _, rule in self.rules]
        )

    def totals(self, frame):
        points = np.array([figures[: len(self.labels or "1")] for figures, _ in self.rules], int)
        return self.covers(frame).T.astype(int) @ points

    def predict(self, frame):
        totals = self.totals(frame)
        if found := re.search(
            r"Predict (.+) if the total is at least (-?\d+), and otherwise (.+)\.", self.page
        ):
            return np.where(totals[:, 0] >= int(found[2]), *map(ast.literal_eval, found.group(1, 3)))
        if found := re.search(r"Predict (.+), whatever the total", self.page):
            return np.full(len(frame), ast.literal_eval(found[1]))
        if "highest total" in self.page:
            return np.array([ast.literal_eval(label) for label in self.labels])[totals.argmax(1)]
        lines = [line.split() for line in self.page.split("\n\n")[3].splitlines()[1:]]
        sums = np.exp(totals / 100) @ np.array([line[:-1] for line in lines], float).T
        return np.array([ast.literal_eval(line[-1]) for line in lines])[sums.argmin(1)]


def applicants(rows, seed, blanks=0.0, jobs=("cook", "nurse", "a, 'b' and c", "=1+1", "café")):
    generator = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "age": generator.integers(18, 80, rows),
            "debt ratio": generator.random(rows).round(2),
            "share": generator.integers(10, size=rows).astype(np.float32) / np.float32(10),
            "job": generator.choice(jobs, rows),
            "owner": pd.array(generator.random(rows) < 0.3, "boolean"),
            "opened": pd.Timestamp("2020-01-01") + pd.to_timedelta(generator.integers(900, size=rows), "D"),
            "seen": pd.Timestamp("2024-01-01", tz="Asia/Tokyo")
            + pd.to_timedelta(generator.random(rows), "D"),
            "wait": pd.to_timedelta(generator.integers(5000, size=rows), "min"),
        }
    )
    signals = [
        frame["age"].between(30, 50),
        (frame["debt ratio"] > 0.6) & frame["job"].isin(jobs[1:3]),
        frame["share"] > 0.25,
        frame["owner"],
        frame["opened"] > "2021-01-01",
        frame["seen"].dt.hour > 14,
        frame["wait"] > pd.Timedelta("1D"),
    ]
    risk = np.array(signals, float).T @ generator.normal(0, 2, 7) + generator.logistic(size=rows)
    hidden = generator.random(frame.shape) < blanks
    return frame.mask(hidden), risk + 3 * hidden[:, seed % 8]


def labels_of(risk, classes):
    return np.array(["ok", "late", "bad", "lost"])[
        np.searchsorted(np.quantile(risk, [0.5, 0.7, 0.85][: classes - 1]), risk)
    ]


@settings(max_examples=25)
@given(
    seed=st.integers(0, 10**6),
    blanks=st.sampled_from([0, 0.1]),
    classes=st.integers(2, 4),
    tests=st.integers(1, 3),
    max_rules=st.sampled_from([1, 10, None]),
    decision=st.sampled_from(["plain", "costs", "limit"]),
)
def test_a_pencil_and_the_page_give_the_model_s_predictions(
    seed, blanks, classes, tests, max_rules, decision
):
    X, risk = applicants(500, seed, blanks)
    y = labels_of(risk, classes)
    model = tb.RuleClassifier(max_rules=max_rules, tests=tests, bins=8 if tests == 3 else 32, penalty=0.015)
    if decision == "costs":
        model.set_params(costs={("ok", "late"): 3.3, ("late", "ok"): 0.7})
    if classes == 2:
        model.set_params(pos_label=["late", "ok"][seed % 2], max_fpr=0.2 if decision == "limit" else None)
    pencil = Pencil(model.fit(X, y).describe())

    new, _ = applicants(1000, seed + 1, blanks=0.1, jobs=("cook", "nurse", "café", "pilot"))
    with pytest.warns(UserWarning, match="not seen in training"):
        assert pencil.predict(new).tolist() == model.predict(new).tolist()
    assert pencil.predict(X).tolist() == model.predict(X).tolist()
    if classes == 2:
        positive = model.classes_.tolist().index(model.pos_label)
        close(model.predict_proba(X)[:, positive], 1 / (1 + np.exp(-pencil.totals(X)[:, 0] / 100)))

    assert len(pencil.rules) - 1 == model.n_iter_ <= (max_rules or math.inf)
    for first, second in itertools.combinations(pencil.covers(X), 2):
        assert 0 < (first == second).mean() < 1  # neither repeats nor cancels the other


def test_a_long_list_of_categories_is_wrapped():
    X = pd.DataFrame({"town": [f"town {row % 40}" for row in range(2000)]})
    y = np.where(np.arange(2000) % 2, "late", "ok")
    page = tb.RuleClassifier(max_rules=1, bins=64).fit(X, y).describe()
    assert max(map(len, page.splitlines())) <= 100
    assert Pencil(page).predict(X).tolist() == y.tolist()


def test_the_page_gives_each_rule_s_coverage_and_rate():
    X, risk = applicants(2000, 5)
    y = labels_of(risk, 2)
    weights = np.arange(2000) % 3
    model = tb.RuleClassifier(pos_label="late", max_rules=20).fit(X, y, weights)
    pencil = Pencil(model.describe())
    for (figures, _), holds in zip(pencil.rules, pencil.covers(X)):
        assert figures[1] == f"{np.average(holds, weights=weights):.1%}"
        assert figures[2] == f"{np.average(y[holds] == 'late', weights=weights[holds]):.1%}"
    assert "or blank" not in model.describe().split("\n\n")[1]
    assert "... and 18 more rules" in model.describe(top=2)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, dict])
@pytest.mark.parametrize(
    ("column", "words"),
    [
        (np.arange(200) < 60, "is true"),
        (np.datetime64("2024-01-01", "us") + np.arange(200) // 20 * np.timedelta64(1, "D"), "<= 2024-01-03"),
        (
            np.datetime64("2024-01-01", "us") + np.arange(200) // 20 * np.timedelta64(1, "h"),
            "<= 2024-01-01 02:00:00",
        ),
        ((np.arange(200) // 20 * np.timedelta64(1, "h")).astype("m8[us]"), "<= 2 hours"),
        (np.arange(200) // 20 * 1234.5, "<= 3000"),
    ],
)
def test_a_test_is_written_in_its_column_s_own_terms(frame, column, words):
    model = tb.RuleClassifier(max_rules=1).fit(frame({"it": column}), np.arange(200) < 60)
    assert Pencil(model.describe()).rules[1][1] == [f"it {words}"]


@given(st.floats(allow_nan=False), st.floats(allow_nan=False))
def test_a_round_edge_parts_its_neighbours_and_reads_back_as_itself(first, second):
    low, high = sorted([first, second])
    if low < high:
        edge = roundest(low, high, "number")
        assert low <= edge < high
        assert float(in_words(edge, "number")) == edge


def test_with_no_limit_the_card_is_the_penalised_vote_to_within_its_gap():
    X = small_table(300, 3, seed=1)
    y = (np.nan_to_num(X[:, 0]) * X[:, 1] + np.random.default_rng(0).logistic(size=300)) > 2
    model = tb.RuleClassifier(max_rules=None, penalty=0.01).fit(X, y)
    tests = every_test(X)
    signs = 2.0 * np.unique((tests[:, None] & tests).reshape(-1, len(X)), axis=0) - 1
    weights = cvxpy.Variable(len(signs))
    margins = cvxpy.multiply(2 * y - 1, weights @ signs + cvxpy.Variable())
    objective = cvxpy.sum(cvxpy.logistic(-margins)) / len(X) + 0.01 * cvxpy.norm1(weights)
    optimum = cvxpy.Problem(cvxpy.Minimize(objective)).solve("CLARABEL")
    assert model.objective_ - model.gap_ - 1e-7 <= optimum <= model.objective_ + 1e-7
    assert model.gap_ < 2e-3 * model.objective_

    points = [int(figures[0]) for figures, _ in Pencil(model.describe()).rules[1:]]
    log_loss = -np.log(model.predict_proba(X)[np.arange(300), y.astype(int)]).mean()
    close(model.objective_, log_loss + model.penalty_ * np.abs(points).sum() / 200)


def test_the_card_survives_a_file_and_a_pickle(tmp_path):
    X, risk = applicants(600, 2, blanks=0.1)
    model = tb.RuleClassifier({("ok", "late"): 4}, max_fnr=0.2).fit(X, labels_of(risk, 2))
    model.save(tmp_path / "card")
    for copy in tb.load(tmp_path / "card"), pickle.loads(pickle.dumps(model)):
        assert type(copy) is tb.RuleClassifier
        assert copy.get_params() == clone(model).get_params()
        assert copy.describe() == model.describe()
        assert copy.predict(X).tolist() == model.predict(X).tolist()


def test_with_nothing_to_learn_the_card_has_only_its_start():
    model = tb.RuleClassifier({("good", "bad"): 5}).fit([[0]] * 100, ["good"] * 70 + ["bad"] * 30)
    assert "Predict 'bad', whatever the total." in model.describe()
    close(model.predict_proba([[1]]), [[0.3, 0.7]], 0.002)
    assert model.feature_importances_.tolist() == [0]


def test_a_class_that_is_too_large_is_refused_before_the_table_is_binned():
    with pytest.raises(MemoryError, match="rules of 3 tests on 10 rows x 2,000 features"):
        tb.RuleClassifier(tests=3).fit(np.zeros((10, 2000)), np.arange(10) % 2)


@parametrize_with_checks([tb.RuleClassifier(max_rules=4, bins=8)])
def test_scikit_learn_s_checks(estimator, check):
    check(estimator)

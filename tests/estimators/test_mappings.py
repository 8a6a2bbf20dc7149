"""A mapping from names to columns, wherever a frame can go."""

import numpy as np
import polars as pl
import pytest

import torchboost as tb


@pytest.fixture
def table():
    generator = np.random.default_rng(0)
    X = {
        "income": generator.normal(size=120),
        "children": generator.integers(4, size=120),
        "postcode": generator.choice(["01", "1", "20"], 120),
        "job": [None, "cook", "nurse"] * 40,
        "since": np.datetime64("2020-01-01") + generator.integers(900, size=120),
    }
    return X, X["income"] + (X["postcode"] == "01") + (X["since"] > np.datetime64("2021-01-01")) > 1


def test_a_mapping_gives_the_model_that_its_frame_gives(table):
    X, y = table
    frame = pl.DataFrame(X)
    model = tb.BoostClassifier(max_iter=10).fit(X, y)
    expected = tb.BoostClassifier(max_iter=10).fit(frame, y).predict_proba(frame)
    assert model.feature_names_in_.tolist() == list(X)
    assert model.is_categorical_.tolist() == [False, False, True, True, False]
    assert np.array_equal(model.predict_proba(X), expected)
    assert np.array_equal(model.predict_proba(frame), expected)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda X: dict(reversed(X.items())), "in that order"),
        (lambda X: X | {"job": ["cook"]}, "'job' has shape"),
        (lambda X: X | {"income": 1.0}, "'income' has shape"),
        (lambda X: dict(enumerate(X.values())), "names of one or more columns"),
        (lambda X: {}, "names of one or more columns"),
        (lambda X: {name: column[:0] for name, column in X.items()}, "no rows"),
    ],
)
def test_a_mapping_that_does_not_fit_the_model_is_refused(table, change, message):
    X, y = table
    model = tb.BoostClassifier(max_iter=2).fit(X, y)
    with pytest.raises(ValueError, match=message):
        model.predict(change(X))

"""A table means the same by every route."""

import csv
import datetime
import unicodedata
import uuid
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import torchboost as tb

ROWS = 120
START = datetime.datetime(2023, 11, 20)
WORDS = ["cook", "café", "nurse, retired", 'said "hi"', "two\r\nlines", "=1+1", "Ünal", "x y"]


def seconds(step):
    return datetime.timedelta(seconds=int(step))


MAKERS = {  # a kind, and a column of it from whole numbers below 400
    "float": ("number", lambda n: n / 7),
    "float32": ("number", lambda n: (n / 8).astype("float32")),
    "int": ("number", lambda n: n.astype("Int64") - 200),
    "decimal": ("number", lambda n: n.map(lambda i: Decimal(i) / 4)),
    "boolean": ("boolean", lambda n: (n > 200).astype("boolean")),
    "date": ("date", lambda n: n.map(lambda i: START.date() + datetime.timedelta(days=i))),
    "time": ("time", lambda n: START + pd.to_timedelta(n * 5000.25, "s")),
    "zoned": (
        "zoned time",
        lambda n: (
            (START + pd.to_timedelta(n * 50_000, "s")).dt.tz_localize("UTC").dt.tz_convert("Europe/Paris")
        ),
    ),
    "clock": ("time of day", lambda n: n.map(lambda i: (START + seconds(i * 200)).time())),
    "duration": ("duration", lambda n: pd.to_timedelta((n - 100) * 4000, "s")),
    "month": ("date", lambda n: pd.Series(pd.PeriodIndex.from_ordinals(n + 300, freq="M"))),
    "quarter": ("date", lambda n: pd.Series(pd.PeriodIndex.from_ordinals(n // 4 + 100, freq="Q"))),
    "week": ("date", lambda n: pd.Series(pd.PeriodIndex.from_ordinals(n + 2000, freq="W"))),
    "money": ("number", lambda n: n.map(lambda i: f"${i * 10.5:,.2f}")),
    "share": ("number", lambda n: n.map(lambda i: f"{i / 4}%")),
    "text": ("category", lambda n: n.map(lambda i: WORDS[i // 50])),
    "factor": ("category", lambda n: n.map(lambda i: WORDS[i // 50]).astype("category")),
    "code": ("category", lambda n: n.map(lambda i: ["012", "12", "7", "0012"][i // 100])),
    "uuid": ("category", lambda n: n.map(lambda i: uuid.UUID(int=i // 100 + 2**100))),
}
NOT_IN_POLARS = {"uuid"}  # which it reads as bytes


def random_table(seed):
    """Four seeds in a row cover every kind."""
    generator = np.random.default_rng(seed)
    names = generator.permutation(list(MAKERS)[seed % 4 :: 4]).tolist()
    draws = generator.integers(400, size=(len(names), ROWS))
    frame = pd.DataFrame({name: MAKERS[name][1](pd.Series(own)) for name, own in zip(names, draws)})
    frame = frame.mask(generator.random(frame.shape) < 0.1)
    frame.index = generator.permutation(ROWS)
    return frame, np.where((draws > 200).sum(0) > len(names) / 2, "yes", "no")


def in_python(frame, y):
    frame.assign(y=y).to_csv("table.csv")
    frame.assign(y=y).to_parquet("table.parquet")
    with open("table.csv", encoding="utf-8", newline="") as file:
        text = [{name: row[name] for name in frame} for row in csv.DictReader(file)]
    routes = {
        "pandas": frame,
        "Arrow": pa.Table.from_pandas(frame),
        "rows": frame.to_dict("records"),
        "rows of text": text,
        "mapping": dict(frame.items()),
    }
    if not NOT_IN_POLARS & set(frame):
        routes["polars"] = pl.read_parquet("table.parquet").drop("y")
        routes["lazy"] = routes["polars"].lazy()
    return routes


@pytest.mark.parametrize("seed", range(8))
def test_fitting_by_any_route_and_predicting_by_any_other_agree(seed, run):
    frame, y = random_table(seed)
    routes = in_python(frame, y)
    files = "table.csv", "table.parquet"
    settings = {"max_iter": 40, "bags": 1, "random_state": 0}
    for name, X in routes.items():
        tb.BoostClassifier(**settings).fit(X, y).save(f"{name}.model")
    for name in files:
        run.text(f"fit {name} --target y --rounds 40 --bags 1 --test-size 0 --seed 0 --output {name}.model")

    first = tb.load("pandas.model")
    expected = first.predict_proba(frame)
    assert (first.feature_importances_ > 0).sum() >= 3
    for fitted in [*routes, *files]:
        model = tb.load(f"{fitted}.model")
        assert model.schema_.kinds == {name: MAKERS[name][0] for name in frame}, fitted
        for name, X in routes.items():
            assert np.array_equal(model.predict_proba(X), expected), (fitted, name)
        for name in files:
            found = run.json("predict", f"{fitted}.model", name)["probabilities"]
            assert np.array_equal(found, expected), (fitted, name)


@pytest.mark.parametrize("seed", range(4))
def test_a_file_of_decimal_commas_is_one_more_route(seed, run):
    frame, y = random_table(seed)
    frame.assign(y=y).to_csv("points.csv")
    swapped = str.maketrans(".,", ",.")
    for name in {"decimal", "money", "share"} & set(frame):
        frame[name] = frame[name].map(lambda cell: str(cell).translate(swapped), na_action="ignore")
    frame.assign(y=y).to_csv("commas.csv", sep=";", decimal=",", encoding="cp1252")
    flags = {"points.csv": "--decimal .", "commas.csv": "--decimal , --encoding cp1252"}
    found = []
    for name in flags:
        run.text(f"fit {name} {flags[name]} --target y --rounds 40 --bags 1 --test-size 0 --output model")
        found += [run.json(f"predict model {new} {flags[new]}")["probabilities"] for new in flags]
    assert len(np.unique(found[0])) > 20
    assert all(chances == found[0] for chances in found)


@pytest.mark.parametrize("seed", range(4))
def test_every_route_gives_the_very_same_cells(seed, run):
    """A column that no split uses could be misread unseen above."""
    from torchboost.data.columns import training_table

    frame, y = random_table(seed)
    expected = training_table(frame).columns
    for name, X in in_python(frame, y).items():
        for key, found, wanted in zip(frame, training_table(X).columns, expected, strict=True):
            assert pd.Series(found).astype(wanted.dtype).equals(pd.Series(wanted).astype(wanted.dtype)), (
                name,
                key,
            )


def test_a_row_alone_is_read_as_it_is_among_the_others(run):
    frame, y = random_table(1)
    text = in_python(frame, y)["rows of text"]
    model = tb.RuleClassifier().fit(frame, y)
    alone = np.concatenate([model.predict_proba([row]) for row in text[:30]])
    assert np.allclose(alone, model.predict_proba(frame)[:30], rtol=0, atol=1e-12)


def test_spellings_of_one_category_are_one_in_the_model_and_in_its_export(tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    trained = ["café", "True", "1", "other"]
    respelt = [unicodedata.normalize("NFD", "café"), "TRUE", "1.0", "other"]
    model = tb.BoostClassifier(max_iter=30, bags=1).fit({"c": trained * 40}, [0, 1, 2, 3] * 40)
    assert model.predict({"c": respelt}).tolist() == [0, 1, 2, 3]
    assert model.predict({"c": [True, 1.0, 1]}).tolist() == [1, 2, 2]
    model.to_onnx(tmp_path / "model.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    assert session.run(["label"], {"c": np.array(respelt, object)[:, None]})[0].tolist() == [0, 1, 2, 3]

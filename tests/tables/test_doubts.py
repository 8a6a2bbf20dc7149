"""Cells that could be taken for something else."""

import io
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest

import torchboost as tb
from torchboost.tables.columns import read_by, training_table
from torchboost.tables.frames import as_sheet
from torchboost.tables.schema import Schema


def read(training, cells):
    schema = training_table({"x": training}).schema
    return read_by(schema, as_sheet({"x": cells})).columns[0].tolist()


@pytest.mark.parametrize("number", [1.125, np.float32(1.125), Decimal("1.125")])
def test_a_decimal_comma_is_not_applied_to_a_number(number):
    assert read(["12,50 €", "1.200,00 €"], [number, 2, "3,5"]) == [1.125, 2, 3.5]


def test_cells_must_agree_on_a_currency_that_training_did_not_name():
    assert read([1.5, 2.5], ["$60", "7"]) == [60, 7]
    with pytest.raises(ValueError, match=r"It is in ¥, but the column is in \$"):
        read([1.5, 2.5], ["$60", "¥60"])


@pytest.mark.parametrize(
    ("training", "cells", "message"),
    [
        (["12/31/2024"], ["03.11.2024"], "read month first"),
        (["1:02:03", "30:00:00"], ["59:30"], "write 0:59:30"),
        (["2024-01-31"], ["3/15/55"], "write all four digits"),
        (["2024-08-06 10:05:31 CST"], ["2024-08-06 10:05:31 CST"], "looks like times"),
        (["Jan-24", "Feb-24"], ["Jan-24"], "looks like times"),
    ],
)
def test_a_doubtful_time_is_warned_of(training, cells, message):
    with pytest.warns(UserWarning, match=message):
        read(training, cells)


@pytest.mark.parametrize(
    "cell",
    ["Tue, 06 Aug 2024 08:05:31 GMT", "2024-08-06 09:05:31 UTC+1", "Tuesday, August 06, 2024 8:05:31Z"],
)
def test_a_time_with_a_weekday_or_a_short_offset(cell):
    assert read([cell], [cell]) == [pd.Timestamp("2024-08-06 08:05:31Z").timestamp()]


def test_a_spreadsheet_s_own_truths_and_a_database_s_empty_date():
    assert read(["WAHR", "FALSCH"], [True, "FAUX"]) == [1, 0]
    assert np.isnan(read(["2024-01-31", "0000-00-00"], ["0000-00-00 00:00:00"])).all()


@pytest.mark.parametrize(
    "reader", [pd.read_csv, pl.read_csv, lambda file: pd.read_csv(file).to_dict("records")]
)
def test_an_index_that_comes_back_from_a_csv_file_is_no_feature(reader):
    frame = pd.DataFrame({"noise": np.random.default_rng(0).normal(size=100)})
    X = reader(io.StringIO(frame.to_csv()))
    model = tb.BoostClassifier(max_iter=5, bags=1).fit(X, np.arange(100) >= 50)
    assert model.feature_names_in_.tolist() == ["noise"]
    assert np.array_equal(model.predict(X), model.predict(frame))


def test_a_frame_may_have_the_names_that_describe_uses():
    frame = pd.DataFrame({"a": np.arange(20.0), "b": np.zeros(20)})
    y = np.arange(20) >= 10
    stumps = tb.Stumps(frame, feature_names=["Age", "Bonus"])
    vote = tb.boost(stumps, y, tb.binary_costs(1, 1)).ensemble
    for X in frame, frame.set_axis(["Age", "Bonus"], axis=1):
        assert np.array_equal(vote.predict(X), y)


def test_one_row_must_be_in_a_list():
    with pytest.raises(ValueError, match=r"\[row\]"):
        as_sheet({"x": 1, "z": "a"})


def test_a_model_with_no_schema_reads_numbers_from_bytes():
    table = read_by(Schema.implied(1, ["x"], ()), as_sheet({"x": [b"4", b"2.5"]}))
    assert table.columns[0].tolist() == [4, 2.5]

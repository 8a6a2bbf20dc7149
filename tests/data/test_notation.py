"""Numbers and times as they are written, against Python's own formatting."""

import datetime
import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from torchboost.data import times
from torchboost.data.numerals import read_numeral

quick = settings(max_examples=100, derandomize=True, deadline=None)


@quick
@given(st.integers(-(10**12), 10**12), st.sampled_from(["{}", "${}", "{} EUR", "CHF {}", "{}%", "{} kg"]))
def test_a_formatted_number_reads_as_itself(cents, form):
    text = f"{cents / 100:,.2f}"
    for separator, mark in (",", "."), (".", ","), ("\N{NARROW NO-BREAK SPACE}", ","), ("'", "."):
        word = form.format(text.translate(str.maketrans(",.", separator + mark)))
        assert read_numeral(word, mark).value == cents / 100


@pytest.mark.parametrize(
    ("word", "value", "unit"),
    [
        ("($1,200.50)", -1200.5, "$"),
        ("$(3)", -3, "$"),
        ("12.5-", -12.5, ""),
        ("\N{MINUS SIGN}4", -4, ""),
        ("-£5", -5, "£"),
        ("₹1,23,456", 123456, "₹"),
        ("5 USD", 5, "$"),
        ("R$ 7", 7, "R$"),
        ("36 months", 36, "months"),
        ("20.5°C", 20.5, "°C"),
        ("80m2", 80, "m2"),
        ("-Inf", -math.inf, ""),
    ],
)
def test_a_dressed_number(word, value, unit):
    assert read_numeral(word, ".") == (value, unit)


@pytest.mark.parametrize(
    "word",
    [
        "12A",
        "3rd",
        "A12",
        "SKU 12",
        "1,2",
        "0,123",
        "1.2.3",
        "1_000",
        "10-20",
        "10+",
        "<5",
        "--1",
        "1 2",
        "$",
    ],
)
def test_what_is_no_number(word):
    assert read_numeral(word, ".") is None


@quick
@given(st.datetimes(datetime.datetime(1969, 1, 1), datetime.datetime(2068, 12, 31)))
def test_a_formatted_time_reads_as_strptime_reads_it(moment):
    forms = {
        "%Y-%m-%dT%H:%M:%S.%f": "mdy",
        "%Y/%m/%d": "dmy",
        "%d.%m.%Y %H:%M": "dmy",
        "%d/%m/%y": "dmy",
        "%m/%d/%Y %I:%M:%S %p": "mdy",
        "%d-%b-%y": "mdy",
        "%B %d, %Y": "dmy",
        "%d%b%Y": "ymd",
        "%Y-%m": "dmy",
        "%Y-%m-%d %H:%M:%S-0330": "dmy",
    }
    for form, order in forms.items():
        word = moment.strftime(form)
        parsed = datetime.datetime.strptime(word, form.replace("-0330", "%z"))
        expected = parsed.replace(tzinfo=parsed.tzinfo or datetime.UTC).timestamp()
        assert times.read_moment(word, (order,)).seconds == expected, word


@quick
@given(st.timedeltas(datetime.timedelta(days=-999), datetime.timedelta(days=999)))
def test_a_printed_duration_reads_as_itself(span):
    assert times.read_span(str(span)).seconds == span.total_seconds()


@pytest.mark.parametrize(
    "word", ["2024-02-30", "2024-01-01-12", "1.2.10", "2024-01-01 25:00", "01/02/2024", "2023-24"]
)
def test_what_is_no_date_or_no_sure_one(word):
    assert times.read_moment(word, times.ORDERS) is None

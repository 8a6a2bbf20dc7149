import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import torchboost as tb
from torchboost.forest.binning import SAMPLE_ROWS, Binning
from torchboost.runtime.shards import ALONE


@given(st.lists(st.floats(allow_nan=True), min_size=1, max_size=60), st.sampled_from([2, 5, 255]))
def test_bins_keep_the_order_and_separate_all_values_that_they_have_room_for(values, bins):
    X = torch.tensor(values, dtype=torch.float64)[:, None]
    found = Binning.fit(X, bins, ALONE).apply(X)[0].long()
    known = ~X[:, 0].isnan()
    assert torch.equal(found > 0, known)
    assert found.max() <= bins
    assert (found[known][X[known, 0].argsort()].diff() >= 0).all()
    if (distinct := len(X[known].unique())) <= bins:
        assert len(found[known].unique()) == distinct


def test_a_heavy_value_leaves_the_other_bins_to_the_rest():
    X = torch.cat([torch.zeros(9000), torch.rand(1000)])[:, None]
    assert len(Binning.fit(X, 255, ALONE).apply(X).unique()) > 245


def test_weights_are_repeated_rows():
    X = torch.randn(500, 2)
    weights = torch.randint(3, (500,))
    assert torch.equal(
        Binning.fit(X, 255, ALONE, weights).edges,
        Binning.fit(X.repeat_interleave(weights, 0), 255, ALONE).edges,
    )


def test_a_rare_flag_that_the_sample_misses_is_still_split():
    X = torch.eye(8).repeat_interleave(torch.tensor([1] * 7 + [4 * SAMPLE_ROWS]), 0)[:, :7]
    bins = Binning.fit(X, 255, ALONE).apply(X)
    assert (bins.diagonal() > bins[:, -1]).all()


@pytest.mark.parametrize("dtype", [np.float64, np.int64])
def test_neighbours_beyond_float32_are_separated(dtype):
    X = np.array([[2**24], [2**24 + 1]], dtype)
    assert tb.boost(tb.Stumps(X), [0, 1]).ensemble.predict(X).tolist() == [0, 1]


def test_any_array_is_accepted_and_left_as_it_was():
    plain = torch.randint(50, (40, 4)).double()
    y = plain[:, 0] + plain[:, 1] > 50
    frozen = plain.numpy().copy()
    frozen.flags.writeable = False
    expected = tb.boost(tb.Stumps(plain), y, rounds=20).upper
    strided = plain.repeat_interleave(2, 1)[:, ::2]
    backward = plain.flip(0).numpy()[::-1]
    for X in (
        frozen,
        strided,
        backward,
        plain.half(),
        plain.bfloat16(),
        plain.clone().requires_grad_(),
        frozen.astype(">f4"),
        plain.tolist(),
    ):
        assert tb.boost(tb.Stumps(X), y, rounds=20).upper == expected
        assert np.array_equal(X.tolist() if hasattr(X, "tolist") else X, plain)

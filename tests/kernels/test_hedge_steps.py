"""The kernels of Hedge's rounds, against answers that share no code with them."""

import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import brentq

import torchboost as tb
from tests.helpers import close, noisy_table, random_costs, same_result
from torchboost.hypotheses.stumps import search
from torchboost_kernels import dispatch
from torchboost_kernels.arithmetic.reference import exp, log
from torchboost_kernels.forest.binning import bin_features
from torchboost_kernels.hedge.cap import cap
from torchboost_kernels.hedge.points.reference import COLUMNS, LEVEL, RATE
from torchboost_kernels.stumps.histogram import histogram
from torchboost_kernels.stumps.search import best_stump, stump_sums


def test_the_exponential_and_the_logarithm_are_accurate():
    exponents = torch.linspace(-690, 690, 100_001, dtype=torch.float64)
    close(exp(exponents), exponents.exp(), atol=0, rtol=1e-15)
    close(log(exponents.exp()), exponents.exp().log(), atol=1e-16, rtol=1e-15)


@given(
    st.integers(2, 300),
    st.floats(0.01, 0.99),
    st.sampled_from([0.01, 1, 30]),
    st.booleans(),
    st.integers(0, 99),
)
def test_the_cap_is_the_projection_that_a_root_finder_gives(points, slack, rate, tied, seed):
    losses = np.random.default_rng(seed).uniform(0, 10, points)
    losses = np.ceil(losses) if tied else losses
    given_up = slack * points
    state = torch.zeros(1, COLUMNS, dtype=torch.float64)
    state[0, RATE] = rate
    worst = torch.tensor([losses.max()])
    dispatch.calls.clear()
    cap(torch.tensor(losses[None]), None, state.new_tensor([given_up]), state, worst)
    assert dispatch.calls == {("cap", "numba"): 1}

    def weights(level):
        return np.exp(np.minimum(0, rate * (losses - level)))

    level = brentq(lambda level: weights(level).sum() - given_up, -1, 1e4, xtol=1e-13)
    close(weights(float(state[0, LEVEL])), weights(level), 1e-9)
    shares = np.clip(given_up - np.arange(points), 0, 1)
    close(worst, np.sort(losses)[::-1] @ shares / given_up)


@given(st.integers(2, 4), st.integers(1, 19), st.sampled_from([1, 3, 1000]), st.integers(0, 99))
def test_the_best_stump_is_the_first_of_least_sum(classes, problems, heaviest, seed):
    """Light weights make many ties."""
    torch.manual_seed(seed)
    bins = torch.randint(5, (6, 12), dtype=torch.uint8)
    labels = torch.randint(classes, (12,), dtype=torch.uint8)
    weights = torch.randint(heaviest + 1, (problems, 12), dtype=torch.int32)
    cuts = torch.cartesian_prod(torch.tensor([0, 2, 3, 5]), torch.arange(4), torch.arange(2)).int()
    costs = torch.randint(1, 4, (problems, classes, classes)).double() * (1 - torch.eye(classes))
    if classes == 2:
        sums = histogram(bins, weights * (1 - 2 * labels.int()), None, (1, 5))
    else:
        sums = histogram(bins, weights, labels, (classes, 5))
    least, index = best_stump(sums, cuts, costs)
    expected = stump_sums(sums, cuts, costs).min(1)
    assert torch.equal(least, expected.values)
    assert torch.equal(index, expected.indices)


@pytest.mark.parametrize("count", [0, 1, 15, 16, 17, 254])
def test_a_value_s_bin_counts_the_edges_below_it(count):
    edges = np.append(np.arange(count, dtype=float), [math.inf] * (255 - count))
    values = np.array([*np.arange(-1, 256, 0.5), -math.inf, math.inf])
    bins = bin_features(torch.tensor([*values, math.nan])[:, None], torch.tensor(edges[None]))
    assert bins[0].tolist() == [*(1 + np.searchsorted(edges, values)), 0]


def test_a_small_table_s_rounds_are_one_call_with_the_same_result(monkeypatch):
    X, y = noisy_table(60, 3)
    costs = random_costs(2, 3)
    dispatch.calls.clear()
    fused = tb.boost(tb.Stumps(X), y, costs, rounds=300, tol=0.1)
    assert dispatch.calls["stump_rounds", "numba"] > 0
    assert ("weigh", "numba") not in dispatch.calls
    monkeypatch.setattr(search, "_SMALL_ROUND", 0)
    same_result(tb.boost(tb.Stumps(X), y, costs, rounds=300, tol=0.1), fused)
    assert dispatch.calls["weigh", "numba"] == fused.rounds.max()

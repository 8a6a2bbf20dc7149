import pickle

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import torchboost as tb
from tests.helpers import close, every_test, lp_value, noisy_table, random_costs, same_result, small_table
from torchboost.games.costs import class_errors
from torchboost_kernels import dispatch


def least_loss(tests, losses, depth):
    """By recursion. A point outside the region has no loss."""
    if depth == 0:
        return losses.sum(0).min()
    if depth == 1:
        return ((tests @ losses).min(1) + (~tests @ losses).min(1)).min()
    sides = [
        [least_loss(tests, losses * side[:, None], depth - 1) for side in (test, ~test)] for test in tests
    ]
    return min(map(sum, sides))


@given(
    st.integers(1, 30),
    st.integers(1, 3),
    st.integers(1, 3),
    st.integers(2, 3),
    st.booleans(),
    st.integers(0, 999),
)
def test_argmin_is_the_tree_that_recursion_finds(set_threads, rows, features, depth, classes, tied, seed):
    set_threads(1 + seed % 3)
    X = small_table(rows, features, seed)
    losses = np.random.default_rng(seed).normal(size=(2, rows, classes))
    losses = losses.round() if tied else losses
    trees = tb.Trees(X, depth, exact=True)
    dispatch.calls.clear()
    ids = trees.argmin(losses)
    assert {path for _, path in dispatch.calls} == {"numba"}
    for own, labels in zip(losses, trees.predict(ids, X).numpy()):
        close(own[range(rows), labels].sum(), least_loss(every_test(X), own, depth))


@pytest.mark.parametrize("classes", [2, 3])
def test_depth_2_is_the_same_whether_or_not_the_pairs_fit_at_once(classes, monkeypatch):
    X = small_table(60, 4, seed=classes)
    X[:, 1] = 0  # so that the features with a cut are not numbered as the columns are
    losses = np.random.default_rng(0).normal(size=(4, 60, classes)).round()
    trees = tb.Trees(X, 2, exact=True)
    dispatch.calls.clear()
    from_pairs = trees.argmin(losses)
    assert dispatch.calls["joint_histograms", "numba"] == 1
    monkeypatch.setattr("torchboost.hypotheses.joint.CELLS", 1)
    from_rows = trees.argmin(losses)
    assert list(map(trees.describe, from_pairs)) == list(map(trees.describe, from_rows))


@pytest.mark.parametrize("classes", [2, 3])
def test_the_game_has_the_value_of_every_tree_written_out(classes):
    X = small_table(14, 2, 3)
    y = np.arange(14) % classes
    tests = every_test(X)
    labellings = np.arange(classes)[:, None].repeat(14, 1).astype(np.uint8)
    for _ in range(2):
        joined = [np.where(test, labellings[:, None], labellings).reshape(-1, 14) for test in tests]
        labellings = np.unique(np.concatenate(joined), axis=0)
    costs = random_costs(classes)
    value = lp_value(costs[torch.from_numpy(labellings).long(), y])

    trees = tb.Trees(X, 2, exact=True)
    hedged = tb.boost(trees, y, costs, rounds=30)
    assert 0 < hedged.lower <= value + 1e-9 <= hedged.upper + 2e-9
    solved = tb.boost(trees, y, costs, method="lp")
    close([solved.lower, solved.upper], value, 1e-7)
    vote = tb.fit_vote(trees, y, penalty=0.1)
    close(vote.objective, tb.fit_vote(tb.Pool(labellings), y, penalty=0.1).objective, rtol=1e-3)


def test_parity_of_three_is_provably_beyond_depth_2():
    X = torch.cartesian_prod(*[torch.arange(2)] * 3)
    y = X.sum(1) % 2
    assert tb.boost(tb.Trees(X, 2), y, rounds=50).verdict == tb.Verdict.UNDECIDED
    assert tb.boost(tb.Trees(X, 2, exact=True), y).verdict == tb.Verdict.NOT_BOOSTABLE
    assert tb.boost(tb.Trees(X, 3, exact=True), y, rounds=1).upper == 0


@pytest.mark.parametrize("method", ["hedge", "lp", "limits", "vote"])
def test_a_checkpoint_holds_the_trees_themselves(method, tmp_path):
    X, y = noisy_table(60, 3, 3)
    calls = {
        "hedge": lambda trees, **log: tb.boost(trees, y, rounds=20, tol=0, **log).ensemble.votes(X),
        "lp": lambda trees, **log: tb.boost(trees, y, method="lp", **log).ensemble.votes(X),
        "limits": lambda trees, **log: tb.meet_limits(
            trees, y, class_errors(3), [0.1] * 3, **log
        ).ensemble.votes(X),
        "vote": lambda trees, **log: tb.fit_vote(trees, y, penalty=0.1, **log).predict_proba(X),
    }
    expected = calls[method](tb.Trees(X, 2, bins=4, exact=True), checkpoint=tmp_path / "run")
    dispatch.calls.clear()
    assert torch.equal(
        calls[method](tb.Trees(X, 2, bins=4, exact=True), checkpoint=tmp_path / "run"), expected
    )
    assert dispatch.calls["least_stumps", "numba"] <= 2  # the checks of the certificates
    with pytest.raises(ValueError, match="not a checkpoint of this job"):
        calls["hedge"](tb.Trees(X, 2, bins=4), checkpoint=tmp_path / "run")


def test_the_class_pickles_and_its_vote_saves(tmp_path):
    X, y = noisy_table(60, 3)
    trees = tb.Trees(X, 3, exact=True)
    result = tb.boost(trees, y, rounds=3)
    same_result(tb.boost(pickle.loads(pickle.dumps(trees)), y, rounds=3), result)
    result.ensemble.save(tmp_path / "vote")
    assert torch.equal(tb.load(tmp_path / "vote").predict(X), result.ensemble.predict(X))


@pytest.mark.parametrize(
    ("features", "settings", "message"),
    [
        (3, {}, "depth is 4, but an exact search goes to depth 3 at most"),
        (3, {"depth": 3, "bins": 255}, "lower bins= or depth="),
        (2000, {"depth": 3}, r"trees of depth 3 .* lower depth=, or pass fewer columns"),
    ],
)
def test_a_search_that_is_too_large_is_refused(features, settings, message):
    with pytest.raises(ValueError, match=message):
        tb.Trees(torch.zeros(9, features), exact=True, **settings)


def test_one_round_gives_the_cheapest_tree_at_every_cost():
    X = small_table(80, 3, seed=3)
    y = np.random.default_rng(3).integers(2, size=80)
    misses = [0.2, 1, 30]
    result = tb.boost(tb.Trees(X, 2, exact=True), y, tb.binary_costs(1, misses), rounds=1)
    tests = every_test(X)
    for predicted, miss in zip(result.ensemble.predict(X).numpy(), misses):
        prices = np.where(y, miss, 1)
        quarters = [(tests[:, None] & side) for side in (tests, ~tests)]
        leaves = [np.minimum(rows @ (prices * y), rows @ (prices * (1 - y))) for rows in quarters]
        under = dict(zip(map(tuple, tests), (leaves[0] + leaves[1]).min(1)))
        close((predicted != y) @ prices, min(under[tuple(root)] + under[tuple(~root)] for root in tests))


def test_a_table_of_pairs_that_cannot_fit_is_refused_at_once(monkeypatch):
    monkeypatch.setattr("torchboost.runtime.memory.budget", lambda *_: 10**6)
    with pytest.raises(MemoryError, match=r"exact search of depth 3 over 310 cuts .* lower bins="):
        tb.Trees(np.random.default_rng(0).random((200, 10)), 3, exact=True)

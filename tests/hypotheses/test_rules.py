import pickle
import re

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import torchboost as tb
from tests.helpers import close, every_test, noisy_table, random_costs, same_result, small_table
from torchboost.hypotheses import joint
from torchboost_kernels import dispatch


def brute_force(X, losses, most_tests):
    """The least loss with at most 0, 1, ... tests, from the raw values."""
    tests = every_test(X)
    regions = np.ones((1, len(X)), bool)
    least = []
    for _ in range(most_tests + 1):
        least.append(((regions @ losses).min(1) + (~regions @ losses).min(1)).min())
        regions = np.unique((regions[:, None] & tests).reshape(-1, len(X)), axis=0)
    return least


@given(
    st.integers(1, 25),
    st.integers(1, 3),
    st.integers(1, 3),
    st.integers(2, 4),
    st.booleans(),
    st.integers(0, 999),
)
def test_argmin_is_that_of_brute_force_with_the_fewest_tests(rows, features, tests, classes, tied, seed):
    X = small_table(rows, features, seed)
    losses = np.random.default_rng(seed).normal(size=(3, rows, classes))
    losses = losses.round() if tied else losses
    rules = tb.Rules(X, tests)
    dispatch.calls.clear()
    ids = rules.argmin(losses)
    assert {path for _, path in dispatch.calls} == {"numba"}
    for own, id, labels in zip(losses, ids.tolist(), rules.predict(ids).numpy()):
        least = brute_force(X, own, tests)
        close(own[range(rows), labels].sum(), least[-1])
        fewest = next(count for count, loss in enumerate(least) if loss <= least[-1] + 1e-12)
        assert rules.describe(id).count("x[") == fewest


@pytest.mark.parametrize(("tests", "classes"), [(1, 3), (2, 2), (2, 3), (3, 2)])
def test_the_mistake_matrix_is_the_dense_one(tests, classes, monkeypatch):
    monkeypatch.setattr(joint, "CELLS", 200)
    rules = tb.Rules(small_table(30, 2, 0), tests)
    y = torch.arange(30) % classes
    costs = random_costs(classes, 11)
    q = torch.rand(30, dtype=torch.float64)
    matrix = rules.mistakes(y, costs)
    expected = costs[:, rules.predict(torch.arange(matrix.shape[1])), y]
    assert torch.equal(matrix.dense(), expected)
    close(matrix.losses(q), expected @ q)
    loss, index = matrix.argmin(q)
    close(loss, (expected @ q).amin(1))
    assert torch.equal(index, (expected @ q <= loss[:, None] + 1e-12).byte().argmax(1))


def test_the_words_of_every_rule_give_its_labels():
    frame = pd.DataFrame(small_table(40, 2, 1), columns=["age", "debt", "one"])
    rules = tb.Rules(frame, tests=3)
    new = pd.concat([frame, frame.assign(debt=np.nan)])
    ids = torch.arange(0, rules.mistakes(np.arange(40) % 3).shape[0], 37)

    def holds(test):
        name, words = test.strip("()").split(" ", 1)
        if words.startswith("is"):
            return new[name].isna() != ("not" in words)
        sign, edge, *or_missing = words.split()
        passes = new[name] > float(edge) if sign == ">" else new[name] <= float(edge)
        return passes | (new[name].isna() & bool(or_missing))

    for id, labels in zip([1, *ids.tolist()], rules.predict([1, *ids.tolist()], new)):
        text = rules.describe(id)
        if text.startswith("always"):
            assert set(labels.tolist()) == {int(text[-1])}
            continue
        inner, tests, outer = re.fullmatch(r"(\d) if (.*), else (\d)", text).groups()
        inside = np.all([holds(test) for test in tests.split(" and ")], 0)
        assert labels.tolist() == np.where(inside, int(inner), int(outer)).tolist(), text


def test_two_tests_solve_the_xor_that_stumps_provably_cannot():
    X = torch.cartesian_prod(*[torch.arange(2)] * 3)
    pair = X[:, 0] ^ X[:, 1]
    assert tb.boost(tb.Rules(X, tests=1), pair).verdict == tb.Verdict.NOT_BOOSTABLE
    assert tb.boost(tb.Rules(X, tests=2), pair).boostable
    assert tb.boost(tb.Rules(X, tests=2), pair ^ X[:, 2]).verdict == tb.Verdict.NOT_BOOSTABLE
    assert tb.boost(tb.Rules(X, tests=3), pair ^ X[:, 2]).boostable


@pytest.mark.parametrize("classes", [2, 3])
def test_candidates_are_cached_between_scans_and_the_bounds_hold(classes, tmp_path):
    X, y = noisy_table(80, 11, classes)
    rules = tb.Rules(X, bins=4)
    value = tb.boost(rules, y, method="lp").upper
    dispatch.calls.clear()
    result = tb.boost(rules, y, rounds=300, tol=0)
    assert dispatch.calls["best_rules", "numba"] < 60  # two for each scan
    assert 0.8 * value < result.lower <= value <= result.upper < 1.2 * value
    tb.boost(rules, y, rounds=96, tol=0, checkpoint=tmp_path / "run")
    same_result(tb.boost(rules, y, rounds=300, tol=0, checkpoint=tmp_path / "run"), result)
    with pytest.raises(ValueError, match="not a checkpoint of this job"):
        tb.boost(tb.Rules(X, tests=1, bins=4), y, rounds=96, tol=0, checkpoint=tmp_path / "run")


def test_a_vote_of_rules_is_saved_with_its_words_and_the_class_pickles(tmp_path):
    X, y = noisy_table(200, 3)
    frame = pd.DataFrame(X, columns=["a", "b", "c"])
    rules = tb.Rules(frame)
    vote = tb.fit_vote(rules, y, max_voters=4, penalty=0.01)
    vote.save(tmp_path / "vote")
    loaded = tb.load(tmp_path / "vote")
    assert " and " in vote.describe()
    assert loaded.describe() == vote.describe()
    assert torch.equal(loaded.predict_proba(frame), vote.predict_proba(frame))
    assert torch.equal(
        pickle.loads(pickle.dumps(rules)).predict(vote.hypotheses), rules.predict(vote.hypotheses)
    )


@pytest.mark.parametrize(
    ("shape", "settings", "message"),
    [
        (
            (100, 2000),
            {"tests": 3},
            r"about 6.4e\+14.*1,335,334,000 lists.*lower tests=, or pass fewer columns",
        ),
        ((100, 3), {"tests": 3, "bins": 255}, "16,777,216 cells.*lower bins="),
        ((10**9, 100), {}, r"5.1e\+12 steps.*fewer columns or rows"),
        ((100, 3), {"tests": 4}, "tests is 4"),
    ],
)
def test_a_class_that_is_too_large_is_refused_before_it_is_binned(shape, settings, message):
    dispatch.calls.clear()
    with pytest.raises(ValueError, match=message):
        tb.Rules(torch.zeros(1).expand(shape), **settings)
    assert not dispatch.calls


def test_the_losses_of_billions_of_rules_are_not_listed():
    matrix = tb.Rules(torch.rand(100, 100), tests=3).mistakes(torch.arange(100) % 2)
    with pytest.raises(MemoryError, match="use argmin"):
        matrix.losses(torch.ones(100))

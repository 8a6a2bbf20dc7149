import signal

import numpy as np
import pytest
import torch

import torchboost as tb
from tests.helpers import noisy_table, random_pool, same_result
from torchboost.boosting.forest_player import LogisticRule
from torchboost.boosting.game.boost import memory_needed
from torchboost.boosting.game.hedge_player import HedgeRule
from torchboost_kernels import dispatch

COSTS = tb.binary_costs(1, [0.5, 1, 2, 3, 5])


def job(kind):
    if "pool" in kind:
        predictions, y = random_pool(9000 if kind == "large pool" else 200, 80, accuracy=0.1)
        return tb.Pool(predictions), y
    X, y = noisy_table(300)
    return tb.Trees(X, depth=2) if kind == "trees" else tb.Stumps(X), y


@pytest.mark.parametrize(("kind", "method"), [("stumps", "hedge"), ("large pool", "hedge"), ("pool", "lp")])
def test_a_batch_splits_to_its_budget_with_the_same_results(kind, method, monkeypatch):
    hypotheses, y = job(kind)
    whole = tb.boost(hypotheses, y, COSTS, rounds=200, tol=0.1, method=method)
    shared, each = memory_needed(hypotheses, 5, 2, 0, True)
    sizes, start = [], HedgeRule.__init__
    monkeypatch.setattr(
        HedgeRule,
        "__init__",
        lambda rule, oracle, *rest: sizes.append(len(oracle.costs)) or start(rule, oracle, *rest),
    )
    split = tb.boost(hypotheses, y, COSTS, rounds=200, tol=0.1, method=method, memory=shared + 2 * each)
    assert sizes == [2, 2, 1]
    same_result(split, whole)
    assert torch.equal(split.history.upper, whole.history.upper)


def test_a_job_that_cannot_fit_is_refused_with_its_size():
    hypotheses, y = job("stumps")
    dispatch.calls.clear()
    with pytest.raises(MemoryError, match=r"needs [\d.]+ [kM]B of memory, but the budget is 1 kB"):
        tb.boost(hypotheses, y, COSTS, memory=1000)
    assert not dispatch.calls
    with pytest.raises(MemoryError, match="dense matrix needs"):
        tb.Stumps(torch.rand(100_000, 10)).mistakes(
            torch.arange(100_000) % 2, COSTS.repeat(100, 1, 1)
        ).dense()


def test_a_mapped_pool_gives_the_same_result_in_small_pieces(tmp_path):
    predictions, y = random_pool(9000, 80, accuracy=0.1)
    tb.Pool.write(tmp_path / "pool", predictions.split(777))
    mapped = tb.Pool.open(tmp_path / "pool", memory=40_000)
    assert max(segment.nbytes for segment in mapped._segments) <= 10_000
    result = tb.boost(mapped, y, COSTS[:2], rounds=100)
    same_result(result, tb.boost(tb.Pool(predictions), y, COSTS[:2], rounds=100))
    assert torch.equal(result.ensemble.votes(mapped), result.ensemble.votes(predictions))


@pytest.fixture(autouse=True)
def ctrl_c_works():
    before = signal.signal(
        signal.SIGINT, signal.default_int_handler
    )  # a background job starts with it ignored
    yield
    signal.signal(signal.SIGINT, before)


def ctrl_c_after(patch, rule, rounds):
    update, counter = rule.update, iter(range(1, 10**6))

    def counting(*arguments):
        if next(counter) == rounds:
            signal.raise_signal(signal.SIGINT)
        update(*arguments)

    patch.setattr(rule, "update", counting)


def searches():
    return dispatch.calls["histogram", "numba"] + dispatch.calls["pool_sums", "numba"]


@pytest.mark.parametrize("kind", ["stumps", "pool", "large pool", "trees"])
def test_ctrl_c_keeps_the_work_and_the_resumed_run_is_the_uninterrupted_one(kind, tmp_path, monkeypatch):
    hypotheses, y = job(kind)
    settings = {"costs": COSTS[:2], "tol": 0, "checkpoint": tmp_path / "run"}
    with monkeypatch.context() as patch, pytest.raises(tb.Interrupted) as caught:
        ctrl_c_after(patch, HedgeRule, 45)
        tb.boost(hypotheses, y, rounds=60, **settings)
    same_result(caught.value.result, tb.boost(hypotheses, y, COSTS[:2], rounds=45, tol=0))
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    dispatch.calls.clear()
    expected = tb.boost(hypotheses, y, COSTS[:2], rounds=70, tol=0)
    from_scratch = searches()
    same_result(tb.boost(hypotheses, y, rounds=70, **settings), expected)
    assert searches() - from_scratch < from_scratch
    with pytest.raises(ValueError, match="not a checkpoint of this job"):
        tb.boost(hypotheses, 1 - y, **settings)


def test_an_interrupted_fit_is_usable_and_resumes(tmp_path, monkeypatch):
    X, y = noisy_table(800, 12)
    model = tb.BoostClassifier(max_iter=40)
    with monkeypatch.context() as patch, pytest.raises(tb.Interrupted):
        ctrl_c_after(patch, LogisticRule, 13)
        model.fit(X, y, checkpoint=tmp_path / "run")
    assert (model.n_iter_, model.score(X, y) > 0.7) == (13, True)
    dispatch.calls.clear()
    resumed = model.fit(X, y, checkpoint=tmp_path / "run").predict_proba(X)
    assert searches() <= 27 * 4 + 1
    assert np.array_equal(resumed, model.fit(X, y).predict_proba(X))

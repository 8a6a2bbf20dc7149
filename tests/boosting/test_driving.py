"""Callbacks, batches of slack, and the check that every certificate passes."""

import dataclasses

import numpy as np
import pytest
import torch

import torchboost as tb
from tests.helpers import memory_needed, noisy_table, random_pool, same_result
from torchboost.boosting.game import batch_state
from torchboost.boosting.game.hedge_player import HedgePlayer

COSTS = tb.binary_costs(1, [1, 3])


def test_the_callback_sees_each_review_s_result_and_can_stop_the_run():
    predictions, y = random_pool(100, 60, accuracy=0.1)
    pool = tb.Pool(predictions)
    seen = []
    stopped = tb.boost(pool, y, COSTS, tol=0, callback=lambda result: seen.append(result) or len(seen) == 5)
    assert [result.rounds.tolist() for result in seen] == [[rounds] * 2 for rounds in (1, 4, 16, 32, 64)]
    same_result(seen[2], tb.boost(pool, y, COSTS, tol=0, rounds=16))
    same_result(stopped, seen[-1])


@pytest.mark.parametrize("method", ["hedge", "lp"])
def test_the_callback_gets_the_whole_batch_when_it_is_split_and_changes_nothing(method):
    predictions, y = random_pool(100, 60, accuracy=0.1)
    pool = tb.Pool(predictions)
    seen = []
    options = {"rounds": 20, "method": method, "memory": sum(memory_needed(pool, y, 2))}
    result = tb.boost(pool, y, COSTS, callback=seen.append, **options)
    assert all((each.lower <= result.upper).all() and (each.upper >= result.lower).all() for each in seen)
    same_result(seen[-1], result)
    same_result(result, tb.boost(pool, y, COSTS, **options))


@pytest.fixture
def checked(monkeypatch):
    """The outcomes that have been checked."""
    outcomes = []
    require_sound = batch_state.require_sound

    def spy(search, problems, outcome):
        outcomes.append(outcome)
        require_sound(search, problems, outcome)

    monkeypatch.setattr(batch_state, "require_sound", spy)
    return outcomes


def test_each_result_that_the_callback_sees_is_checked_once(checked):
    predictions, y = random_pool(100, 60, accuracy=0.1)
    seen = []
    tb.boost(tb.Pool(predictions), y, COSTS, tol=0, rounds=20, callback=seen.append)
    assert len(checked) == len(seen) == 4


def test_a_lower_bound_that_is_raised_after_the_last_review_is_checked_too(checked):
    predictions, y = random_pool(100, 60, accuracy=0.1)
    seen = []
    result = tb.boost(tb.Pool(predictions), y, slack=0.8, tol=0, rounds=20, callback=seen.append)
    assert result.lower > seen[-1].lower
    assert checked[-1].lower == result.lower


def test_an_outcome_that_the_separation_test_leaves_alone_is_not_checked_again(checked, monkeypatch):
    monkeypatch.setattr("torchboost.hypotheses.stumps.shortcuts.StumpShortcuts.separate", lambda *_: None)
    X, y = noisy_table(400, 3)
    result = tb.boost(tb.Stumps(X, bins=16), y, method="auto", rounds=20)
    assert result.verdict == tb.Verdict.UNDECIDED
    assert len(checked) == 1


def test_the_callback_sees_the_separation_test_s_verdict():
    X, y = noisy_table(400, 3)
    seen = []
    result = tb.boost(tb.Stumps(X, bins=16), y, method="auto", callback=seen.append)
    assert (seen[-2].verdict, result.verdict) == (tb.Verdict.UNDECIDED, tb.Verdict.NOT_BOOSTABLE)
    same_result(seen[-1], result)


@pytest.mark.parametrize(("kind", "classes"), [("pool", 2), ("stumps", 2), ("stumps", 3), ("trees", 2)])
def test_each_slack_in_a_batch_gives_what_it_gives_alone(kind, classes):
    X, y = random_pool(80, 90, classes) if kind == "pool" else noisy_table(90, classes=classes)
    hypotheses = {"pool": tb.Pool, "stumps": tb.Stumps, "trees": lambda X: tb.Trees(X, depth=2)}[kind](X)
    slacks = [[0], [0.005], [0.1], [0.45]]
    costs = COSTS if classes == 2 else 1 - torch.eye(3)[None]
    batch = tb.boost(hypotheses, y, costs, slack=slacks, rounds=40, tol=0.2)
    assert batch.verdict.shape == (4, len(costs))
    for row, (slack,) in enumerate(slacks):
        alone = tb.boost(hypotheses, y, costs, slack=slack, rounds=40, tol=0.2)
        for name in ("lower", "upper", "rounds", "witness"):
            assert torch.equal(getattr(alone, name), getattr(batch, name)[row]), (name, slack)


def test_slacks_that_do_not_fit_are_named():
    stumps = tb.Stumps([[0], [1]])
    with pytest.raises(ValueError, match=r"slack has the batch shape \[3\], but costs has \[2\]"):
        tb.boost(stumps, [0, 1], COSTS, slack=[0, 0.1, 0.2])
    with pytest.raises(ValueError, match="slack is -1 in batch member 1"):
        tb.boost(stumps, [0, 1], slack=[0, -1])


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (lambda o: {"lowers": o.lowers * (1 + 1e-7)}, "witness does not prove its lower bound"),
        (lambda o: {"uppers": o.uppers * (1 - 1e-7)}, "vote does not achieve its upper bound"),
        (lambda o: {"witness": o.witness * 2}, "witness is not a distribution"),
        (lambda o: {"ids": o.ids * 0}, "vote does not achieve"),
    ],
)
def test_a_false_certificate_is_never_handed_out(fault, message, monkeypatch):
    predictions, y = random_pool(100, 60)
    result = HedgePlayer.result
    monkeypatch.setattr(HedgePlayer, "result", lambda p: dataclasses.replace(result(p), **fault(result(p))))
    with pytest.raises(ArithmeticError, match=message):
        tb.boost(tb.Pool(predictions), y, rounds=30)


@pytest.mark.parametrize("dear", [4000, 5000, 1e6])
@pytest.mark.parametrize("pattern", ["one class", "one mistake"])
def test_trees_tell_cheap_mistakes_apart_beside_very_dear_ones(dear, pattern):
    X = np.arange(60)[:, None]
    costs = 1 - torch.eye(3, dtype=torch.float64)
    costs[: 2 if pattern == "one class" else 1, 2] = dear
    result = tb.boost(tb.Trees(X), X[:, 0] // 20, costs)
    assert result.boostable
    assert result.ensemble.predict(X).tolist() == (X[:, 0] // 20).tolist()


def test_a_second_run_on_one_search_finds_the_first_run_s_answers_in_the_checkpoint(tmp_path):
    search = tb.Search.of(tb.Pool([[1, 1, 0], [0, 0, 1]]), [0, 1, 1])
    found = []
    for weights in [1.0, 0, 0], [0, 1.0, 0]:
        with tb.Run.of(search, ("job",), checkpoint=tmp_path / "run"):
            q = torch.tensor([weights], dtype=torch.float64)
            found.append(search.best(q, search.task.costs, turn=search.turn("best")).ids.item())
    assert found == [1, 1]


def test_a_round_of_hedge_asks_a_user_s_oracle_for_one_search_and_one_prediction():
    predictions, y = random_pool(100, 60, accuracy=0.1)
    pool = tb.Pool(predictions)
    calls = []

    class Counted(tb.Oracle):
        points = 60

        def argmin(self, losses):
            calls.append("argmin")
            return pool.argmin(losses)

        def predict(self, ids, X=None):
            calls.append("predict")
            return pool.predict(ids, X)

    tb.boost(Counted(), y, rounds=10, tol=0)
    assert calls == ["argmin", "predict"] * 10 + ["predict"]  # the last is for the check of the certificate

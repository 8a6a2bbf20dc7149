"""The separation test and the sparse program, against the dense linear program."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import torchboost as tb
from tests.helpers import close, lp_value, noisy_table, same_result
from torchboost.boosting.game import lp_player
from torchboost.boosting.game.shortcuts import ShortcutProofs
from torchboost.hypotheses.stumps import hinge, shortcuts

pytestmark = pytest.mark.filterwarnings("ignore:the verdict is about the stumps on 8 bins")
COSTS = tb.binary_costs(1, [1, 0.02, 7])


def table(rows, seed, blanks):
    X, y = noisy_table(rows, 4, seed=seed)
    X[:, 3] = 1
    if blanks:
        X[::5, 0] = X[1::4, 3] = np.nan
    return tb.Stumps(X, bins=8), y


@given(st.integers(4, 90), st.integers(0, 99), st.booleans())
def test_auto_gives_the_linear_program_s_verdict_at_every_cost_after_one_round(rows, seed, blanks):
    stumps, y = table(rows, seed, blanks)
    result = tb.boost(stumps, y, COSTS, method="auto", rounds=1)
    dense = stumps.mistakes(y, COSTS).dense()
    assert result.verdict.tolist() == [1 if lp_value(dense[0]) < 0.5 - 1e-8 else -1] * 3
    assert ((dense @ result.witness[..., None])[..., 0].amin(1) >= result.lower).all()
    scores = (
        dense.gather(1, result.ensemble.hypotheses[..., None].expand(-1, -1, rows)).mT
        @ result.ensemble.weights[..., None]
    )
    assert (scores[..., 0].amax(1) <= result.upper).all()


@settings(max_examples=15)
@given(st.integers(4, 90), st.integers(0, 99), st.booleans(), st.sampled_from([0, 0.01, 0.3, 0.7]))
def test_the_sparse_program_has_the_dense_program_s_value(rows, seed, blanks, slack):
    stumps, y = table(rows, seed, blanks)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(shortcuts, "_FEW_POINTS", 0)
        patch.setattr(ShortcutProofs, "separable", lambda _: None)
        patch.setattr(lp_player, "LinearProgramPlayer", None)
        result = tb.boost(stumps, y, COSTS, method="lp", slack=slack)
    values = [lp_value(dense, slack) for dense in stumps.mistakes(y, COSTS).dense()]
    close(result.lower, values, 1e-7)
    close(result.upper, values, 1e-7)


def test_a_refutation_on_a_sample_of_the_rows_holds_for_all_and_closes_the_linear_program(monkeypatch):
    monkeypatch.setattr(shortcuts, "MOST_ROWS", 200)
    stumps, y = table(3000, 0, True)
    result = tb.boost(stumps, y, COSTS, method="lp")
    assert (result.verdict == tb.Verdict.NOT_BOOSTABLE).all()
    assert ((result.witness > 0).sum(1) <= 400).all()
    close(result.upper, result.threshold, 1e-9)
    close(stumps.mistakes(y, COSTS).argmin(result.witness)[0], result.threshold, 1e-9)


def test_one_confused_pair_refutes_several_labels():
    X, y = noisy_table(400, 3)
    X = np.vstack([X, np.full((50, 3), 9)])
    y = np.append(y, [2] * 50)
    stumps = tb.Stumps(np.column_stack([X, y == 2]), bins=8)
    assert tb.boost(stumps, y, rounds=4).verdict == tb.Verdict.UNDECIDED
    assert tb.boost(stumps, y, rounds=4, method="auto").verdict == tb.Verdict.NOT_BOOSTABLE


def test_when_the_test_s_bound_is_hit_one_game_is_played_for_all(monkeypatch):
    monkeypatch.setattr(hinge, "_MOST_PASSES", 1)
    stumps, y = table(600, 0, False)
    result = tb.boost(stumps, y, COSTS, method="auto", rounds=300)
    assert (result.verdict.tolist(), result.rounds.tolist()) == ([0] * 3, [128] * 3)


def test_auto_is_hedge_where_hedge_decides():
    X, y = noisy_table(60)
    same_result(*(tb.boost(tb.Stumps(X), y, COSTS[0], method=method) for method in ("auto", "hedge")))


def test_a_witness_over_the_slack_s_cap_refutes_nothing():
    stumps, y = table(300, 0, False)
    result = tb.boost(stumps, y, method="auto", rounds=2, slack=torch.tensor([0.01, 0.9]))
    assert result.verdict[0] == tb.Verdict.NOT_BOOSTABLE != result.verdict[1]

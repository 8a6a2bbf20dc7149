"""`Hedge`'s compiled update is its reference's."""

import math
import pickle

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import torchboost as tb
from tests.helpers import close
from torchboost_kernels import dispatch


@given(
    experts=st.sampled_from([1, 2, 7, 100, 2100]),
    batch=st.sampled_from([(), (1,), (2, 3), (30,)]),
    eta=st.sampled_from([None, 0.5]),
    shared=st.booleans(),
)
def test_both_paths_play_the_same_weights(experts, batch, eta, shared):
    shape = (experts,) if shared else (*batch, experts)
    rounds = torch.randn(*shape, 6, dtype=torch.float64).unbind(-1)  # not contiguous
    learners = {path: tb.Hedge(experts, batch, eta) for path in ("numba", "reference")}
    for path, hedge in learners.items():
        dispatch.calls.clear()
        with dispatch.forced(path):
            for losses in (torch.zeros(shape), *rounds):
                hedge.update(losses)
        assert dispatch.calls == {("update_experts", path): 7}
    close(learners["numba"].weights, learners["reference"].weights)
    close(learners["numba"].regret, learners["reference"].regret)


@pytest.mark.parametrize("path", ["numba", "reference"])
@pytest.mark.parametrize("bad", [math.nan, math.inf, -math.inf])
def test_a_bad_loss_in_a_later_round_changes_nothing(path, bad):
    hedge = tb.Hedge(2, 2)
    hedge.update([0, 1])
    before = hedge.weights, hedge.regret
    with dispatch.forced(path), pytest.raises(ValueError, match=rf"losses\[1\] is {bad} in batch member 1"):
        hedge.update([[1, 0], [0, bad]])
    assert all(map(torch.equal, (hedge.weights, hedge.regret), before))


def test_losses_may_be_read_only_transposed_or_tracked_by_autograd():
    losses = torch.rand(3, 4, dtype=torch.float64)
    frozen = np.array(losses.tolist())
    frozen.flags.writeable = False
    expected = (-losses).softmax(1)
    for given_losses in (frozen, losses.T.contiguous().T, losses.clone().requires_grad_()):
        hedge = tb.Hedge(4, 3, eta=1)
        hedge.update(given_losses)
        close(hedge.weights, expected)
        assert not hedge.weights.requires_grad


def test_an_update_leaves_earlier_weights_and_pickles_alone():
    hedge = tb.Hedge(5)
    hedge.update(torch.rand(5))
    weights = hedge.weights
    copy = pickle.loads(pickle.dumps(hedge))
    losses = torch.rand(5)
    hedge.update(losses)
    assert torch.equal(copy.weights, weights)
    copy.update(losses)
    assert torch.equal(copy.weights, hedge.weights)


def test_an_empty_batch_is_left_to_torch():
    dispatch.calls.clear()
    tb.Hedge(3, 0).update(torch.rand(0, 3))
    assert dispatch.calls == {("update_experts", "reference"): 1}

import copy
import math

import pytest
import torch

import torchboost as tb
from tests.helpers import close


def adversary(hedge, rounds):
    """Charges the heavier half of the experts; returns the regret, counted here."""
    paid = totals = 0
    for _ in range(rounds):
        weights = hedge.weights
        losses = (weights.argsort(stable=True).argsort() >= weights.shape[-1] // 2).double()
        paid = paid + weights @ losses
        totals = totals + losses
        hedge.update(losses)
    close(hedge.regret, paid - totals.min(), 1e-9)
    return float(hedge.regret)


@pytest.mark.parametrize("n", [2, 32])
def test_regret_against_an_adversary_is_within_the_bounds(n):
    rounds = 2000
    log = math.log(n)
    assert 1 < adversary(tb.Hedge(n, eta=math.sqrt(8 * log / rounds)), rounds) <= math.sqrt(rounds * log / 2)
    assert 1 < adversary(tb.Hedge(n), rounds) <= math.sqrt(rounds * log) + 4 / 3 * log + 2


def test_adahedge_follows_its_definition():
    hedge = tb.Hedge(5)
    totals = torch.zeros(5).double()
    gap = 0.0
    for losses in torch.rand(50, 5).double():
        eta = math.log(5) / gap if gap else 1e12
        weights = (-eta * totals).softmax(0)
        close(hedge.weights, weights, 1e-9)
        gap += float(weights @ losses + (weights.log() - eta * losses).logsumexp(0) / eta)
        totals += losses
        hedge.update(losses)


def test_large_float32_losses_cost_no_precision():
    hedge = tb.Hedge(2, eta=1)
    hedge.update(torch.tensor([10000.0, 10001.0]))
    for _ in range(2000):  # as much loss as a million rounds of ones, twenty times over
        hedge.update(torch.tensor([10000.0, 10000.0]))
    close(hedge.weights, [1 / (1 + math.exp(-1)), 1 / (1 + math.e)])


def test_adahedge_ignores_scale_and_batch():
    batch = tb.Hedge(7, batch_shape=(3,))
    alone = tb.Hedge(7)
    losses = torch.randn(100, 7).double()
    for row in losses:
        batch.update(row * torch.tensor([[1.0], [1e-9], [1e6]], dtype=torch.float64))
        alone.update(row)
    assert torch.equal(batch.weights[0], alone.weights)
    close(batch.weights, alone.weights, 1e-9)


@pytest.mark.parametrize(
    ("losses", "message"),
    [([[0, 1], [0, math.nan]], r"losses\[1\] is nan in batch member 1"), ([1, 2, 3], "shape")],
)
def test_bad_losses_change_nothing(losses, message):
    hedge = tb.Hedge(2, 2)
    with pytest.raises(ValueError, match=message):
        hedge.update(losses)
    close(hedge.weights, 0.5)


def test_a_copy_learns_apart():
    hedge = tb.Hedge(2)
    other = copy.copy(hedge)
    hedge.update([0.0, 1.0])
    assert other.weights.tolist() == [0.5, 0.5] != hedge.weights.tolist()


def test_each_member_has_its_own_prior_and_rate():
    losses = torch.rand(30, 2, 4).double()
    prior = torch.rand(2, 4).double() + 0.1
    eta = torch.tensor([0.2, 3.0]).double()
    played = tb.Hedge(4, 2, eta, prior=prior).play(losses)
    close(played, (prior.log() - eta[:, None] * (losses.cumsum(0) - losses)).softmax(2))


def test_a_prior_counts_as_copies_of_an_expert():
    losses = torch.rand(40, 2).double()
    copies = tb.Hedge(4).play(losses[:, [0, 0, 0, 1]])
    close(tb.Hedge(2, prior=[3, 1]).play(losses)[:, 1], copies[:, 3], 1e-9)


@pytest.mark.parametrize("shared", [False, True])
def test_a_sequence_is_its_rounds_and_resumes_from_a_state_dict(shared, tmp_path):
    losses = torch.rand(20, 5) if shared else torch.rand(20, 3, 5)
    prior = torch.rand(3, 5) + 0.1
    stepped = tb.Hedge(5, 3, prior=prior)
    for row in losses:
        stepped.update(row)
    first = tb.Hedge(5, 3, prior=prior).to("cpu")
    first.play(losses[:8])
    torch.save(first.state_dict(), tmp_path / "state")
    second = tb.Hedge(5, 3)
    second.load_state_dict(torch.load(tmp_path / "state"))
    second.play(losses[8:])
    assert torch.equal(second.weights, stepped.weights)
    assert torch.equal(second.regret, stepped.regret)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: tb.Hedge(2, 2, [1, 0]), "eta is 0 in batch member 1"),
        (lambda: tb.Hedge(2, 2, [1, 1, 1]), r"eta has shape \[3\]"),
        (lambda: tb.Hedge(2, prior=[1, 0]), r"prior\[1\] is 0"),
        (lambda: tb.Hedge(2).play([[0, 1], [math.nan, 0]]), r"losses\[1, 0\] is nan"),
        (lambda: tb.Hedge(2).load_state_dict(tb.Hedge(3).state_dict()), r"has shape \[3\]; expected \[2\]"),
    ],
)
def test_bad_priors_rates_and_states_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


class Named(tb.Hedge):
    pass


def test_a_subclass_keeps_its_attributes_in_a_copy():
    hedge = Named(2, eta=1.0)
    hedge.name = "mine"
    hedge.update([0, 1])
    other = copy.deepcopy(hedge)
    assert other.name == "mine"
    close(other.weights, hedge.weights)


def test_a_state_a_prior_or_a_batch_that_makes_no_sense_is_refused():
    hedge = tb.Hedge(2)
    with pytest.raises(ValueError, match=r"the state's weights\[1\] is nan"):
        hedge.load_state_dict(hedge.state_dict() | {"weights": torch.tensor([0.5, math.nan])})
    close(hedge.weights, [0.5, 0.5])
    with pytest.raises(ValueError, match="at least 1e-290 of the largest"):
        tb.Hedge(2, prior=[1e-300, 1e300])
    with pytest.raises(ValueError, match=r"a size in batch_shape is 0\.5"):
        tb.Hedge(4, 0.5)

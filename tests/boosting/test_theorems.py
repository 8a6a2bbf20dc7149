"""Each theorem, against a learner that spends its whole allowance."""

import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linprog

import torchboost as tb
from tests.helpers import close
from torchboost.boosting.game.adaptive import centerpoint
from torchboost.games.costs import class_errors

N = 200
X = torch.arange(N)[:, None]
Y = torch.arange(N) % 2


def spend(q, price, allowance):
    """How far to err on each point, lightest first, so that the cost comes to the allowance."""
    order = (q * price).argsort(stable=True)
    paid = (q * price)[order]
    share = ((allowance - paid.cumsum(0) + paid) / paid.clamp(min=1e-300)).clamp(0, 1)
    return torch.zeros_like(q).scatter_(0, order, share) * (price > 0)


def answer(y, share, wrong):
    """A predictor that gives each point the die `wrong` with probability `share`, and otherwise the truth."""
    dice = (1 - share[:, None]) * torch.eye(wrong.shape[1]).double()[y] + share[:, None] * wrong
    return lambda X: dice[X[:, 0]]


def others(y, classes):
    return torch.eye(classes).double()[(y + 1) % classes]


def at_cost(z):
    return lambda X, y, q, costs: answer(y, spend(q, costs[1 - y, y], z), others(y, 2))


def within(region, classes=2):
    """Keeps each class's joint error at one point of the region: the dearest under the round's costs."""
    region = torch.tensor(region, dtype=torch.float64).reshape(-1, classes)

    def fit(X, y, q, costs):
        z = region[(region @ costs.amax(0)).argmax()]
        return answer(
            y, sum(spend(q, (y == label).double(), z[label]) for label in range(classes)), others(y, classes)
        )

    return fit


def errors(result, y=Y):
    return int((result.ensemble.predict(X) != y).sum())


@pytest.mark.parametrize("miss", [1, 0.25, 3])
@pytest.mark.filterwarnings("ignore:the vote ties on every row")
def test_just_below_the_threshold_is_boosted_in_the_theory_s_rounds_and_a_coin_at_it_is_not(miss):
    costs = tb.binary_costs(1, miss)
    value = miss / (1 + miss)
    edge = 0.08 * value / max(1, miss)
    rounds = math.ceil(math.log(N) / (2 * edge**2))
    result = tb.boost(
        tb.WeakLearner(at_cost(0.92 * value), X, guarantee=0.92 * value), Y, costs, rounds=rounds
    )
    assert (result.boostable, errors(result)) == (True, 0)
    coin = tb.boost(tb.WeakLearner(tb.coin_learner(), X, guarantee=value), Y, costs, rounds=50)
    assert (coin.boostable, errors(coin)) == (False, N // 2)
    close(coin.upper, value)


@pytest.mark.parametrize("z", [[0.6, 0.01], [0.23, 0.23], [0.0, 0.8], [[0.05, 0.35], [0.35, 0.05]]])
def test_guarantees_and_regions_outside_the_coins_are_boosted(z):
    result = tb.boost_guarantee(tb.WeakLearner(within(z), X), Y, z)
    assert (result.boostable, errors(result)) == (True, 0)
    assert result.rounds <= math.log(N) / (2 * tb.best_scalarization(z).margin ** 2)


@pytest.mark.parametrize("z", [[0.25, 0.25], [0.64, 0.04], [[0, 0.5], [0.5, 0]]])
def test_guarantees_and_regions_that_touch_the_coins_are_refused_with_reason(z):
    point = np.reshape(z, (-1, 2)).mean(0)
    seen = []

    def coin(X, y, q, costs):
        predict = tb.coin_learner(point)(X, y, q, costs)
        seen.append((q[:, None] * predict(X) * others(y, 2)).sum(0).flip(0))
        return predict

    with pytest.raises(ValueError, match="a coin attains"):
        tb.boost_guarantee(tb.WeakLearner(coin, X), Y, z)
    assert tb.boost_adaptive(tb.WeakLearner(coin, X), Y, max_calls=60).verdict == tb.Verdict.UNDECIDED
    assert 0 < len(seen) <= 60
    assert (torch.stack(seen).numpy() <= point + 1e-9).all()


@pytest.mark.parametrize(
    "costs", [1 - torch.eye(4).double(), (torch.arange(4.0) - torch.arange(4.0)[:, None]).abs().double()]
)
def test_a_learner_between_two_rungs_is_boosted_to_the_lower_and_no_further(costs):
    y = torch.arange(N) % 4
    ladder = tb.thresholds(costs)
    for low, high in zip(ladder.levels, ladder.levels[1:]):
        z = (low + high) / 2
        mask = int((ladder.values - low).abs()[1:].argmin()) + 1
        confused = torch.tensor([bool(mask >> label & 1) for label in range(4)])
        die = tb.solve_game(costs[:, confused]).row
        worst = torch.eye(4).double()[costs.argmax(0)[y]]

        def fit(X, y, q, _, z=z, confused=confused, die=die, worst=worst):
            """Never tells the labels of the lower rung apart, and spends the rest on the other points."""
            left = z - (q * confused[y] * (die @ costs)[y]).sum()
            share = spend(q, ~confused[y] * costs.amax(0)[y], left) + confused[y]
            return answer(y, share, torch.where(confused[y, None], die, worst))

        rounds = math.ceil(math.log(N) / (2 * ((high - z) / costs.max()) ** 2))
        result = tb.boost(tb.WeakLearner(fit, X, guarantee=float(z)), y, costs, rounds=rounds)
        close(result.level, low)
        assert result.ensemble.predict_list(X)[range(N), y].all()
        close((result.ensemble.predict_die(X) @ costs)[range(N), y].max(), low, 1e-9)


def test_limits_on_several_classes_take_one_run_for_each_set_that_they_rule_out():
    y = torch.arange(N) % 3
    result = tb.boost_guarantee(
        tb.WeakLearner(within([0.22] * 3, 3), X), y, [0.22] * 3, objectives=class_errors(3)
    )
    assert (result.boostable, errors(result, y), result.ruled_out) == (True, 0, ((0, 1), (0, 2), (1, 2)))
    z = [0.15, 0.15, 0.9]
    lists = tb.boost_guarantee(tb.WeakLearner(within(z, 3), X), y, z, objectives=class_errors(3))
    found = lists.ensemble.predict_list(X)
    assert lists.ruled_out == ((0, 1),)
    assert found[range(N), y].all()
    assert not found[:, :2].all(1).any()
    close(lists.ensemble.predict_die(X).sum(1), 1)
    with pytest.raises(ValueError, match="some die attains"):
        tb.boost_guarantee(
            tb.WeakLearner(tb.die_learner(class_errors(3), [0.26] * 3), X),
            y,
            [0.26] * 3,
            objectives=class_errors(3),
        )


@pytest.mark.parametrize(
    "region",
    [
        [0.235, 0.235],
        [0.72, 0.005],
        [0.005, 0.72],
        [0.0, 0.76],
        [[0.1, 0.36], [0.36, 0.1]],
        [[0.5, 0.05], [0.68, 0.0]],
    ],
)
def test_hidden_regions_are_boosted_in_under_2000_calls(region):
    assert 0.014 <= tb.best_scalarization(region).margin < 0.05
    result = tb.boost_adaptive(tb.WeakLearner(within(region), X), Y)
    assert (result.boostable, errors(result)) == (True, 0)
    assert result.calls < 2000


def test_a_learner_that_sometimes_fails_is_boosted():
    generator = np.random.default_rng(0)

    def unreliable(X, y, q, costs):
        return (
            (lambda X: 1 - y[X[:, 0]]) if generator.random() < 0.15 else within([0.5, 0.02])(X, y, q, costs)
        )

    assert errors(tb.boost_adaptive(tb.WeakLearner(unreliable, X), Y, repeats=21)) == 0
    assert errors(tb.boost_guarantee(tb.WeakLearner(unreliable, X), Y, [0.5, 0.02], attempts=10)) == 0


@given(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 4)), min_size=1, max_size=12))
def test_a_centerpoint_is_in_the_hull_of_any_two_thirds(pairs):
    points = torch.tensor(pairs).double() / 4
    centre = centerpoint(points) @ points
    for _ in range(5):
        chosen = points[torch.randperm(len(points))[: 2 * len(points) // 3 + 1]]
        assert linprog(
            np.zeros(len(chosen)), A_eq=np.vstack([chosen.T, np.ones(len(chosen))]), b_eq=[*centre, 1]
        ).success

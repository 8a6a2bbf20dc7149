import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import torchboost as tb
from tests.helpers import cancer, close, lp_value, random_costs
from torchboost.games import fallback, first_order
from torchboost_kernels import dispatch


def gap_of(games, row, column):
    return (row[..., None, :] @ games).amax((-2, -1)) - (games @ column[..., None]).amin((-2, -1))


@pytest.mark.parametrize(
    ("game", "value"),
    [
        ([[1, 1, 0], [1, 1, 0], [0, 0, 3]], 3 / 4),
        ([[0, 0], [0, 0]], 0),
        ([[3, 7, 5]], 7),
        ([[3], [7], [2]], 2),
        ([[0, 1, -1], [-1, 0, 1], [1, -1, 0]], 0),  # rock, paper, scissors
        ([[0, 1], [5, 0]], 5 / 6),
        ([[-1, 1, 1, 1], [1, 1, -1, -1], [1, -1, 1, -1], [1, -1, -1, 1]], 1 / 5),  # O'Neill's card game
    ],
)
def test_known_values(game, value):
    close(tb.solve_game(game).value, value)


@pytest.mark.parametrize("shape", [(2, 2), (3, 3), (2, 9), (10, 10), (13, 4), (32, 32)])
@pytest.mark.parametrize("noise", [None, 0, 1e-12, 1e-9, 1e-8, 1e-6])
def test_random_tied_and_nearly_tied_games_match_highs(shape, noise):
    games = torch.rand(500, *shape, dtype=torch.float64)
    games = games if noise is None else games.round() + noise * torch.randn_like(games)
    dispatch.calls.clear()
    solution = tb.solve_game(games)
    assert set(dispatch.calls) == {("two_by_two" if shape == (2, 2) else "simplex", "numba")}
    span = games.amax((1, 2)) - games.amin((1, 2))
    assert (gap_of(games, solution.row, solution.column) <= 1e-8 * span + 1e-15).all()
    close(solution.gap, gap_of(games, solution.row, solution.column), 1e-14)
    close(torch.stack([solution.row.sum(1), solution.column.sum(1)]), 1)
    assert min(solution.row.min(), solution.column.min()) >= 0
    close(solution.value[:60], [lp_value(game) for game in games[:60]], 2e-8)


@given(
    st.integers(1, 6), st.integers(1, 6), st.sampled_from([1e-300, 1e-9, 1, 1e9, 1e307]), st.integers(-3, 3)
)
def test_the_value_follows_scale_shift_and_a_swap_of_players(m, n, scale, shift):
    game = torch.randint(-4, 5, (m, n)).double()
    value = tb.solve_game(game).value
    close(tb.solve_game((game + shift) * scale).value / scale, value + shift, 1e-11)
    close(tb.solve_game(-game.T).value, -value)


def test_a_batch_member_is_the_game_alone(set_threads):
    games = torch.rand(3, 20_000, 9, 9)  # more than one chunk
    set_threads(3)
    whole = tb.solve_game(games)
    set_threads(1)
    assert torch.equal(whole.row[2, 19_999], tb.solve_game(games[2, 19_999]).row)
    assert whole.value.dtype == torch.float64
    assert tb.solve_game(games[:0]).row.shape == (0, 20_000, 9)


@pytest.mark.parametrize("solver", [fallback.in_integers, fallback.by_highs])
def test_the_fallback_solvers_close_the_gap(solver):
    for game in torch.rand(20, 6, 8, dtype=torch.float64).mul(3).round() / 3:
        row, column = solver(game)
        assert gap_of(game, row / row.sum(), column / column.sum()) < 1e-12


def test_huge_games_are_solved_by_the_first_order_method(monkeypatch):
    monkeypatch.setattr("torchboost.games.solve._MAX_FOR_A_TABLEAU", 0)
    monkeypatch.setattr("torchboost.games.solve._NARROW", 0)
    monkeypatch.setattr("torchboost.runtime.memory.budget", lambda *_: 10**6)  # too little for a tableau
    game = torch.rand(330, 320, dtype=torch.float64)
    assert gap_of(game, *first_order.strategies(game, 1e-6)) <= 1e-6
    dispatch.calls.clear()
    close(tb.solve_game(1e-9 * game, tol=1e-5).value / 1e-9, lp_value(game), 1e-5)
    assert not dispatch.calls


def test_a_huge_game_of_similar_rules_soon_goes_to_the_simplex(monkeypatch):
    monkeypatch.setattr("torchboost.games.solve._MAX_FOR_A_TABLEAU", 0)
    monkeypatch.setattr("torchboost.games.solve._NARROW", 0)
    gaps = []
    monkeypatch.setattr(first_order, "_gap", lambda *arguments: gaps.append(gap_of(*arguments)) or gaps[-1])
    X, y = cancer()
    rules = (X[:200] > X[200:205, None]).mT.flatten(0, 1)
    game = (torch.cat([rules, ~rules]) != y[:200]).double()
    dispatch.calls.clear()
    close(tb.solve_game(game).value, lp_value(game), 1e-8)
    assert dispatch.calls == {("steepest_simplex", "numba"): 1}
    assert len(gaps) == 1


def test_the_first_order_method_finishes_exactly_on_its_support():
    game = torch.rand(60, 50, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    assert gap_of(game, *first_order.strategies(game, 1e-8)) < 1e-13


def test_a_game_that_misses_the_tolerance_is_reported():
    with pytest.raises(ArithmeticError, match="batch member"):
        tb.solve_game(torch.rand(50, 5, 5), tol=1e-30)


@pytest.mark.parametrize("shape", [(1, 3), (2, 2), (5, 4), (330, 320)])
@pytest.mark.parametrize("bad", [math.nan, math.inf, -math.inf])
def test_an_entry_that_is_not_finite_names_its_game(shape, bad):
    games = torch.zeros(2, 2, *shape)
    games[1, 0, 0, 1] = bad
    with pytest.raises(ValueError, match=r"A\[0, 1\] is .* in batch member \(1, 0\)"):
        tb.solve_game(games)


def test_an_empty_game_is_named():
    with pytest.raises(ValueError, match="batch member 0 is empty"):
        tb.solve_game(torch.zeros(4, 0, 3))


def test_the_value_s_gradient():
    game = torch.tensor([[0, 1], [0.25, 0]], requires_grad=True)
    value = tb.game_value(game)
    assert value.dtype == torch.float32
    close(torch.autograd.grad(value, game)[0], [[0.16, 0.04], [0.64, 0.16]], 1e-7)
    assert torch.autograd.gradcheck(
        tb.game_value, torch.rand(3, 4, 5, dtype=torch.float64, requires_grad=True)
    )


@pytest.mark.parametrize("temperature", [0.5, 0.002])
def test_smooth_strategies_solve_their_equations_and_pass_gradcheck(temperature):
    games = torch.rand(2, 1, 2, 3, dtype=torch.float64, requires_grad=True)
    row, column = tb.smooth_equilibrium(games.detach(), temperature)
    close(row, (-(games.detach() @ column[..., None])[..., 0] / temperature).softmax(-1), 1e-10)
    close(column, ((row[..., None, :] @ games.detach())[..., 0, :] / temperature).softmax(-1), 1e-10)
    assert torch.autograd.gradcheck(lambda A: tb.smooth_equilibrium(A, temperature), games)


def test_the_worst_case_bayes_risk_is_the_value():
    costs = random_costs(3, 10)
    close(tb.worst_case_risk(costs), [lp_value(matrix) for matrix in costs], 1e-9)
    distribution = torch.distributions.Dirichlet(torch.ones(3).double()).sample((20_000,))
    risks = (costs[torch.arange(10)[:, None], tb.bayes_decision(costs, distribution)] * distribution).sum(-1)
    close(risks, (distribution @ costs.mT).amin(-1))
    assert ((shortfall := tb.worst_case_risk(costs) - risks.amax(1)) >= 0).all()
    assert shortfall.max() < 0.01


@pytest.mark.parametrize("shape", [(60, 70), (317, 317), (65, 5000), (902, 130)])
@pytest.mark.parametrize("tied", [False, True])
def test_a_large_game_takes_the_steepest_edge_alone(shape, tied):
    game = torch.rand(shape, dtype=torch.float64)
    game = game.round() if tied else game
    dispatch.calls.clear()
    solution = tb.solve_game(game, tol=1e-8)
    assert dispatch.calls == {("steepest_simplex", "numba"): 1}
    assert gap_of(game, solution.row, solution.column) <= 1e-8


def test_a_row_alone_is_decided_as_it_is_among_many_ties_included():
    costs = tb.binary_costs(fp=1, fn=4)
    positive = torch.arange(101, dtype=torch.float64) / 100
    distribution = torch.stack([1 - positive, positive], 1)
    alone = [int(tb.bayes_decision(costs, row)) for row in distribution]
    assert alone == tb.bayes_decision(costs, distribution).tolist()
    assert alone == [0] * 21 + [1] * 80

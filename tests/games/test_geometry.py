import itertools

import pytest
import torch

import torchboost as tb
from tests.helpers import close, lp_value, random_costs
from torchboost.games.costs import class_errors


def test_every_threshold_is_its_own_linear_program():
    costs = random_costs(4, 2)
    ladder = tb.thresholds(costs)
    for member, mask in itertools.product(range(2), range(1, 16)):
        close(
            ladder.values[member, mask],
            lp_value(costs[member][:, [y for y in range(4) if mask >> y & 1]]),
            1e-9,
        )
    close(ladder.levels[:, -1], tb.solve_game(costs).value)


def test_published_ladders():
    close(tb.thresholds(1 - torch.eye(16)).levels, 1 - 1 / torch.arange(1, 17).double())
    distance = (torch.arange(5.0) - torch.arange(5.0)[:, None]).abs()
    close(tb.thresholds(distance, subsets=[[0, 1], {0, 4}]).values, [0.5, 2])
    close(
        tb.thresholds(distance * 1e-9).floor([0, 0.49e-9, 0.5e-9, 1.9e-9, 7e-9]) * 1e9,
        [0, 0, 0.5, 1.5, 2],
        1e-6,
    )


def test_past_the_limit_only_chosen_subsets_are_available():
    with pytest.raises(ValueError, match="limited to 20"):
        tb.thresholds(1 - torch.eye(60))
    close(tb.thresholds(1 - torch.eye(60), subsets=[range(50)]).values, 0.98)


def test_the_coin_region_by_definition_by_duality_and_by_square_roots():
    z = torch.rand(3000, 2, dtype=torch.float64) ** 2
    z = z[(z.sqrt().sum(1) - 1).abs() > 0.01]
    grid = torch.linspace(0.0005, 0.9995, 1000, dtype=torch.float64)
    by_definition = (1 - z[:, 1:] / grid <= z[:, :1] / (1 - grid)).all(1)
    by_duality = (
        grid * z[:, :1] + (1 - grid) * z[:, 1:] >= tb.solve_game(tb.binary_costs(grid, 1 - grid)).value
    ).all(1)
    assert 0.2 < by_definition.double().mean() < 0.8
    assert torch.equal(tb.coin_attainable(z), by_definition)
    assert torch.equal(by_duality, by_definition)
    assert torch.equal(tb.best_scalarization(z[:, None]).margin <= 0, by_definition)
    inside = z[by_definition][:, None]
    shares = torch.linspace(0, 1, 11).double()
    coin = tb.attaining_coin(inside, positives=shares)
    assert (torch.stack([coin * (1 - shares), (1 - coin) * shares], -1) <= inside + 1e-12).all()
    with pytest.raises(ValueError, match="no coin attains"):
        tb.attaining_coin([0.2, 0.2], positives=0.5)


def test_zones_and_scalarizations():
    assert tb.coin_zone([[0.25, 0.25], [0.6, 0.01], [0.2, 0.2]]).tolist() == [
        tb.Zone.COIN,
        tb.Zone.BOTH_BOUNDS,
        tb.Zone.TOTAL_ERROR,
    ]
    close(torch.stack(tb.best_scalarization([[0.6, 0.01]])), [0.205, 0.032025])
    close(tb.best_scalarization([[0, 0.5], [0.5, 0]]).margin, 0)
    regions = torch.rand(50, 4, 2).double() * 0.4
    grid = torch.linspace(0, 1, 20_001).double()
    margins = grid * (1 - grid) - (regions[..., :1] * grid + regions[..., 1:] * (1 - grid)).amax(1)
    close(tb.best_scalarization(regions).margin, margins.amax(1), 2e-5)


@pytest.mark.parametrize("classes", [2, 3, 4])
def test_guarantee_verdicts_agree_with_the_closed_form(classes):
    z = torch.rand(60, classes, dtype=torch.float64) * 0.45 + 0.1
    sets = [
        list(each) for size in range(2, classes + 1) for each in itertools.combinations(range(classes), size)
    ]
    room = torch.stack([z[:, each].sqrt().sum(1) ** 2 - len(each) + 1 for each in sets]).amin(0)
    found = tb.guarantee_verdict(class_errors(classes), z)
    assert set(found.verdict.tolist()) >= {1, -1}
    assert ((found.verdict == -room.sign()) | ((found.verdict == 0) & (room.abs() < 1e-3))).all()
    weighted = torch.einsum("br,rly->bly", found.alpha, class_errors(classes))
    close(found.lower, tb.solve_game(weighted).value - (found.alpha * z).sum(1), 1e-8)


def test_the_search_is_global_and_admits_when_it_cannot_tell():
    found = tb.guarantee_verdict(class_errors(3), [0.24] * 3)
    assert found.boostable
    assert found.lower <= 0.01 + 1e-12 <= found.upper + 2e-12
    assert tb.guarantee_verdict(class_errors(3), [0.2501] * 3, max_cells=10).verdict == tb.Verdict.UNDECIDED
    scales = torch.tensor([1e-9, 1, 1e6], dtype=torch.float64)
    assert tb.guarantee_verdict(
        class_errors(3) * scales[:, None, None], scales * torch.tensor([[0.24], [0.26]])
    ).verdict.tolist() == [1, -1]

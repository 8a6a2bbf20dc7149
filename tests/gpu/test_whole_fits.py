"""The public interface on the pretend device: every fit gives the CPU's bits, by the tuned paths."""

import itertools

import numpy as np
import pytest
import torch

import torchboost as tb
from tests.gpu import pretend
from tests.helpers import close, noisy_table, random_costs, random_pool, same_result
from torchboost.boosting.game.hedge_player import HedgePlayer
from torchboost.hypotheses.pool import segments
from torchboost.runtime.shards import Shards
from torchboost_kernels import dispatch

ROUND = {"weigh", "charge", "adapt", "peak", "quantize"}
STUMPS = ROUND | {"bin_features", "histogram", "best_stump", "stump_labels"}
# These run once a call, or on small arrays, and have no kernel for a GPU.
PLAIN = {"pack", "tally", "look_up", "bin_totals", "two_by_two"}


def table(classes, rows=150, features=3):
    X, y = noisy_table(rows, features, classes)
    X[::11, 1] = np.nan
    return torch.from_numpy(X), torch.from_numpy(y)


def paths_on_a_gpu():
    """Each kernel that has run on the device, by a path that is not the reference."""
    assert {name for name, path in dispatch.calls if path == "reference"} <= PLAIN
    return {name for name, path in dispatch.calls if path in ("cuda", "triton", "graphs")}


def both(fit, device):
    expected = fit(torch.device("cpu"))
    dispatch.calls.clear()
    return fit(device), expected


GAMES = {  # the class and its data, the settings, and the kernels that must run
    "stumps": (tb.Stumps, table(2), {}, STUMPS),
    "stumps, 3 labels": (tb.Stumps, table(3), {}, STUMPS),
    "slack": (tb.Stumps, table(2, 600), {"slack": [0.2, 0]}, STUMPS | {"cap", "count_totals"}),
    "slack, 3 labels": (tb.Stumps, table(3), {"slack": 0.1}, STUMPS | {"cap"}),
    "trees": (lambda X: tb.Trees(X, depth=2), table(2), {}, ROUND | {"grow"}),
    "trees, 3 labels": (lambda X: tb.Trees(X, depth=2), table(3), {}, ROUND | {"grow"}),
    "rules": (lambda X: tb.Rules(X, 3, 3), table(2), {}, ROUND | {"joint_histograms", "best_rules"}),
    "rules, 3 labels": (
        lambda X: tb.Rules(X, 2, 4),
        table(3),
        {},
        ROUND | {"joint_histograms", "best_rules"},
    ),
    "cached rules": (lambda X: tb.Rules(X, 2, 3), table(2, features=10), {}, ROUND | {"best_rules", "pick"}),
    "pool": (tb.Pool, random_pool(70, 60, 2, 0.1), {}, ROUND | {"pool_sums", "pick"}),
    "pool, 3 labels": (tb.Pool, random_pool(20, 60, 3, 0.1), {}, ROUND | {"cost_sums", "merge_top_k"}),
    "binary pool, 3 labels": (tb.Pool, (random_pool(20, 60)[0], torch.arange(60) % 3), {}, ROUND),
    "working set": (tb.Pool, random_pool(8200, 60, 2, 0.1), {}, ROUND | {"pick", "copy_bits"}),
}


@pytest.mark.parametrize("name", GAMES)
def test_a_game_gives_the_cpu_s_bits(name, device, short_periods):
    make, (data, y), settings, kernels = GAMES[name]
    costs = random_costs(int(y.max()) + 1, 2)

    def fit(where):
        return tb.boost(make(data.to(where)), y.to(where), costs, rounds=40, tol=0, **settings)

    found, expected = both(fit, device)
    assert paths_on_a_gpu() >= kernels | {"graphs"}
    assert found.upper.device == device
    same_result(found, expected)
    assert torch.equal(found.ensemble.votes(data.to(device)).cpu(), expected.ensemble.votes(data))


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("where", ["the device", "the host", "a file"])
def test_a_pool_of_many_segments_gives_the_cpu_s_bits_wherever_it_lies(
    where, classes, install, monkeypatch, tmp_path
):
    device = install(75)
    monkeypatch.setattr(segments, "SEGMENT_HYPOTHESES", 64)
    monkeypatch.setattr("torchboost.hypotheses.pool.search.MIN_CACHED", 64)
    predictions, y = random_pool(200, 40, classes, 0.1)
    tb.Pool.write(tmp_path / "pool", predictions.split(32))
    costs = random_costs(classes, 2)
    pools = {
        "the device": lambda: tb.Pool.from_chunks(predictions.to(device).split(32)),
        "the host": lambda: tb.Pool.from_chunks(predictions.split(32), device=device),
        "a file": lambda: tb.Pool.open(tmp_path / "pool", device=device),
    }
    expected = tb.boost(tb.Pool(predictions), y, costs, rounds=18, tol=0)
    same_result(tb.boost(pools[where](), y, costs, rounds=18, tol=0), expected)
    assert ("pool_sums", "triton") not in dispatch.calls  # which a T4 cannot compile


def test_problems_that_retire_between_graphs_give_the_cpu_s_bits(device):
    predictions, y = random_pool(70, 60, 2, 0.1)
    costs = tb.binary_costs(1, [1, 2, 8])
    found, expected = both(lambda where: tb.boost(tb.Pool(predictions.to(where)), y, costs, tol=0.06), device)
    assert len(set(expected.rounds.tolist())) > 1
    assert expected.rounds.min() >= 96
    same_result(found, expected)


def test_graphs_of_several_lengths_take_turns(device, monkeypatch):
    advance = HedgePlayer.advance
    lengths = itertools.cycle([3, 5])

    def advance_in_stretches(player, rounds):
        goal = player.round + rounds
        while player.round < goal:
            advance(player, min(next(lengths), goal - player.round))

    monkeypatch.setattr(HedgePlayer, "advance", advance_in_stretches)
    X, y = table(2)
    found, expected = both(
        lambda where: tb.boost(tb.Trees(X.to(where), depth=1), y, rounds=48, tol=0), device
    )
    assert dispatch.calls["graphs", "graphs"] >= 4
    same_result(found, expected)


@pytest.mark.parametrize(("depth", "classes"), [(2, 3), (3, 2)])
def test_exact_trees_give_the_cpu_s_bits(depth, classes, device):
    X, y = table(classes)
    costs = random_costs(classes, 2)

    def fit(where):
        return tb.boost(tb.Trees(X.to(where), depth, bins=4, exact=True), y, costs, rounds=5, tol=0)

    found, expected = both(fit, device)
    assert paths_on_a_gpu() >= {"joint_histograms", "least_stumps", "best_rules"}
    same_result(found, expected)


def test_many_problems_take_the_tensor_cores(device):
    predictions, y = random_pool(70, 60, 2, 0.1)
    costs = random_costs(2, 5)
    found, expected = both(lambda where: tb.boost(tb.Pool(predictions.to(where)), y, costs, rounds=8), device)
    assert dispatch.calls["pool_sums", "triton"] >= 8
    same_result(found, expected)


@pytest.mark.parametrize("classes", [2, 3])
def test_a_classifier_gives_the_cpu_s_bits(classes, device):
    X, y = map(torch.from_numpy, noisy_table(300, 10, classes))

    def fit(where):
        model = tb.BoostClassifier(max_iter=35, max_depth=2, device="cpu" if where.type == "cpu" else "auto")
        model.fit(X.to(where), y.to(where))
        return model.predict_proba(X.to(where)), model.score(
            X.to(where), y.to(where), torch.ones(300, device=where)
        )

    found, expected = both(fit, device)
    assert paths_on_a_gpu() >= {"bin_features", "gradients", "grow", "forest_sums", "log_losses", "graphs"}
    assert np.array_equal(found[0], expected[0])
    assert found[1] == expected[1]


def test_a_monotone_bag_gives_the_cpu_s_bits(device):
    X, y = table(2, 220)

    def fit(where):
        settings = {"max_iter": 21, "bags": 2, "monotonic_cst": [1, 0, -1], "bins": 8}
        model = tb.BoostClassifier(**settings, device="cpu" if where.type == "cpu" else "auto")
        return model.fit(X.to(where), y).decision_function(X.to(where))

    found, expected = both(fit, device)
    assert paths_on_a_gpu() >= {"gradients", "grow", "newton_steps", "graphs"}
    assert np.array_equal(found, expected)


@pytest.mark.parametrize("classes", [2, 3])
def test_a_scorecard_is_the_cpu_s(classes, device):
    X, y = table(classes)

    def fit(where):
        model = tb.RuleClassifier(
            max_rules=3, bins=4, penalty=0.02, device="cpu" if where.type == "cpu" else "auto"
        )
        return model.fit(X.to(where), y).describe(), model.predict(X.to(where)).tolist()

    found, expected = both(fit, device)
    assert paths_on_a_gpu() >= {"joint_histograms", "best_rules", "forest_sums"}
    assert found == expected


def test_a_pool_of_dice_runs_on_the_device(device):
    dice = torch.rand(20, 40, 3).softmax(2)
    dice[::2, ::3] = torch.nan
    y = torch.arange(40) % 3

    def figures(where):
        pool = tb.Pool.from_probabilities(dice.to(where))
        game = tb.boost(pool, y, rounds=5, tol=0)
        vote = tb.fit_vote(pool, y, penalty=0.005)
        return [
            game.ensemble.votes(dice.to(where)),
            tb.boost(pool, y, method="lp").upper,
            vote.predict_proba(pool),
        ]

    for found, expected in zip(*both(figures, device)):
        assert found.device == device
        close(found, expected, 1e-6)


def test_a_checkpoint_of_the_cpu_resumes_on_the_device(device, tmp_path):
    X, y = table(2)
    settings = {"tol": 0, "checkpoint": tmp_path / "log"}
    tb.boost(tb.Trees(X, depth=2), y, rounds=10, **settings)
    resumed = tb.boost(tb.Trees(X.to(device), depth=2), y, rounds=14, **settings)
    assert dispatch.calls["grow", "cuda"] == 4
    same_result(resumed, tb.boost(tb.Trees(X, depth=2), y, rounds=14, tol=0))


def test_the_other_solvers_run_on_the_device(device):
    X, y = table(2, 60)
    games = torch.rand(3, 4, 5)

    def figures(where):
        stumps = tb.Stumps(X.to(where), bins=6)
        limits = tb.meet_limits(stumps, y, tb.binary_costs([1, 0], [0, 1]), [0.3, 0.3], within_class=True)
        hedge = tb.Hedge(5, device=where)
        hedge.update(games[0, 0].to(where))
        return [
            tb.boost(stumps, y, method="lp", slack=0.2).upper,
            tb.fit_vote(stumps, y, penalty=0.1, tol=1e-7).objective,
            limits.achieved,
            tb.solve_game(games.to(where)).value,
            hedge.weights,
        ]

    for found, expected in zip(*both(figures, device)):
        assert found.device == device
        close(found, expected, 1e-6)


def test_mixing_devices_is_refused(device):
    with pytest.raises(RuntimeError, match="mixes devices"):
        torch.ones(3, device=device) + torch.ones(3)


@pytest.mark.parametrize(
    "wait",
    [
        lambda x: x.sum().item(),
        lambda x: x.cpu(),
        lambda x: x.tolist(),
        lambda x: x[x > 0],
        lambda x: x[[0, 1]],
        lambda x: x.nonzero(),
        lambda x: x.new_tensor([1.0]),
    ],
)
def test_each_kind_of_wait_is_counted(wait, device):
    values = torch.ones(3, device=device)
    with pretend.counting() as log:
        wait(values)
    assert log.waits.total() == 1


@pytest.mark.parametrize(
    ("backends", "travels_on"), [("pretend:nccl", "pretend"), ("cpu:gloo,pretend:nccl", "cpu")]
)
def test_a_tensor_of_the_cpu_goes_to_a_backend_that_takes_it(backends, travels_on, device, monkeypatch):
    def all_reduce(tensor, operation, group):
        assert tensor.device.type == travels_on
        tensor.mul_(2)

    answers = {"get_rank": 0, "get_world_size": 2, "get_backend": "undefined", "get_backend_config": backends}
    for name, answer in answers.items():
        monkeypatch.setattr(torch.distributed, name, lambda group, answer=answer: answer)
    monkeypatch.setattr(torch.distributed, "all_reduce", all_reduce)
    monkeypatch.setattr(torch.distributed, "ProcessGroup", str)
    assert torch.equal(Shards("a group").sum(torch.tensor([3])), torch.tensor([6]))

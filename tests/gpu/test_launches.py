"""How many launches and waits each piece of work takes. They are what bounds a GPU on all but the largest jobs."""

import pytest
import torch

import torchboost as tb
from tests.gpu import pretend
from tests.helpers import noisy_table, random_costs, random_pool
from torchboost.boosting.forest.player import ForestPlayer, Recipe
from torchboost.boosting.forest.rows import Rows
from torchboost.boosting.game.hedge_player import HedgePlayer
from torchboost.boosting.game.problems import Problems
from torchboost.hypotheses.pool import segments
from torchboost.runtime.memo import afresh
from torchboost.runtime.shards import ALONE
from torchboost_kernels import dispatch
from torchboost_kernels.gpu.graphs import Repeater


def player_at(round, source, y, problems, slack=0.0):
    task = source._task(y, random_costs(int(y.max()) + 1, problems))
    oracle = source._for_run(task)
    games = Problems.of(task.costs, task.costs.new_full((problems,), 1e-3), [slack] * problems)
    player = HedgePlayer(oracle, oracle._responder(task, afresh, True), task.labels, games, tol=0)
    while player.round < round:
        player.advance(player.next_review() - player.round)
        player.review()
    return player


def counted(work, *arguments):
    with pretend.counting() as log:
        work(*arguments)
    return log


def launches_of_a_round(player):
    """What a round adds to a call of `advance`, when it is not in a graph."""
    player._repeat = Repeater(pretend.DEVICE, repeatable=False)
    short = counted(player.advance, 2)
    longer = counted(player.advance, 3)
    assert not short.waits
    assert not longer.waits
    return longer.launches.total() - short.launches.total()


@pytest.mark.parametrize(
    ("hypotheses", "classes", "problems"),
    [(100, 2, 1), (100, 2, 8), (8200, 2, 1), (8200, 2, 3), (8200, 3, 2)],
)
def test_a_pool_round_takes_6_launches(hypotheses, classes, problems, device):
    predictions, y = random_pool(hypotheses, 40, classes, 0.05)
    assert launches_of_a_round(player_at(4, tb.Pool(predictions.to(device)), y, problems)) <= 6


@pytest.mark.parametrize(
    ("classes", "problems", "slack", "most"), [(2, 1, 0, 8), (2, 64, 0, 8), (3, 5, 0, 8), (2, 5, 0.2, 13)]
)
def test_a_stump_round_takes_8_launches_and_a_few_more_with_slack(classes, problems, slack, most, device):
    X, y = noisy_table(600, 3, classes)
    stumps = tb.Stumps(torch.from_numpy(X).to(device), bins=8)
    assert launches_of_a_round(player_at(4, stumps, y, problems, slack)) <= most


@pytest.mark.parametrize("problems", [1, 3])
def test_a_round_of_trees_of_depth_6_takes_40_launches(problems, device):
    X, y = noisy_table(300, 3)
    trees = tb.Trees(torch.from_numpy(X).to(device), depth=6, bins=4)
    assert launches_of_a_round(player_at(4, trees, y, problems)) <= 40


def forest_player(device, depth):
    bins = torch.randint(9, (4, 50), dtype=torch.uint8).to(device)
    rows = Rows(bins, (torch.arange(50).byte() % 2).to(device), torch.ones(50, device=device))
    recipe = Recipe(depth=depth, step=0.1, penalty=1, least_leaf=1, features=3, seed=0)
    start = torch.zeros(1, dtype=torch.float64, device=device)
    train = Rows(bins, rows.labels, rows.weights[None])
    return ForestPlayer(train, [rows], width=9, start=start, recipe=recipe, shards=ALONE, memo=afresh)


def test_a_classifier_s_tree_of_depth_6_takes_40_launches(device):
    assert launches_of_a_round(forest_player(device, depth=6)) <= 40


def test_the_trees_between_two_reviews_are_one_graph(device):
    player = forest_player(device, depth=2)
    player.advance(10)
    assert counted(player.review).waits.total() == 2
    player.advance(10)
    player.review()
    log = counted(player.advance, 10)
    assert log.launches == {"a graph": 1, "copy_": 1, "clone": 3}
    assert not log.waits


def test_the_rounds_between_two_reviews_are_one_graph(device):
    X, y = noisy_table(100, 3)
    player = player_at(96, tb.Stumps(torch.from_numpy(X).to(device), bins=8), y, 2)
    log = counted(player.advance, 32)
    assert log.launches == {"a graph": 1, "clone": 4}
    assert not log.waits


def test_a_review_of_64_problems_on_128_segments(install, monkeypatch):
    # The rows that are copied do not change the count, and the host would take minutes over them.
    device = install(75, lambda launch: launch._replace(blocks=1) if launch.name == "copy_bits" else None)
    monkeypatch.setattr(segments, "SEGMENT_HYPOTHESES", 64)
    predictions, y = random_pool(8192, 32, 2, 0.05)
    pool = tb.Pool.from_chunks(predictions.to(device).split(64))
    assert len(pool._segments) == 128
    player = player_at(1, pool, y, 64)
    player.advance(2)
    for scan in (
        counted(player.advance, 1),
        counted(player.review),
    ):  # of the round's weights, and of the average
        assert scan.launches["merge_leaders"] == 128
        assert scan.launches.total() <= 4 * 128 + 60
        assert scan.waits.total() <= 2


def test_a_planted_wait_is_found(device, monkeypatch):
    X, y = noisy_table(100, 3)
    player = player_at(4, tb.Stumps(torch.from_numpy(X).to(device)), y, 2)
    labels = tb.Stumps._own_labels
    monkeypatch.setattr(
        tb.Stumps, "_own_labels", lambda self, ids, k: labels(self, ids.clamp(max=int(ids.max())), k)
    )
    with pytest.raises(AssertionError):
        launches_of_a_round(player)


@pytest.mark.parametrize("classes", [2, 3])
def test_a_pass_of_a_vote_takes_8_launches_and_no_wait_and_is_replayed_as_a_graph(
    classes, device, monkeypatch
):
    X, y = noisy_table(200, 3, classes)
    stumps = tb.Stumps(torch.from_numpy(X).to(device), bins=6)
    tb.fit_vote(stumps, y, penalty=0.1)  # the kernels' first use is checked against their references
    passes = []

    def counting_repeater(*arguments, **options):
        repeat = Repeater(*arguments, **options)
        return lambda key, work: passes.append(counted(repeat, key, work))

    monkeypatch.setattr("torchboost.boosting.vote.solver.Repeater", counting_repeater)
    dispatch.calls.clear()
    tb.fit_vote(stumps, y, penalty=0.1)
    assert len(passes) % 16 == 0
    assert 0 < passes[0].launches.total() <= 8
    assert not any(log.waits for log in passes)
    assert dispatch.calls["graphs", "graphs"] >= len(passes) * 15 // 16

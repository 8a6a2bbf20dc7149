import numpy as np
import pytest
import torch
from matplotlib.figure import Figure

import torchboost as tb
from tests.helpers import close, noisy_table


@pytest.fixture
def ax():
    return Figure().subplots()


def line(ax, label):
    return next(each for each in ax.lines if each.get_label().startswith(label)).get_xydata()


def test_the_coin_region_shows_the_guarantee_and_its_tangent(ax):
    assert tb.plots.coin_region([0.6, 0.01], ax=ax) is ax
    close(line(ax, "guarantee"), [[0.6, 0.01]])
    close(line(ax, "best costs"), [[0, 0.205], [0.795, 0]])


def test_the_ladder_shows_the_level_reached(ax):
    close(line(tb.plots.ladder(1 - torch.eye(3), 0.6, ax=ax), "a learner"), [[0.6, 0.5]])


def test_the_trade_off_follows_the_positive_class(ax):
    confusion = [[[9, 1], [4, 6]], [[8, 2], [3, 7]]]
    tb.plots.trade_off(tb.binary_costs(1, [2, 4]), confusion, positive=0, ax=ax)
    close(line(ax, "false positives"), [[2, 1], [4, 2]])


def test_the_bounds_are_the_history(ax):
    X, y = noisy_table(100)
    result = tb.boost(tb.Stumps(X), y, tb.binary_costs(1, [1, 2]), rounds=40)
    close(line(tb.plots.bounds(result, 1, ax=ax), "upper")[:, 1], result.history.upper[1])
    close(line(tb.plots.bounds(result), "lower")[:, 1], result.history.lower[0] / 0.5)


def test_the_classifier_s_plots_show_its_costs_and_its_chosen_point(ax):
    X, y = noisy_table(1000)
    model = tb.BoostClassifier(max_fpr=0.1, max_iter=30).fit(X, y)
    close(line(tb.plots.frontier(model, X, y, ax=ax), "chosen")[0], model.sweep(X, y).error)
    sweep = model.sweep(X, y, tb.binary_costs([2, 1], 1))
    close(
        line(tb.plots.cost_curve(sweep), "model"),
        np.column_stack([[2, 1], sweep.cost / sweep.constant_cost])[::-1],
    )


def test_a_sweep_with_another_action_is_drawn_as_bars_and_as_a_confusion_matrix(ax):
    X, y = noisy_table(300)
    costs = {0: {0: 0, 1: 1}, 1: {0: 1, 1: 0}, "review": {0: 0.4, 1: 0.4}}
    sweep = tb.BoostClassifier(algorithm="vote").fit(X, y).sweep(X, y, costs)
    heights = [bar.get_height() for bar in tb.plots.cost_curve(sweep, ax=ax).patches]
    close(np.array(heights), np.array([sweep.cost, sweep.constant_cost]))
    counts = [int(text.get_text()) for text in tb.plots.confusion(sweep, ax=ax).texts]
    assert counts == sweep.confusion.ravel().tolist()

"""The algorithms of the manual's page give the answers that the theory and other libraries give."""

import re

import torch
from sklearn.ensemble import AdaBoostClassifier

import torchboost as tb
from tests.helpers import ROOT, close, lp_value, random_pool


def program(page):
    return re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def run(*blocks):
    """Return the names that the page's first block and some others define."""
    code, names = program("docs/algorithms.md"), {}
    exec("\n".join(code[index] for index in (0, *blocks)), names)
    return names


def test_adaboost_reaches_no_training_error_no_later_than_scikit_learn_s():
    page = run(1)
    X, y = page["X"], page["y"]
    errors = [(each != y.numpy()).sum() for each in AdaBoostClassifier().fit(X, y).staged_predict(X)]
    assert torch.equal(page["adaboost"](page["stumps"], y, errors.index(0)).predict(X), y)


def test_the_readme_shows_the_page_s_adaboost():
    function = program("docs/algorithms.md")[1].split("\n\n\n")[0]
    assert function in "".join(program("README.md"))


def test_hedge_s_bounds_hold_the_value_and_prove_its_votes():
    page = run(2)
    value = tb.solve_game(page["stumps"].mistakes(page["y"], page["costs"][::31])).value
    assert (page["lower"][::31] <= value).all()
    assert (value <= page["upper"][::31]).all()
    assert page["proved"].sum() >= 32
    assert (page["votes"].predict(page["X"]) == page["y"])[page["proved"]].all()


def test_lpboost_finds_the_value_that_highs_finds():
    page = run(3)
    predictions, y = map(torch.as_tensor, random_pool(120, 40, 2))
    vote, value = page["lpboost"](tb.Pool(predictions), y)
    close(value, lp_value((predictions != y).double()), 1e-6)
    close(1 - vote.votes(predictions).gather(1, y[:, None]).min(), value, 1e-6)


def test_the_online_regret_is_within_its_bound():
    page = run(4)
    assert 0 < page["regrets"][-1] <= page["bound"]


def test_the_value_s_gradient_in_the_user_s_losses_is_a_distribution():
    close(run(5)["losses"].grad.sum(), 1.0, 1e-9)

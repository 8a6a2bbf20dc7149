"""Pools as people have them: of probabilities, with abstentions, sparse, and with names."""

import pickle
import tracemalloc

import cvxpy
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

import torchboost as tb
from tests.helpers import close, lp_value, random_costs, random_pool, same_result


def random_dice(hypotheses, points, classes, seed=0, abstaining=0.2):
    """Probabilities that lean to the truth, the same with a fair die for each abstention, and the labels."""
    generator = np.random.default_rng(seed)
    y = np.arange(points) % classes
    dice = generator.dirichlet(np.full(classes, 0.5), (hypotheses, points)) + 0.3 * np.eye(classes)[y]
    dice /= dice.sum(2, keepdims=True)
    abstains = generator.random((hypotheses, points, 1)) < abstaining
    return np.where(abstains, np.nan, dice), np.where(abstains, 1 / classes, dice), y


def expected_costs(dice, y, costs):
    return np.einsum("hxl,lx->hx", dice, np.asarray(costs)[:, y])


@settings(max_examples=20)
@given(st.integers(1, 600), st.sampled_from([5, 1100]), st.integers(2, 4), st.integers(0, 99))
def test_a_die_costs_what_it_is_expected_to(hypotheses, points, classes, seed):
    given_dice, dice, y = random_dice(hypotheses, points, classes, seed)
    costs = random_costs(classes)
    q = np.random.default_rng(seed).random((2, points)) / points
    matrix = tb.Pool.from_probabilities(given_dice).mistakes(y, costs)
    expected = expected_costs(dice, y, costs)
    close(matrix.dense(), expected, 2e-7)
    close(matrix.losses(q), q @ matrix.dense().numpy().T, 1e-14)
    loss, best = matrix.argmin(q)
    assert best.tolist() == (q @ expected.T).argmin(1).tolist()
    close(loss, (q @ expected.T).min(1), 2e-7)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("slack", [0, 0.2])
def test_the_game_on_dice_has_the_value_of_the_whole_program(classes, slack):
    given_dice, dice, y = random_dice(300, 60, classes)
    costs = random_costs(classes)
    pool = tb.Pool.from_probabilities(given_dice)
    value = lp_value(expected_costs(dice, y, costs), slack)
    exact = tb.boost(pool, y, costs, method="lp", slack=slack)
    close(exact.lower, value, 1e-6)
    close(exact.upper, value, 1e-6)
    played = tb.boost(pool, y, costs, slack=slack, rounds=200)
    assert value - 0.05 < played.lower <= value + 1e-6 <= played.upper + 2e-6 < value + 0.05
    if classes == 2 and not slack:
        assert played.boostable
        assert played.ensemble.predict(given_dice).tolist() == y.tolist()


@pytest.mark.parametrize("classes", [2, 3])
def test_a_vote_of_dice_reaches_the_optimum(classes):
    given_dice, dice, y = random_dice(12, 150, classes)
    vote = tb.fit_vote(tb.Pool.from_probabilities(given_dice), y, penalty=0.03, tol=1e-6)
    weights = cvxpy.Variable(12, nonneg=True)
    start = cvxpy.Variable(classes)
    scores = cvxpy.vstack([weights @ dice[..., label] + start[label] for label in range(classes)])
    loss = cvxpy.sum(cvxpy.log_sum_exp(scores, axis=0)) - cvxpy.sum(
        cvxpy.multiply(scores, np.eye(classes)[y].T)
    )
    optimum = cvxpy.Problem(cvxpy.Minimize(loss / len(y) + 0.03 * cvxpy.sum(weights))).solve("CLARABEL")
    close(vote.objective, optimum, 2e-6)
    assert vote.gap < 1e-6
    chances = vote.predict_proba(given_dice).numpy()
    close(-np.log(chances[np.arange(len(y)), y]).mean() + 0.03 * vote.weights.sum(), vote.objective, 1e-9)


def test_certain_dice_vote_as_their_labels_do():
    predictions, y = random_pool(40, 300)
    of_labels = tb.fit_vote(tb.Pool(predictions), y, max_voters=5)
    of_dice = tb.fit_vote(tb.Pool.from_probabilities(predictions.float()), y, max_voters=5)
    assert torch.equal(of_dice.hypotheses, of_labels.hypotheses)
    close(of_dice.weights, of_labels.weights, 1e-6)


def test_limits_are_met_by_a_mixture_of_dice():
    given_dice, dice, y = random_dice(30, 80, 2)
    pool = tb.Pool.from_probabilities(given_dice[..., 1])
    errors = tb.binary_costs([1, 0], [0, 1])
    result = tb.meet_limits(pool, y, errors, [0.21, 0.21])
    mixed = np.einsum("h,hxl->xl", result.ensemble.weights, dice[result.ensemble.hypotheses.numpy()])
    assert result.met
    close(result.achieved, [(mixed[:, 1] * (y == 0)).mean(), (mixed[:, 0] * y).mean()], 1e-6)
    assert tb.meet_limits(pool, y, errors, [0.05, 0.05]).infeasible


@pytest.mark.parametrize("stored_labels", [2, 3])
def test_an_abstention_owes_nothing_to_a_label_that_never_occurs(stored_labels, tmp_path):
    given_dice, _, y = random_dice(20, 40, 2, abstaining=0.5)
    if stored_labels == 3:
        given_dice = np.concatenate([given_dice, 0 * given_dice[..., :1]], 2)
    pool = tb.Pool.from_probabilities(given_dice)
    results = []
    for price in 1, 50:
        costs = [[0, 1, 1], [1, 0, 1], [price, price, 0]]
        close(pool.mistakes(y, costs).dense()[np.isnan(given_dice[..., 0])], 0.5)
        results.append(tb.boost(pool, y, costs, method="lp"))
    close(results[0].upper, results[1].upper, 1e-7)
    results[1].ensemble.save(tmp_path / "vote")
    close(tb.load(tmp_path / "vote").votes(np.full((20, 1, stored_labels), np.nan)), [[0.5, 0.5, 0]])


def test_dice_give_the_same_bits_alone_in_a_batch_and_resumed(tmp_path):
    given_dice, _, y = random_dice(50, 1500, 2)
    pool = tb.Pool.from_probabilities(given_dice)
    costs = tb.binary_costs(1, [1, 3])
    batch = tb.boost(pool, y, costs, rounds=40, tol=0)
    tb.boost(pool, y, costs[1], rounds=20, tol=0, checkpoint=tmp_path / "work")
    alone = tb.boost(pool, y, costs[1], rounds=40, tol=0, checkpoint=tmp_path / "work")
    assert (batch.upper[1], batch.lower[1]) == (alone.upper, alone.lower)
    assert isinstance(pool, tb.Pool)


@pytest.mark.parametrize(
    ("probabilities", "message"),
    [
        ([[0.5, 1.5]], r"probabilities\[0, 1\] is 1.5; a probability lies from 0 to 1"),
        ([[0.5, -1]], "lies from 0 to 1"),
        ([[[0.5, 0.2]]], r"\[0, 0\] adds up to 0.7, not 1"),
        ([[[0.5, np.nan]]], "NaN for only some labels"),
        ([0.5, 0.5], r"has shape \[2\]"),
        (np.zeros((0, 3)), "it is empty"),
    ],
)
def test_bad_probabilities_are_refused(probabilities, message):
    with pytest.raises(ValueError, match=message):
        tb.Pool.from_probabilities(probabilities)


@pytest.mark.parametrize("predictions", [[[0.5, 1]], [[np.nan, 1]], [[-1, 0, 1]]])
def test_a_pool_of_labels_points_to_the_pool_of_probabilities(predictions):
    with pytest.raises(ValueError, match=r"use Pool\.from_probabilities"):
        tb.Pool(predictions)


@pytest.mark.filterwarnings("ignore:Sparse .* support is in beta")
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    "form",
    [
        sparse.csr_array,
        sparse.csc_matrix,
        sparse.coo_array,
        sparse.dok_matrix,
        torch.Tensor.to_sparse,
        torch.Tensor.to_sparse_csr,
    ],
)
def test_a_sparse_pool_is_the_dense_one(form, classes):
    predictions, y = random_pool(70, 50, classes)
    matrix = form(predictions if form.__name__.startswith("to_") else predictions.numpy())
    result = tb.boost(tb.Pool(matrix), y, rounds=30)
    same_result(result, tb.boost(tb.Pool(predictions), y, rounds=30))
    assert torch.equal(result.ensemble.votes(matrix), result.ensemble.votes(predictions))


def test_a_sparse_pool_is_packed_without_a_dense_copy():
    matrix = sparse.eye_array(12_000, format="csr")  # 1,152 MB if it were dense, or 144 MB as bytes
    tb.Pool(matrix[:200])
    tracemalloc.start()
    pool = tb.Pool(matrix)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 60e6
    assert pool.predict([11_999])[0].nonzero().tolist() == [[11_999]]


@pytest.mark.parametrize("make", [tb.Pool, tb.Pool.from_probabilities])
def test_a_vote_predicts_from_its_voters_columns_alone(make, tmp_path):
    predictions, y = random_pool(30, 200)
    names = [f"rule {number}" for number in range(30)]
    pool = make(predictions, names=names)
    tb.fit_vote(pool, y, max_voters=3).save(tmp_path / "vote")
    vote = pickle.loads(pickle.dumps(tb.load(tmp_path / "vote")))
    voters = vote.hypotheses.tolist()
    assert pool.describe(voters[0]) == names[voters[0]]
    assert vote.describe().splitlines()[0].endswith(f"  {names[voters[0]]}")

    columns = {names[voter]: predictions[voter].numpy() for voter in reversed(voters)}
    nonsense_elsewhere = torch.full(predictions.shape, 7.5).index_copy(
        0, vote.hypotheses, predictions[voters].float()
    )
    forms = [
        columns,
        pd.DataFrame(columns | {"note": "text"}),
        pl.DataFrame(columns),
        pa.table(columns),
        tb.Pool(np.array(list(columns.values())), names=list(columns)),
        nonsense_elsewhere,
    ]
    for X in forms:
        assert torch.equal(vote.predict_proba(X), vote.predict_proba(predictions))
    del columns[names[voters[1]]]
    with pytest.raises(ValueError, match=rf"lacks the predictions of the voters \['{names[voters[1]]}'\]"):
        vote.predict(columns)
    with pytest.raises(ValueError, match="a mapping from each voter's name"):
        vote.predict(predictions[voters])


def test_without_names_a_mapping_is_keyed_by_id():
    predictions, y = random_pool(30, 200)
    vote = tb.fit_vote(tb.Pool(predictions), y, max_voters=3)
    columns = {voter: predictions[voter] for voter in vote.hypotheses.tolist()}
    assert torch.equal(vote.predict(columns), vote.predict(predictions))


@pytest.mark.parametrize(("names", "message"), [("ab", "transpose"), (["a", "a"], "'a' 2 times")])
def test_each_hypothesis_needs_a_name_of_its_own(names, message):
    with pytest.raises(ValueError, match=message):
        tb.Pool([[0, 1, 1], [1, 0, 1]], names=names)

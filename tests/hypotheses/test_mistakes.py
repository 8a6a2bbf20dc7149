"""One suite holds every numbered class to its own dense matrix."""

import itertools

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import torchboost as tb
from tests.helpers import close, random_costs
from torchboost_kernels import dispatch


def build(kind, classes, points, folder):
    if kind == "stumps":
        X = torch.randint(6, (points, 3)).double()
        X[::3, 1] = torch.nan
        return tb.Stumps(X)
    predictions = torch.randint(classes, (70, points)).repeat(2, 1)  # every minimum is tied
    predictions[:40] %= 2
    chunks = predictions.split([40, 0, 1, 99])
    if kind == "file":
        tb.Pool.write(folder / "pool", chunks)
        return tb.Pool.open(folder / "pool", memory=1024 + 8 * 32 * -(-points // 8))
    return tb.Pool(predictions) if kind == "pool" else tb.Pool.from_chunks(iter(chunks))


@pytest.mark.parametrize("path", ["numba", "reference"])
@pytest.mark.parametrize("kind", ["pool", "chunks", "file", "stumps"])
@given(
    classes=st.integers(2, 4),
    points=st.sampled_from([1, 7, 33, 130]),
    power=st.sampled_from([0, 1, 30]),
    scale=st.sampled_from([1e-9, 1, 1e9]),
)
def test_losses_and_argmin_are_the_dense_matrix_s(
    kind, path, tmp_path_factory, classes, points, power, scale
):
    with dispatch.forced(path):
        dispatch.calls.clear()
        costs = scale * (
            random_costs(classes, 2, 3) if power else (1 - torch.eye(classes).double()).expand(2, 3, -1, -1)
        )
        mistakes = build(kind, classes, points, tmp_path_factory.mktemp("pool")).mistakes(
            torch.randint(classes, (points,)), costs
        )
        q = torch.rand(3, points, dtype=torch.float64) ** power
        dense = mistakes.dense()
        loss, index = mistakes.argmin(q)
        expected = (dense * q[:, None]).sum(-1)
        assert dense.shape == mistakes.shape
        close(mistakes.losses(q), expected, 1e-13 * float(expected.max()))
        close(loss, expected.amin(-1), 1e-13 * float(expected.max()))
        if power < 30:
            assert torch.equal(
                index, (expected <= expected.amin(-1, keepdim=True) * (1 + 1e-14)).byte().argmax(-1)
            )
        assert {taken for _, taken in dispatch.calls} == {path}


@pytest.mark.parametrize("classes", [2, 3])
def test_a_pool_s_matrix_is_the_cost_of_each_prediction(classes):
    predictions = torch.randint(classes, (50, 45))
    y = torch.randint(classes, (45,))
    costs = torch.rand(2, classes, classes).double()
    assert torch.equal(tb.Pool(predictions).mistakes(y, costs).dense(), costs[:, predictions, y])


@pytest.mark.parametrize("classes", [2, 3])
def test_stumps_are_every_threshold_sign_missing_side_and_constant(classes):
    X = np.array([[0, 5], [1, np.nan], [1, -np.inf], [3, 5], [np.inf, np.nan], [-2, 7]])
    y = torch.arange(6) % classes
    costs = random_costs(classes)
    expected = {
        tuple(costs[np.where(np.where(np.isnan(column), missing, column > cut), right, left), y].tolist())
        for column in X.T
        for cut in column[~np.isnan(column)]
        for missing, left, right in itertools.product((0, 1), range(classes), range(classes))
    }
    assert set(map(tuple, tb.Stumps(X).mistakes(y, costs).dense().tolist())) == expected


def test_argmin_resolves_differences_far_below_the_kernels_precision():
    q = torch.ones(4000, dtype=torch.float64)
    q[1] -= 1e-11
    for copies in (1, 100):  # a few near-ties, and too many to look at one by one
        predictions = torch.eye(4000, dtype=torch.bool)[[0] * copies + [1] * copies]
        assert tb.Pool(predictions).mistakes(torch.zeros(4000)).argmin(q)[1] == copies


def test_more_than_2_to_the_24_hypotheses_and_2_to_the_31_entries():
    wrong = torch.ones(2**20, 136, dtype=torch.bool)
    last = wrong[:5].clone()
    last[3, 1:] = False
    pool = tb.Pool.from_chunks([wrong] * 16 + [last])
    assert pool.shape.numel() > 2**31
    assert [part.item() for part in pool.mistakes(torch.zeros(136)).argmin(torch.ones(136))] == [1, 2**24 + 3]


def test_a_pool_takes_a_bit_or_a_byte_an_entry():
    assert tb.Pool(torch.randint(2, (640, 3200))).nbytes == 640 * 3200 // 8
    assert tb.Pool(torch.randint(10, (641, 333))).nbytes == 641 * 333


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: tb.Pool([0, 1]), "expected .hypotheses"),
        (lambda: tb.Pool([[0, 0.5]]), r"predictions\[0, 1\] is 0.5"),
        (lambda: tb.Pool([[0, -1]]), "beside -1"),
        (lambda: tb.Pool([[0, 1], [1]]), "rectangular"),
        (lambda: tb.Pool.from_chunks([]), "no hypothesis"),
        (lambda: tb.Pool.from_chunks([[[0, 1]], [[0, 1, 1]]]), "after 1 hypotheses"),
        (lambda: tb.Pool([[0, 2]]).mistakes([0, 1], tb.binary_costs()), "the hypotheses predict 3 classes"),
        (lambda: tb.Pool([[0, 1]]).mistakes([0, 1]).argmin([1, -1]), r"q\[1\] is -1"),
        (lambda: tb.Stumps(np.zeros((0, 3))), "no rows"),
        (lambda: tb.Stumps([["a"]]), "numbers"),
        (lambda: tb.Stumps([[1]], bins=256), "from 2 to 255"),
    ],
)
def test_bad_input_is_named(make, message):
    with pytest.raises(ValueError, match=message):
        make()


@pytest.mark.parametrize("classes", [2, 3])
def test_a_class_counts_the_rows_of_its_matrix_and_trees_count_a_cut_at_each_node(classes):
    X = [[0, 0], [1, 0], [2, 1]]  # three cuts
    y = [0, 1, classes - 1]
    for hypotheses in tb.Stumps(X), tb.Rules(X):
        assert hypotheses.count(classes) == hypotheses.mistakes(y).shape[0]
    assert tb.Trees(X, depth=2, exact=True).count(classes) == 3**3 * classes**4

"""One suite that every class of hypotheses passes, a user's own among them."""

import numpy as np
import pytest
import torch
from sklearn.tree import DecisionTreeClassifier

import torchboost as tb
from tests.helpers import close, lp_value, noisy_table, random_costs, random_pool
from torchboost.games.costs import class_errors

POINTS = 40


class Listed(tb.Oracle):
    exact = True

    def __init__(self, predictions):
        self.predictions = predictions
        self.points = predictions.shape[1]

    def argmin(self, losses):
        return losses[:, range(self.points), self.predictions].sum(2).argmin(1)

    def predict(self, ids, X=None):
        return (self.predictions if X is None else X)[ids]


class Careless(Listed):
    exact = False


@pytest.fixture(params=[2, 3])
def classes(request):
    return request.param


def on_file(predictions, folder):
    tb.Pool.write(folder / "pool", predictions.split(9))
    return tb.Pool.open(folder / "pool", memory=6000)


def predictions(classes):
    return random_pool(70, POINTS, classes)


def features(classes):
    X, y = map(torch.from_numpy, noisy_table(POINTS, 3, classes))
    X[::6, 1] = torch.nan
    return X, y


# name: the data, the class on that data, and for an exact class the ids of all its hypotheses
KINDS = {
    "pool": (predictions, lambda X, folder: tb.Pool(X), lambda *_: range(70)),
    "pool on file": (predictions, on_file, lambda *_: range(70)),
    "own": (predictions, lambda X, folder: Listed(X), lambda *_: range(70)),
    "own, not exact": (predictions, lambda X, folder: Careless(X), None),
    "stumps": (
        features,
        lambda X, folder: tb.Stumps(X, bins=12),
        lambda stumps, y: range(stumps.mistakes(y).shape[0]),
    ),
    "rules": (
        features,
        lambda X, folder: tb.Rules(X, bins=4),
        lambda rules, y: range(rules.mistakes(y).shape[0]),
    ),
    "trees": (features, lambda X, folder: tb.Trees(X, depth=3), None),
    "learner": (features, lambda X, folder: tb.WeakLearner(DecisionTreeClassifier(max_depth=3), X), None),
}


@pytest.fixture(params=KINDS)
def case(request, classes, tmp_path):
    """A class, labels, the input that gives its training points, and all its hypotheses if it is exact."""
    data, make, every_id = KINDS[request.param]
    X, y = data(classes)
    oracle = make(X, tmp_path)
    return oracle, y, X, every_id and oracle.predict(torch.tensor(every_id(oracle, y)))


def test_argmin_finds_a_good_hypothesis_that_predicts_and_describes_itself(case, classes):
    oracle, _, X, everything = case
    losses = torch.randn(4, POINTS, classes, dtype=torch.float64)
    ids = oracle.argmin(losses)
    labels = oracle.predict(ids)
    totals = losses.gather(2, labels[..., None]).sum((1, 2))
    assert isinstance(oracle, tb.Oracle)
    assert torch.equal(labels, oracle.predict(ids, X))
    assert (totals < losses.mean(2).sum(1)).all()
    assert oracle.describe(int(ids[0]))
    if oracle.exact:
        close(totals, losses[:, range(POINTS), everything].sum(2).amin(1))


@pytest.mark.parametrize("slack", [0, 0.2])
def test_the_game_s_bounds_hold(case, classes, slack):
    oracle, y, X, everything = case
    costs = random_costs(classes)
    result = tb.boost(oracle, y, costs, rounds=20, slack=slack)
    scores = (result.ensemble.votes(X) @ costs)[range(POINTS), y]
    close(result.upper, scores.topk(max(1, int(slack * POINTS))).values.mean(), 1e-9)
    if not oracle.exact:
        assert result.lower == 0
        return
    value = lp_value(costs[everything, y], slack)
    assert 0 < result.lower <= value + 1e-9 <= result.upper + 2e-9
    close(tb.boost(oracle, y, costs, method="lp", slack=slack).upper, value, 1e-7)


def test_the_vote_has_its_objective_and_claims_a_gap_only_if_exact(case):
    oracle, y, X, everything = case
    vote = tb.fit_vote(oracle, y, penalty=0.1)
    close(-vote.predict_proba(X)[range(POINTS), y].log().mean() + 0.1 * vote.weights.sum(), vote.objective)
    assert len(vote.describe().splitlines()) >= len(vote.weights) > 0
    assert vote.gap.isfinite() == oracle.exact
    if oracle.exact:
        close(vote.objective, tb.fit_vote(tb.Pool(everything), y, penalty=0.1).objective, rtol=1e-3)


def test_a_mixture_achieves_what_it_says(case, classes):
    oracle, y, X, _ = case
    found = tb.meet_limits(oracle, y, class_errors(classes), [0.3] * classes, within_class=True)
    right = found.ensemble.votes(X)[range(POINTS), y]
    close(found.achieved, [1 - right[y == label].mean() for label in range(classes)], 1e-9)


def test_a_class_of_your_own_plays_as_the_pool_does_and_resumes(classes, tmp_path):
    predictions, y = random_pool(70, POINTS, classes)
    expected = tb.boost(tb.Pool(predictions), y, rounds=30, tol=0)
    for _ in range(2):
        found = tb.boost(Listed(predictions), y, rounds=30, tol=0, checkpoint=tmp_path / "run")
        close([found.lower, found.upper], [expected.lower, expected.upper])
    with pytest.raises(ValueError, match="belong to Listed, so it cannot be saved"):
        found.ensemble.save(tmp_path / "model")


def test_the_ids_of_stumps_are_never_read_with_the_wrong_number_of_labels():
    stumps = tb.Stumps([[0], [1], [2]])
    assert stumps.predict(stumps.argmin(-torch.eye(3)[None, [2, 0, 0]])).tolist() == [[2, 0, 0]]
    tb.boost(stumps, [0, 1, 1])
    with pytest.raises(ValueError, match="pass classes="):
        stumps.predict([3])
    with pytest.raises(ValueError, match=r"ids\[0\] is 6; the class has 6"):
        stumps.predict([6], classes=2)


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"argmin": lambda self, losses: [0.5]}, r"Mine.argmin is torch.float64 of shape \[1\]"),
        (
            {"predict": lambda self, ids, X=None: np.zeros(4)},
            r"Mine.predict has shape \[4\]; expected \[1, 4\]",
        ),
        ({"predict": lambda self, ids, X=None: [[0, 1, 2, 0]]}, "holds the label 2, but there are 2 classes"),
        ({"__init__": lambda self, predictions: None}, "Mine.points is None"),
    ],
)
def test_a_mistake_in_a_class_of_your_own_is_named(members, message):
    with pytest.raises(ValueError, match=message):
        tb.boost(type("Mine", (Listed,), members)(torch.eye(4).long()), [0, 1, 0, 1])


def test_a_tensor_with_the_negative_bit_is_read_as_its_values():
    X = torch.randn(30, 2, dtype=torch.complex128).conj().imag
    ids = range(10)
    assert X.is_neg()
    assert torch.equal(tb.Stumps(X).predict(ids, X), tb.Stumps(X.clone()).predict(ids))

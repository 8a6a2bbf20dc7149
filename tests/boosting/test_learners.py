import numpy as np
import pytest
import torch
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeClassifier

import torchboost as tb
from tests.helpers import cancer, close, lp_value, noisy_table, random_costs, random_pool
from torchboost.games.costs import class_errors


@pytest.mark.parametrize("learner", [DecisionTreeClassifier(max_depth=2), KNeighborsClassifier(3)])
def test_classifiers_are_boosted_by_weights_or_by_resampling(learner):
    X, y = (part[:200] for part in cancer())
    first, second = (tb.boost(tb.WeakLearner(learner, X), 2 * y - 1, tb.binary_costs(1, 2)) for _ in range(2))
    assert first.boostable
    assert torch.equal(first.ensemble.predict(X), 2 * y - 1)
    assert torch.equal(first.ensemble.votes(X), second.ensemble.votes(X))
    assert not hasattr(learner, "classes_")


def test_a_classifier_is_boosted_under_a_batch_of_full_cost_matrices():
    X, y = noisy_table(120, classes=3)
    result = tb.boost(tb.WeakLearner(DecisionTreeClassifier(max_depth=4), X), y, random_costs(3, 2))
    assert (result.ensemble.predict(X).numpy() == y).all()


def raises(X):
    raise OSError("disk full")


@pytest.mark.parametrize(
    ("fifth", "cause"),
    [
        (raises, "OSError: disk full"),
        (None, "returned a NoneType"),
        (lambda X: np.full(len(X), 7), "label 7"),
        (lambda X: np.full(len(X), np.nan), "missing"),
        (lambda X: np.zeros(3), "shape"),
        (lambda X: np.ones((len(X), 2)), "not distributions"),
        (lambda X: 1 - X[:, 0] % 2, "broke its guarantee: it promised a cost of 0.5 and had 1"),
    ],
)
def test_a_failure_names_the_round_and_keeps_the_ensemble(fifth, cause):
    X, answers = np.arange(10)[:, None], iter([lambda X: np.full((len(X), 2), 0.5)] * 4 + [fifth])
    with pytest.raises(tb.WeakLearnerError, match=f"round 5 .*{cause}") as caught:
        tb.boost(tb.WeakLearner(lambda *_: next(answers), X, guarantee=0.5), X[:, 0] % 2)
    assert (caught.value.round, caught.value.result.rounds) == (5, 4)
    close(caught.value.ensemble.votes(X), 0.5)


def test_a_broken_pair_of_limits_is_reported_in_the_first_round():
    with pytest.raises(
        tb.WeakLearnerError, match=r"round 1 .*promised \[0.6, 0.01\] and had \[0, 0.5\]"
    ) as caught:
        tb.boost_guarantee(tb.WeakLearner(lambda *_: lambda X: [0, 0], [[0], [1]]), [0, 1], [0.6, 0.01])
    assert caught.value.result is None


def test_outside_learners_cannot_be_saved(tmp_path):
    result = tb.boost(tb.WeakLearner(tb.coin_learner(), [[0], [1]]), [0, 1], rounds=1)
    with pytest.raises(ValueError, match="outside learners"):
        result.ensemble.save(tmp_path / "model")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("within_class", [False, True])
@pytest.mark.parametrize("classes", [2, 3])
def test_limits_are_met_exactly_when_the_linear_program_says_so(classes, within_class):
    predictions, y = random_pool(40, 91, classes)
    objectives = class_errors(classes)
    outcomes = set()
    scale = len(y) / y.bincount().double() if within_class else torch.ones(classes)
    each = objectives[:, predictions, y].mean(-1).T * scale
    for limits in each.mean(0) * (0.4 + 0.7 * torch.rand(15, classes)):
        found = tb.meet_limits(tb.Pool(predictions), y, objectives, limits, within_class=within_class)
        value = lp_value(each - limits)
        assert (found.met, found.infeasible) == (value <= 0, value > 0)
        close(found.achieved, found.ensemble.weights @ each[found.ensemble.hypotheses])
        close(
            found.achieved_by_predict, objectives[:, found.ensemble.predict(predictions), y].mean(-1) * scale
        )
        assert found.met or ((each - limits) @ found.alpha).min() >= found.excess - 1e-12 > 0
        outcomes.add(bool(found.met))
    assert outcomes == {True, False}


@pytest.mark.parametrize(
    "oracle", [tb.Stumps, tb.Trees, lambda X: tb.WeakLearner(DecisionTreeClassifier(max_depth=2), X)]
)
def test_a_mixture_is_sampled_with_a_seed_and_predicts_without_one(oracle):
    X, y = noisy_table(4000)
    found = tb.meet_limits(oracle(X), y, class_errors(2), [0.1, 0.6], within_class=True)
    drawn = found.ensemble.sample(X, seed=1)
    assert found.met
    close([drawn[y == 0].double().mean(), 1 - drawn[y == 1].double().mean()], found.achieved, 0.03)
    assert torch.equal(drawn, found.ensemble.sample(X, seed=1))
    assert found.ensemble.predict(X[:9]).tolist() == [
        found.ensemble.predict(row[None]).item() for row in X[:9]
    ]


def test_constant_features_cannot_hold_both_rates_and_alpha_proves_it():
    found = tb.meet_limits(
        tb.Stumps(np.ones((10, 1))), np.arange(10) < 3, class_errors(2), [0.1, 0.1], within_class=True
    )
    assert found.infeasible
    close(torch.cat([found.alpha, found.excess[None]]), [0.5, 0.5, 0.4], 1e-9)


def test_a_learner_that_refits_one_shared_model_is_caught():
    X, y = noisy_table(100)
    tree = DecisionTreeClassifier(max_depth=1)
    with pytest.raises(tb.WeakLearnerError, match="fit a fresh model"):
        tb.boost(tb.WeakLearner(lambda X, y, q, costs: tree.fit(X, y, sample_weight=q).predict, X), y)

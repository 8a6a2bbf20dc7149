import numpy as np
import pytest
from scipy import stats

import torchboost as tb
from tests.helpers import close, noisy_table
from torchboost.estimator.operating import Rate, certify, rows_needed


def test_published_ranks():
    assert (rows_needed(0.05, 0.95), rows_needed(0.01, 0.95)) == (59, 299)
    for rows, rank in ((59, 59), (100, 99), (1000, 962)):
        assert certify(np.arange(1.0, rows + 1), np.zeros(rows), Rate("fpr", 0.05, 0), 0.95).threshold == rank


def test_the_order_statistic_fails_as_often_as_the_confidence_allows():
    generator = np.random.default_rng(0)
    broken = sum(
        certify(generator.random(400), np.zeros(400), Rate("fpr", 0.05, 0), 0.9).threshold < 0.95
        for _ in range(2000)
    )
    assert 100 < broken <= stats.binom.ppf(0.99, 2000, 0.1)


@pytest.mark.parametrize(("setting", "positive"), [("max_fpr", 1), ("max_fnr", 1), ("max_fpr", 0)])
def test_fitted_limits_hold_on_new_data(setting, positive):
    X, y = noisy_table(60_000)
    protected, rates = positive if setting == "max_fnr" else 1 - positive, []
    for rows in np.split(np.arange(40_000), 40):
        model = tb.BoostClassifier(
            **{setting: 0.1},
            confidence=0.9,
            pos_label=positive,
            max_iter=12,
            learning_rate=1,
            l2_regularization=0,
        ).fit(X[rows], y[rows])
        rates.append(np.mean(model.predict(X[40_000:][y[40_000:] == protected]) != protected))
        assert model.operating_point_.recall <= model.operating_point_.plain_recall
    assert np.sum(np.array(rates) > 0.1) <= stats.binom.ppf(0.99, 40, 0.1)
    assert np.mean(rates) > 0.04


def test_too_few_negatives_are_refused_with_the_number_needed():
    X, y = noisy_table(464)
    with pytest.raises(ValueError, match="needs 59 held-out negatives, but there are 58"):
        tb.BoostClassifier(max_fpr=0.05, holdout=0.25).fit(X, y)
    model = tb.BoostClassifier(max_fpr=0.05, max_iter=5).fit(X, y)
    assert model.operating_point_.rows == 59
    with pytest.raises(ValueError, match="needs 59 held-out negatives, but there are 58"):
        model.certify(X[y == 0][:58], [0] * 58, max_fpr=0.05)


def test_tied_scores_are_never_flagged():
    assert (
        not tb.BoostClassifier(max_fpr=0.05, max_iter=3)
        .fit(np.zeros((600, 1)), np.arange(600) % 2)
        .predict([[0]])
        .any()
    )


def test_limits_on_several_classes_are_met_on_new_data():
    X, y = noisy_table(30_000, classes=3)
    model = tb.BoostClassifier(max_class_error={0: 0.1, 2: 0.2}, max_iter=60).fit(X[:12_000], y[:12_000])
    error = model.sweep(X[12_000:], y[12_000:]).error
    assert model.class_limits_.met
    assert not model.class_limits_.infeasible
    assert 0.03 < error[0] <= 0.1
    assert 0.1 < error[2] <= 0.2


def test_impossible_limits_are_reported_with_their_proof():
    with pytest.warns(UserWarning, match="infeasible"):
        report = (
            tb.BoostClassifier(max_fpr=0.1, max_fnr=0.1)
            .fit(np.zeros((400, 1)), np.arange(400) % 2)
            .class_limits_
        )
    assert (report.met, report.infeasible) == (False, True)
    close([*report.alpha, report.excess], [0.5, 0.5, 0.4], 1e-9)

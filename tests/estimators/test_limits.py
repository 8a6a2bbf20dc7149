import numpy as np
import pytest
from scipy import stats

import torchboost as tb
from tests.helpers import close, noisy_table
from torchboost.decisions import limits


@pytest.mark.parametrize(("setting", "positive"), [("max_fpr", 1), ("max_fnr", 1), ("max_fpr", 0)])
def test_fitted_limits_hold_on_new_data(setting, positive):
    X, y = noisy_table(60_000)
    protected = positive if setting == "max_fnr" else 1 - positive
    rates = []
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


def test_class_limits_reports_the_errors_of_predict_on_rows_that_played_no_other_part(monkeypatch):
    X, y = noisy_table(3000, classes=3)
    samples = {}
    fit_limits = limits.fit_limits
    monkeypatch.setattr(limits, "fit_limits", lambda **given: samples.update(given) or fit_limits(**given))
    model = tb.BoostClassifier(
        max_class_error={0: 0.15, 2: 0.3}, confidence=0.9, max_iter=30, early_stopping=False
    )
    report = model.fit(X, y).class_limits_

    rows = np.abs(model.predict_proba(X) - samples["probabilities"].numpy()[:, None]).sum(2).argmin(1)
    is_checked = samples["checked"].numpy()
    tuned, checked, truth = rows[~is_checked], rows[is_checked], samples["truth"].numpy()[is_checked]
    assert len({*tuned, *checked}) > 0.99 * (
        len(tuned) + len(checked)
    )  # a few rows share their probabilities
    wrong = model.predict(X[checked]) != truth
    for index, label in enumerate(report.labels):
        errors = wrong[truth == label]
        interval = stats.binomtest(errors.sum(), len(errors), alternative="less").proportion_ci(1 - 0.1 / 2)
        close(
            [report.rows[index], report.error[index], report.bound[index]],
            [125, errors.mean(), interval.high],
            1e-9,
        )
    assert (report.labels, report.limit) == ([0, 2], [0.15, 0.3])
    assert report.met == all(np.less_equal(report.error, report.limit))
    assert report.certified == all(np.less_equal(report.bound, report.limit))


@pytest.mark.parametrize(("rate", "protected"), [("max_fpr", 0), ("max_fnr", 1)])
def test_certify_sets_the_published_order_statistic_of_the_rows_that_it_is_given(rate, protected, tmp_path):
    X, y = noisy_table(4000)
    model = tb.BoostClassifier(max_iter=60, max_class_error={0: 0.5}).fit(X[:1500], y[:1500])
    own = X[1500:][y[1500:] == protected][:1000]
    others = X[1500:][y[1500:] != protected]
    assert (
        model.certify(
            np.vstack([own, others]), [protected] * 1000 + [1 - protected] * len(others), **{rate: 0.05}
        )
        is model
    )
    point = model.operating_point_
    assert point.threshold == np.sort(model.decision_function(own))[-962 if protected else 961]
    assert (point.observed, model.class_limits_) == ((model.predict(own) != protected).mean(), None)
    assert point.recall == (model.predict(others) != protected).mean()
    model.save(tmp_path / "model")
    assert np.array_equal(tb.load(tmp_path / "model").predict(X), model.predict(X))
    model.set_params(max_fpr=None, max_fnr=None)
    assert np.array_equal(model.predict(X), model.predict_proba(X).argmax(1))

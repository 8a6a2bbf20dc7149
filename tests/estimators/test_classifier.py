import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import torch
from sklearn.datasets import make_hastie_10_2
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import confusion_matrix, log_loss
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, parametrize_with_checks

import torchboost as tb
from tests.helpers import cancer, close, noisy_table


@pytest.mark.filterwarnings("ignore:algorithm=.hedge. uses sample_weight")
@parametrize_with_checks(
    [tb.BoostClassifier(max_iter=20), tb.BoostClassifier(max_iter=40, algorithm="hedge")]
)
def test_scikit_learn_s_checks(estimator, check):
    check(estimator)


def test_scikit_learn_s_column_name_check():
    check_dataframe_column_names_consistency("BoostClassifier", tb.BoostClassifier(max_iter=5))


def test_hastie_10_2_with_400_stumps():
    X, y = make_hastie_10_2(12_000, random_state=0)
    model = tb.BoostClassifier(max_depth=1, max_iter=400, learning_rate=1, early_stopping=False).fit(
        X[:2000], y[:2000]
    )
    assert 0.05 < 1 - model.score(X[2000:], y[2000:]) < 0.065


def test_the_trees_are_those_of_scikit_learn_s_histogram_booster():
    X, y = noisy_table(1500)
    X = X.round(1)
    X[::9, 0] = np.nan
    shared = {"max_iter": 10, "max_depth": 3, "l2_regularization": 30, "early_stopping": False}
    peer = HistGradientBoostingClassifier(**shared, max_leaf_nodes=None).fit(X, y)
    close(tb.BoostClassifier(**shared).fit(X, y).predict_proba(X), peer.predict_proba(X), 1e-4)


@pytest.mark.parametrize("classes", [2, 4])
def test_it_stops_early_and_finds_the_features_that_matter(classes):
    X, y = noisy_table(4000, 12, classes)
    model = tb.BoostClassifier().fit(X[:2500], y[:2500])
    peer = HistGradientBoostingClassifier(early_stopping=True, random_state=0).fit(X[:2500], y[:2500])
    assert 10 < model.n_iter_ < 1000
    assert log_loss(y[2500:], model.predict_proba(X[2500:])) < 1.05 * log_loss(
        y[2500:], peer.predict_proba(X[2500:])
    )
    assert set(model.feature_importances_.argsort()[-3:]) == {0, 1, 2}


def test_costs_shape_decisions_but_not_probabilities():
    X = np.zeros((100, 1))
    assert tb.BoostClassifier([[0, 1, 9], [1, 0, 1], [9, 1, 0]]).fit(
        X, [2] * 45 + [5] * 10 + [9] * 45
    ).predict(X[:1]) == [5]
    assert tb.BoostClassifier({("good", "bad"): 5}).fit(X, ["good"] * 70 + ["bad"] * 30).predict(X[:1]) == [
        "bad"
    ]
    rare = tb.BoostClassifier(tb.binary_costs(1, 49)).fit(X, np.arange(100) < 2)
    close(rare.predict_proba(X[:1])[0, 1], 0.02, 1e-4)
    assert rare.predict(X[:2], costs=tb.binary_costs(1, [40, 60])).tolist() == [False, True]


def test_a_tiny_xor_is_fitted():
    X = [[0, 0], [0, 1], [1, 0], [1, 1]]
    y = [0, 1, 1, 0]
    assert tb.BoostClassifier(max_depth=2, max_iter=5).fit(X, y).predict(X).tolist() == y


@pytest.mark.parametrize("classes", [2, 3])
def test_weights_are_dropped_or_repeated_rows(classes):
    X, y = noisy_table(500, 12, classes)
    frame = (
        pd.DataFrame(X).add_prefix("x").assign(word=np.array(list("abcde"))[(3 * X[:, 0] % 5).astype(int)])
    )
    weights = np.arange(500) % 3
    model = tb.BoostClassifier(max_iter=15, early_stopping=False)
    weighted = model.fit(frame, y, weights).predict_proba(frame)
    rows = np.arange(500).repeat(weights)
    assert np.array_equal(weighted, model.fit(frame.iloc[rows], y[rows]).predict_proba(frame))
    close(
        model.set_params(l2_regularization=3e6, min_samples_leaf=2e6)
        .fit(frame, y, weights * 1e5)
        .predict_proba(frame),
        model.set_params(l2_regularization=30, min_samples_leaf=20)
        .fit(frame, y, weights)
        .predict_proba(frame),
        1e-3,
    )


def test_the_model_is_the_same_on_any_threads_and_the_first_of_twin_columns_wins(set_threads):
    X, y = noisy_table(60_000, 3)
    X = np.hstack([X, X])
    found = []
    for threads in (1, 3):
        set_threads(threads)
        found.append(tb.BoostClassifier(max_iter=8).fit(X, y))
    assert np.array_equal(*(model.predict_proba(X) for model in found))
    assert not found[0].feature_importances_[3:].any()


def mixed_table():
    generator = np.random.default_rng(0)
    job = generator.choice(["nurse", "cook", "=1+1", None], 600)
    age = generator.normal(40, 9, 600).round()
    y = np.where((job == "cook") | (age > 50), "yes", "no")
    return {
        "job": job.tolist(),
        "age": [None if i % 11 == 0 else value for i, value in enumerate(age)],
        "flag": [bool(i % 2) for i in range(600)],
    }, y


@pytest.mark.parametrize(
    "frame",
    [
        pl.DataFrame,
        pa.table,
        lambda data: pd.DataFrame(data).astype({"job": "category"}),
        lambda data: pd.DataFrame(data).convert_dtypes(),
        lambda data: pd.DataFrame(data, dtype=object),
    ],
)
def test_every_kind_of_frame_gives_the_same_model(frame):
    data, y = mixed_table()
    expected, model = (tb.BoostClassifier(max_iter=40).fit(make(data), y) for make in (pd.DataFrame, frame))
    assert np.array_equal(model.predict_proba(frame(data)), expected.predict_proba(pd.DataFrame(data)))
    assert model.score(frame(data), y) > 0.95
    assert model.feature_names_in_.tolist() == list(data)
    with pytest.raises(ValueError, match="same order"):
        model.predict(frame(dict(reversed(data.items()))))


def test_an_unseen_category_is_missing_and_counted():
    data, y = mixed_table()
    frame = pd.DataFrame(data)
    model = tb.BoostClassifier(max_iter=20).fit(frame, y)
    with pytest.warns(UserWarning, match="3 in column 'job'"):
        strange = model.predict_proba(frame[:3].assign(job="pilot"))
    assert np.array_equal(strange, model.predict_proba(frame[:3].assign(job=np.nan)))
    with pytest.raises(ValueError, match="'age' has 'old' in row 0"):
        model.predict(frame[:3].assign(age="old"))


def test_an_identifier_column_leaks_no_labels():
    X, y = noisy_table(2000)
    frame = pd.DataFrame(X).add_prefix("x").assign(name=[f"row {i}" for i in range(2000)])
    assert tb.BoostClassifier(max_iter=50).fit(frame, y).feature_importances_[-1] < 0.05


def test_tensors_are_accepted_and_left_as_they_were():
    X, y = noisy_table(300)
    tensor = torch.from_numpy(X).half().requires_grad_()
    expected = tb.BoostClassifier(max_iter=5).fit(X.astype(np.float16), y).predict_proba(X)
    assert np.array_equal(
        tb.BoostClassifier(max_iter=5).fit(tensor, torch.from_numpy(y)).predict_proba(X), expected
    )
    assert torch.equal(tensor, torch.from_numpy(X).half())


def test_costs_stay_aligned_when_a_fold_lacks_a_class():
    X = np.zeros((10, 1))
    y = [2] * 7 + [9] * 3
    matrix = [[0, 1, 5], [9, 0, 9], [1, 1, 0]]
    model = tb.BoostClassifier(matrix, classes=[2, 5, 9], max_iter=3).fit(X, y)
    assert model.predict(X[:1]) == [9]
    close(model.predict_proba(X[:1]), [[0.7, 0, 0.3]], 1e-5)
    with pytest.warns(tb.UnusedWarning, match="costs names 5"):
        assert tb.BoostClassifier({(2, 9): 5, (5, 9): 9, (9, 5): 2}, max_iter=3).fit(X, y).predict(X[:1]) == [
            9
        ]
    with pytest.raises(ValueError, match="pass classes="):
        tb.BoostClassifier(matrix).fit(X, y)


def test_it_works_in_pipelines_and_searches():
    X, y = noisy_table(400)
    costs = {(0, 1): 8}
    pipeline = make_pipeline(StandardScaler(), tb.BoostClassifier(max_iter=30))
    search = GridSearchCV(
        pipeline, {"boostclassifier__costs": [None, costs]}, scoring=tb.cost_scorer(costs), cv=3
    ).fit(X, y)
    assert search.best_params_ == {"boostclassifier__costs": costs}
    assert cross_val_score(pipeline, X, y, cv=3).mean() > 0.65


def test_the_pure_game_comes_with_its_certificate():
    X, y = cancer()
    model = tb.BoostClassifier(tb.binary_costs(1, 4), algorithm="hedge", max_iter=300).fit(X, y)
    assert model.certificate_.boostable
    assert (model.certificate_.ensemble.predict(X) == y).all()
    assert model.certificate_.upper == tb.boost(tb.Stumps(X), y, tb.binary_costs(1, 4), rounds=300).upper


@pytest.mark.parametrize("algorithm", ["hedge", "vote"])
def test_a_dearer_miss_gives_fewer_misses_and_the_same_probabilities(algorithm):
    X, y = noisy_table(1600)
    models = [
        tb.BoostClassifier(tb.binary_costs(1, miss), algorithm=algorithm, max_iter=100).fit(X[:600], y[:600])
        for miss in (0.1, 1, 10)
    ]
    misses = [int((model.predict(X[600:]) < y[600:]).sum()) for model in models]
    assert misses[0] > misses[1] > misses[2]
    assert np.array_equal(models[0].predict_proba(X), models[2].predict_proba(X))
    assert np.array_equal(models[0].feature_importances_, models[2].feature_importances_)
    assert np.array_equal(models[0].predict(X, costs=tb.binary_costs(1, 10)), models[2].predict(X))


@pytest.mark.parametrize("classes", [2, 3])
def test_the_game_s_margins_are_calibrated_on_rows_that_it_did_not_learn_by_heart(classes):
    X, y = noisy_table(3400, classes=classes)
    model = tb.BoostClassifier(algorithm="hedge", max_depth=6, max_iter=40).fit(X[:400], y[:400])
    assert model.certificate_.boostable
    chances = model.predict_proba(X[400:])
    close(chances.max(1).mean(), (chances.argmax(1) == y[400:]).mean(), 0.05)


@pytest.mark.parametrize("weight", [1, 1 / 150])
def test_a_small_table_is_cross_fitted_too_whatever_its_weights_and_with_a_class_of_one_row(weight):
    X, y = noisy_table(2150)
    labels = np.append(y[:149], 2)
    model = tb.BoostClassifier(algorithm="hedge", max_iter=200).fit(X[:150], labels, np.full(150, weight))
    assert log_loss(y[150:], model.predict_proba(X[150:]), labels=[0, 1, 2]) < np.log(2)


def test_a_vote_of_a_table_is_fit_vote_s_and_copes_with_a_class_of_one_row():
    X, y = noisy_table(300, 3)
    model = tb.BoostClassifier(algorithm="vote").fit(X, np.where(y, "yes", "no"))
    close(model.predict_proba(X), tb.fit_vote(tb.Stumps(X), y).predict_proba(X))
    assert model.feature_importances_.argmax() == 0
    assert "no if x[0] <=" in model.vote_.describe()
    assert model.fit(X, np.append(y[:-1], 2)).vote_.intercept.isfinite().tolist() == [True] * 3
    with pytest.warns(UserWarning, match="'vote' does not use learning_rate"):
        model.set_params(learning_rate=5).fit(X, y)


def test_a_sweep_is_the_confusion_of_each_cost_s_decisions():
    X, y = noisy_table(1500)
    model = tb.BoostClassifier(max_iter=60).fit(X[:1000], y[:1000])
    costs = tb.binary_costs(1, [0.5, 3, 1e4]).numpy()
    with pytest.warns(UserWarning, match="does not beat the best constant prediction at 1 of the 3"):
        sweep = model.sweep(X[1000:], y[1000:], costs)
    for i, matrix in enumerate(costs):
        predicted = model.predict(X[1000:], costs=matrix)
        paid = matrix[predicted, y[1000:]]
        assert np.array_equal(sweep.confusion[i], confusion_matrix(y[1000:], predicted).T)
        close(sweep.interval[i], paid.mean() + np.array([-1, 1]) * 1.9647 * paid.std(ddof=1) / 500**0.5, 1e-4)
        close(sweep.constant_cost[i], matrix[:, y[1000:]].mean(1).min())
    assert (
        (sweep.error_interval[..., 0] <= sweep.error) & (sweep.error <= sweep.error_interval[..., 1])
    ).all()


@pytest.mark.parametrize(
    ("settings", "y", "message"),
    [
        ({}, ["a", None, "b", "a"], "missing .* first in row 1"),
        ({}, pd.Series(["a", "b", pd.NA, "a"], dtype="string"), "missing .* first in row 2"),
        ({}, ["a"] * 4, "only one class"),
        ({}, ["a", "b"], "4 rows but y has 2"),
        ({}, ["a", 1, "a", 1], "mixes text"),
        ({"costs": {("good", "Bad"): 5}}, ["good", "bad"] * 2, "costs names 'Bad'"),
        ({"costs": [[0, np.inf], [1, 0]]}, [0, 1] * 2, r"costs\[0, 1\] is inf"),
        ({"pos_label": "yes"}, [0, 1] * 2, "pos_label"),
        ({"max_fpr": 0.1}, [0, 1, 2, 0], "needs two classes"),
        ({"max_fpr": 5}, [0, 1] * 2, "max_fpr is 5"),
        ({"device": "cuda:99"}, [0, 1] * 2, "CUDA device"),
    ],
)
def test_bad_input_is_named(settings, y, message):
    with pytest.raises(ValueError, match=message):
        tb.BoostClassifier(**settings).fit(np.zeros((4, 1)), y)


def test_sparse_and_date_columns_are_numbers():
    values = np.arange(200.0)
    y = np.arange(200) >= 100
    days = pd.date_range("2020", periods=200)
    for column in (pd.arrays.SparseArray(values), days.date, days.to_period()):
        frame = pd.DataFrame({"x": column})
        assert tb.BoostClassifier(max_iter=10).fit(frame[::2], y[::2]).score(frame[1::2], y[1::2]) > 0.98
    with pytest.raises(TypeError, match="column 'x' holds a list"):
        tb.BoostClassifier().fit(pd.DataFrame({"x": [[value] for value in values]}), y)


def test_codes_stay_text_in_a_batch_where_they_all_look_like_numbers():
    model = tb.BoostClassifier(max_iter=30).fit([["01"]] * 60 + [["02"]] * 59 + [["x"]], np.arange(120) // 60)
    assert model.predict([["01"], ["02"]]).tolist() == [0, 1]

"""Contributions against the shap package, and exported models in onnxruntime."""

import json
import warnings

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest

import torchboost as tb
from tests.helpers import ROOT, close, noisy_table, run_python
from torchboost_kernels import dispatch

with warnings.catch_warnings():
    warnings.simplefilter("ignore")  # of its plots' colours
    import shap

MODELS = {
    "bag": lambda **more: tb.BoostClassifier(max_iter=12, learning_rate=0.3, **more),
    "deep": lambda **more: tb.BoostClassifier(max_iter=5, max_depth=9, min_samples_leaf=2, **more),
    "vote": lambda **more: tb.BoostClassifier(algorithm="vote", max_depth=2, bins=8, exact=True, **more),
    "game": lambda **more: tb.BoostClassifier(algorithm="hedge", max_iter=20, **more),
    "card": lambda **more: tb.RuleClassifier(**more),
}


def as_shap_tree(forest, tree, output):
    """The same tree over the bins, in which a blank is NaN, with only the nodes that split."""
    fields = {
        name: [] for name in ("children_left", "children_right", "children_default", "features", "thresholds")
    }
    fields |= {"values": [], "node_sample_weight": []}
    inner = forest.splits.shape[1]

    def add(node):
        while node < inner and not forest.is_split[tree, node]:
            node = 2 * node + 1
        own = len(fields["values"])
        value = float(forest.leaves[tree, node - inner, output]) if node >= inner else 0.0
        for name, start in zip(fields, [-1, -1, -1, -2, 0.0, [value], float(forest.weights[tree, node])]):
            fields[name].append(start)
        if node < inner:
            feature, threshold, missing_right = forest.splits[tree, node].tolist()
            children = add(2 * node + 1), add(2 * node + 2)
            for name, found in zip(fields, [*children, children[missing_right], feature, threshold + 0.5]):
                fields[name][own] = found
        return own

    add(0)
    return {name: np.array(values) for name, values in fields.items()}


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("name", MODELS)
def test_contributions_are_shap_s_values_and_add_up_to_the_scores(name, classes):
    X, y = noisy_table(300, 4, classes)
    X[::7, 1] = np.nan
    model = MODELS[name]().fit(X, y)
    found = model.contributions(X[:40])
    assert dispatch.calls["shapley_values", "numba"]
    assert found.shape == ((40, 5) if classes == 2 else (40, 3, 5))
    close(found.sum(-1), model.decision_function(X[:40]), 1e-10)

    scorer = model._model.scorer
    bins = scorer.binning.apply(X[:40]).T.double().numpy()
    output = classes - 2
    trees = [
        as_shap_tree(forest, tree, output)
        for forest in scorer.additive.forests
        for tree in range(len(forest))
    ]
    expected = shap.TreeExplainer({"trees": trees}).shap_values(
        np.where(bins == 0, np.nan, bins), check_additivity=False
    )
    close(found.reshape(40, -1, 5)[:, output, :4], expected, 1e-6)


def test_a_model_of_format_1_must_be_refitted_for_contributions_but_exports(tmp_path):
    model = tb.load(ROOT / "tests" / "fixtures" / "format1_class_limits.safetensors")
    X = pd.DataFrame(
        json.loads((ROOT / "tests" / "fixtures" / "format1.json").read_text())["class_limits"]["X"]
    )
    with pytest.raises(ValueError, match="fit it again"):
        model.contributions(X)
    model.to_onnx(tmp_path / "model.onnx")
    labels, _ = run_onnx(tmp_path / "model.onnx", X)
    assert labels.tolist() == model.predict(X).tolist()


@pytest.mark.parametrize("name", ["bag", "card"])
def test_one_row_gets_the_bits_that_it_gets_among_many(name):
    X, y = noisy_table(400, 4)
    X[::7, 1] = np.nan
    model = MODELS[name]().fit(X, y)
    dispatch.calls.clear()
    alone = [model.decision_function(row[None])[0] for row in X[:30]]
    assert dispatch.calls == {("row_sums", "numba"): 30}
    assert alone == model.decision_function(X)[:30].tolist()


def run_onnx(path, frame):
    session = onnxruntime.InferenceSession(str(path))
    feed = {}
    for name, column in frame.items():
        if column.dtype.kind == "M":
            column = (column - pd.Timestamp(0)).dt.total_seconds()
        is_text = column.dtype.kind not in "biuf"
        feed[name] = (column.fillna("").to_numpy(object) if is_text else column.to_numpy(float))[:, None]
    return session.run(["label", "probabilities"], feed)


def customers(rows, classes):
    X, y = noisy_table(rows, 3, classes)
    frame = pd.DataFrame(X.round(1), columns=["a", "b b", "ü"]).assign(
        job=np.array(["cook", "nurse", "café", "=1"])[(y + np.arange(rows) % 3) % 4],
        owner=X[:, 0] > 1,
        since=pd.Timestamp("2020-01-01") + pd.to_timedelta((X[:, 1] * 50).round(), "D"),
    )
    frame.loc[(y == 0) & (np.arange(rows) % 3 == 0), "a"] = np.nan
    frame.loc[::9, "job"] = None
    return frame, y


REVIEW = {0: {0: -1, 1: 5}, 1: {0: 0, 1: 0}, "review": {0: -0.6, 1: 0.4}}


@pytest.mark.parametrize(
    ("name", "classes", "settings"),
    [
        *((name, classes, {}) for name in MODELS for classes in (2, 3)),
        ("card", 2, {"max_fpr": 0.2}),
        ("card", 2, {"max_fnr": 0.2}),
        ("bag", 2, {"costs": REVIEW}),
        ("bag", 2, {"classes": [-1, 0, 1]}),
        ("bag", 3, {"max_class_error": {1: 0.5}}),
    ],
)
def test_onnxruntime_gives_the_model_s_decisions(name, classes, settings, tmp_path):
    frame, y = customers(600, classes)
    model = MODELS[name](**settings).fit(frame, y)
    model.to_onnx(tmp_path / "model.onnx")
    onnx.checker.check_model(tmp_path / "model.onnx", full_check=True)

    edges = model._model.scorer.binning.edges.numpy()
    generator = np.random.default_rng(0)
    on_edges = frame.assign(job=generator.choice(["cook", "pilot"], 600))
    for place, column in enumerate(frame.columns[:3]):
        own = edges[place][np.isfinite(edges[place])]
        on_edges[column] = generator.choice([*own, *np.nextafter(own, np.inf), np.nan, np.inf, -np.inf], 600)
    new = pd.concat([frame, on_edges])
    labels, chances = run_onnx(tmp_path / "model.onnx", new)
    with pytest.warns(UserWarning, match="not seen in training"):
        close(chances, model.predict_proba(new), 1e-12)
        assert list(map(str, labels)) == list(map(str, model.predict(new)))


def test_a_model_with_no_split_exports_and_runs_with_no_torch(tmp_path):
    tb.BoostClassifier(fp_cost=5).fit([[0]] * 100, ["good"] * 70 + ["bad"] * 30).to_onnx(
        tmp_path / "model.onnx"
    )
    program = (
        "import sys, numpy, onnxruntime;"
        "session = onnxruntime.InferenceSession('model.onnx');"
        "print(session.run(None, {'x0': numpy.zeros((2, 1))})[0], 'torch' in sys.modules)"
    )
    assert run_python("-c", program, cwd=tmp_path).strip() == "['bad' 'bad'] False"


@pytest.mark.parametrize("seed", range(100))
def test_onnxruntime_gives_a_random_model_s_probabilities(seed, tmp_path):
    """Most models escape a runtime's faults, so there are many. `make test-onnx` runs this on older runtimes."""
    generator = np.random.default_rng(seed)
    frame, y = customers(int(generator.integers(100, 300)), classes=2 + seed % 3)
    size = int(generator.integers(1, 6))
    model = [
        tb.RuleClassifier(max_rules=size, tests=2 + seed % 8 // 4, bins=6, penalty=0.005),
        tb.RuleClassifier(max_rules=size + 3, bins=8, penalty=0.005),
        tb.BoostClassifier(max_iter=size, max_depth=2 + seed % 5, min_samples_leaf=20, early_stopping=False),
        tb.BoostClassifier(algorithm="vote", max_depth=1 + size % 2, bins=4),
    ][seed % 4].fit(frame, y)
    model.to_onnx(tmp_path / "model.onnx")
    close(run_onnx(tmp_path / "model.onnx", frame)[1], model.predict_proba(frame), 1e-9)


def test_onnx_reads_padded_categories_and_takes_new_costs(tmp_path):
    frame = pd.DataFrame({"job": [" a", "b  c ", "d", "  "] * 50})
    model = tb.BoostClassifier(max_iter=20, bags=1).fit(frame, np.arange(200) % 4 < 2)
    model.to_onnx(tmp_path / "model.onnx", fn_cost=1000)
    for rows in frame, frame[3:4], frame[:1].replace(" a", ""):
        labels, chances = run_onnx(tmp_path / "model.onnx", rows)
        close(chances, model.predict_proba(rows), 1e-9)
        assert labels.all()


def test_constraints_in_a_series_go_by_name_and_ambiguous_positions_are_refused():
    X, y = noisy_table(300, 3)
    X = X[:, :2]
    frame = pd.DataFrame(X, columns=["a", "b"])
    signs = {"b": 0, "a": -1}
    models = [
        tb.BoostClassifier(max_iter=5, monotonic_cst=each).fit(frame, y) for each in (signs, pd.Series(signs))
    ]
    assert (models[0].predict_proba(frame) == models[1].predict_proba(frame)).all()
    with pytest.raises(ValueError, match="a position or the name of another column"):
        tb.BoostClassifier(monotonic_cst={1: 1}).fit(pd.DataFrame(X, columns=[1, 0]), y)


@pytest.mark.parametrize(("classes", "pos_label"), [(2, 0), (2, 1), (3, None)])
def test_reasons_are_the_largest_contributions(classes, pos_label):
    X, y = noisy_table(150, 4, classes)
    model = tb.BoostClassifier(max_iter=5, bags=1, pos_label=pos_label).fit(X, y)
    values = model.contributions(X)[..., :-1]
    if classes == 2:
        toward = values * (2 * pos_label - 1)
    else:
        toward = values[range(150), model.predict_proba(X).argmax(1)] - values.mean(1)
    columns, effects = model.reasons(X, 2)
    assert np.array_equal(effects, np.take_along_axis(toward, columns, 1))
    assert np.array_equal(np.abs(effects), -np.sort(-np.abs(toward))[:, :2])

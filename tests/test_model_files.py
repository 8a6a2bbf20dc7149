import copy
import json
import os
import pickle
import re

import numpy as np
import pandas as pd
import pytest
import torch

import torchboost as tb
from tests.helpers import FIXTURES, close, noisy_table, random_costs, random_pool, same_result
from torchboost.runtime import files


@pytest.mark.parametrize("kind", ["pool", "stumps", "trees", "mixture"])
def test_an_ensemble_comes_back_whole(kind, tmp_path):
    X, y = random_pool(50, 40, 3) if kind == "pool" else noisy_table(90, classes=3)
    hypotheses = tb.Pool(X) if kind == "pool" else tb.Trees(X, depth=2) if kind == "trees" else tb.Stumps(X)
    found = (
        tb.meet_limits(hypotheses, y, random_costs(3, 2), [0.1, 0.1])
        if kind == "mixture"
        else tb.boost(hypotheses, y, random_costs(3, 2, 2), rounds=20)
    )
    found.ensemble.save(tmp_path / "model")
    loaded = tb.load(tmp_path / "model")
    for method in ("votes", "predict", "predict_list", "predict_die"):
        assert torch.equal(getattr(loaded, method)(X), getattr(found.ensemble, method)(X))
    assert loaded.describe() == found.ensemble.describe()


@pytest.mark.parametrize(
    "settings",
    [
        {"costs": {("no", "yes"): 3}},
        {"max_fnr": 0.2, "pos_label": "no"},
        {"max_class_error": {"no": 0.4}},
        {"algorithm": "hedge", "costs": tb.binary_costs(1, 2)},
    ],
)
def test_a_classifier_comes_back_whole(settings, tmp_path):
    X, y = noisy_table(600, 3)
    frame = pd.DataFrame(X, columns=["a", "b", "ü"]).assign(word=np.where(X[:, 0] > 0, "up", "down"))
    model = tb.BoostClassifier(max_iter=20, **settings).fit(frame, np.where(y, "yes", "no"))
    model.save(tmp_path / "model")
    loaded = tb.load(tmp_path / "model")
    assert np.array_equal(loaded.predict(frame), model.predict(frame))
    assert np.array_equal(loaded.predict_proba(frame), model.predict_proba(frame))
    for name in (
        "operating_point_",
        "class_limits_",
        "n_iter_",
        "certificate_",
        "feature_importances_",
        "costs_",
        "pos_label",
    ):
        assert repr(getattr(loaded, name)) == repr(getattr(model, name))


@pytest.mark.parametrize("name", ["pool", "stumps", "classifier", "class_limits", "game_classifier"])
def test_models_of_format_1_still_open(name):
    expected = json.loads((FIXTURES / "format1.json").read_text())[name]
    model = tb.load(FIXTURES / f"format1_{name}.safetensors")
    X = pd.DataFrame(expected["X"]) if isinstance(expected["X"], dict) else np.array(expected["X"], float)
    assert model.predict(X).tolist() == expected["predict"]
    close(model.votes(X) if isinstance(model, tb.Ensemble) else model.predict_proba(X), expected["shares"])


def test_a_pool_file_of_format_1_still_opens():
    expected = torch.arange(40 * 9).view(40, 9) % 7 % 3
    assert torch.equal(
        tb.Pool.open(FIXTURES / "format1.pool").mistakes(torch.zeros(9)).dense(), (expected > 0).double()
    )


def test_damaged_and_newer_files_get_a_clear_error(tmp_path, monkeypatch):
    whole = (FIXTURES / "format1_stumps.safetensors").read_bytes()
    path = tmp_path / "model"
    for content in (b"", b"a,b\n1,2\n", whole[:100], whole[:-1], whole[:-1] + bytes([whole[-1] ^ 1])):
        path.write_bytes(content)
        for reader in (tb.load, tb.Pool.open):
            with pytest.raises(ValueError, match="truncated, damaged or not a torchboost file"):
                reader(path)
    with monkeypatch.context() as patch:
        patch.setattr(files, "FORMAT_VERSION", 99)
        tb.load(FIXTURES / "format1_stumps.safetensors").save(path)
    with pytest.raises(ValueError, match="format version 99, newer"):
        tb.load(path)


def test_an_interrupted_save_leaves_the_old_file(tmp_path, monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    (tmp_path / "model").write_text("old")
    monkeypatch.setattr(os, "fsync", interrupt)
    with pytest.raises(KeyboardInterrupt):
        tb.load(FIXTURES / "format1_pool.safetensors").save(tmp_path / "model")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_no_flipped_bit_in_the_header_changes_a_model(tmp_path):
    path = tmp_path / "model"
    tb.load(FIXTURES / "format1_pool.safetensors").save(path)
    whole = path.read_bytes()
    for position in range(len(whole)):
        damaged = bytearray(whole)
        damaged[position] ^= 1 << position % 7
        path.write_bytes(damaged)
        with pytest.raises(ValueError, match=r"damaged|newer"):
            tb.load(path)


def models_of_every_kind():
    X, y = noisy_table(300, 3)
    stumps = tb.Stumps(X, bins=8)
    models = {
        "ensemble": tb.boost(stumps, y, tb.binary_costs(1, [1, 2]), rounds=40).ensemble,
        "vote": tb.fit_vote(tb.Trees(X, depth=2, bins=8), y, penalty=0.05),
        "classifier": tb.BoostClassifier(max_iter=4, max_depth=2, max_fpr=0.2).fit(X, y),
        "vote_classifier": tb.BoostClassifier(algorithm="vote").fit(X.round(), y),
        "game_classifier": tb.BoostClassifier(algorithm="hedge", max_iter=9).fit(X, y),
    }
    return models, X[:12]


def shares(model, X):
    return model.votes(X) if isinstance(model, tb.Ensemble) else model.predict_proba(X)


def test_a_pickle_holds_the_model_file_and_no_private_path():
    models, X = models_of_every_kind()
    for model in models.values():
        pickled = pickle.dumps(model)
        assert not re.search(rb"torchboost\.(?!fields)", pickled)
        for twin in (pickle.loads(pickled), copy.deepcopy(model)):
            assert repr(twin) == repr(model)
            close(shares(twin, X), shares(model, X), 0)
    result = models["game_classifier"].certificate_
    same_result(pickle.loads(pickle.dumps(result)), result)


@pytest.mark.parametrize("name", ["ensemble", "vote", "classifier", "vote_classifier", "game_classifier"])
def test_models_of_format_2_still_open(name):
    expected = json.loads((FIXTURES / "format2.json").read_text())
    model = tb.load(FIXTURES / f"format2_{name}.safetensors")
    assert model.predict(expected["X"]).tolist() == expected[name]["predict"]
    close(shares(model, expected["X"]), expected[name]["shares"])


@pytest.mark.parametrize("version", [1, 2])
def test_pickles_of_earlier_releases_still_open(version):
    for model, X, predictions in pickle.loads((FIXTURES / f"format{version}.pickle").read_bytes()):
        predictor = model.ensemble if isinstance(model, tb.BoostResult) else model
        assert predictor.predict(X).tolist() == predictions
        assert repr(pickle.loads(pickle.dumps(model))) == repr(model)


def test_every_node_keeps_its_training_weight(tmp_path):
    X, y = noisy_table(200, 3)
    tb.BoostClassifier(max_iter=2, early_stopping=False).fit(X, y, np.full(200, 2.5)).save(
        tmp_path / "classifier"
    )
    tb.boost(tb.Trees(X, depth=2), y, rounds=3).ensemble.save(tmp_path / "trees")
    stumps = tb.boost(tb.Stumps(X), y, rounds=1).ensemble
    stumps.save(tmp_path / "stumps")
    for name, total in ("classifier", 500), ("trees", 200), ("stumps", 200):
        weights = files.read(tmp_path / name).tensors["node_weights"]
        close(weights[:, 0], total)
        close(weights[:, 1] + weights[:, 2], total)
    assert sorted(weights[0, 1:].tolist()) == sorted(stumps.predict(X).bincount().tolist())


def test_long_categories_and_numpy_settings_are_saved(tmp_path):
    words = [f"{number:05}" + "é" * 1800 for number in range(10_000)]  # 108 MB of JSON, too much for a header
    frame = pd.DataFrame({"word": pd.Categorical(words), "x": np.arange(10_000)})
    model = tb.BoostClassifier(
        max_iter=2, early_stopping=False, max_fpr=0.2, confidence=np.float32(0.9), holdout=0.01
    )
    model.fit(frame, frame["x"] > 5000).save(tmp_path / "model")
    assert tb.load(tmp_path / "model").operating_point_ == model.operating_point_


def test_dates_as_labels_survive_a_pickle():
    X, y = noisy_table(60, 3)
    dates = np.array(["2020-01-01", "2021-06-01"], "datetime64[D]")[y]
    model = tb.BoostClassifier(max_iter=3).fit(X, dates)
    assert np.array_equal(pickle.loads(pickle.dumps(model)).predict(X), model.predict(X))


def test_classes_of_hypotheses_that_the_release_pickled_still_play():
    y, classes = pickle.loads((FIXTURES / "format1_hypotheses.pickle").read_bytes())
    for hypotheses, upper in classes:
        close(tb.boost(hypotheses, y, rounds=5).upper, upper)


def test_mistake_matrices_that_the_release_pickled_still_work():
    q = torch.rand(6, dtype=torch.float64, requires_grad=True)
    for matrix, dense in pickle.loads((FIXTURES / "format1_mistakes.pickle").read_bytes()):
        close(pickle.loads(pickle.dumps(matrix)).dense(), dense)
        close(matrix.argmin(q)[0], (dense @ q).amin(-1))
        close(torch.autograd.grad(matrix.losses(q).sum(), q)[0], dense.sum((0, 1)))

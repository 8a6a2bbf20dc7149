import json
import os

import numpy as np
import pandas as pd
import pytest
import torch

import torchboost as tb
from tests.helpers import ROOT, close, noisy_table, random_costs, random_pool
from torchboost.runtime import files

FIXTURES = ROOT / "tests" / "fixtures"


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
    expected, model = (
        json.loads((FIXTURES / "format1.json").read_text())[name],
        tb.load(FIXTURES / f"format1_{name}.safetensors"),
    )
    X = pd.DataFrame(expected["X"]) if isinstance(expected["X"], dict) else np.array(expected["X"], float)
    assert model.predict(X).tolist() == expected["predict"]
    close(model.votes(X) if isinstance(model, tb.Ensemble) else model.predict_proba(X), expected["shares"])


def test_a_pool_file_of_format_1_still_opens():
    expected = torch.arange(40 * 9).view(40, 9) % 7 % 3
    assert torch.equal(
        tb.Pool.open(FIXTURES / "format1.pool").mistakes(torch.zeros(9)).dense(), (expected > 0).double()
    )


def test_damaged_and_newer_files_get_a_clear_error(tmp_path, monkeypatch):
    whole, path = (FIXTURES / "format1_stumps.safetensors").read_bytes(), tmp_path / "model"
    for content in (b"", b"a,b\n1,2\n", whole[:100], whole[:-1], whole[:-1] + bytes([whole[-1] ^ 1])):
        path.write_bytes(content)
        for reader in (tb.load, tb.Pool.open):
            with pytest.raises(ValueError, match="truncated, damaged or not a torchboost file"):
                reader(path)
    with monkeypatch.context() as patch:
        patch.setattr(files, "FORMAT_VERSION", 3)
        tb.load(FIXTURES / "format1_stumps.safetensors").save(path)
    with pytest.raises(ValueError, match="format version 3, newer"):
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

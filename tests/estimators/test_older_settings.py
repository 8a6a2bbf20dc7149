"""The last release ignored `set_params` on a fitted model. What it stored keeps its decisions, and says so.

The fixture has, for each model, that release's pickle and file, and its predictions and `costs_`.
"""

import gzip
import io
import pickle

import pytest
from sklearn.base import clone

import torchboost as tb
from tests.helpers import FIXTURES
from tests.stored import FRAME

X, y, STORED = pickle.loads(gzip.decompress((FIXTURES / "format2_changed_settings.pickle.gz").read_bytes()))
SHOWN = {
    "costs set later": {"fn_cost": None},
    "costs changed": {"fp_cost": 1, "fn_cost": 3},
    "costs and a limit changed": {"fn_cost": None, "max_fpr": 0.2},
    "pos_label changed": {"fn_cost": 3, "pos_label": "good"},
    "class limit changed": {"max_class_error": {"bad": 0.4}},
    "bare matrix": {"costs": {"bad": {"bad": 0, "good": 1}, "good": {"bad": 4, "good": 0}}},
    "wrapper": {"fp_cost": 2},
}


@pytest.mark.filterwarnings("ignore::torchboost.QualityWarning")
@pytest.mark.parametrize("name", STORED)
def test_the_settings_of_an_older_model_say_how_it_decides(name, tmp_path):
    pickled, file, predictions, costs = STORED[name]
    models = [pickle.loads(pickled)]
    if file:
        (tmp_path / "model").write_bytes(file)
        models.append(tb.load(tmp_path / "model"))
    for model in models:
        assert model.predict(X).tolist() == predictions
        assert {setting: getattr(model, setting) for setting in SHOWN[name]} == SHOWN[name]
        assert clone(model).fit(X, y).costs_.tolist() == costs


class Mine(tb.BoostClassifier):
    pass


class AsMine(pickle.Unpickler):
    def find_class(self, module, name):
        return Mine if name == "BoostClassifier" else super().find_class(module, name)


@pytest.mark.filterwarnings("ignore::torchboost.DataWarning")
def test_a_subclass_s_pickle_of_format_1_opens():
    everything = pickle.loads(gzip.decompress((FIXTURES / "format1_everything.pickle.gz").read_bytes()))
    pickled, _ = everything["pickles"]["forest"]
    mine = AsMine(io.BytesIO(pickled)).load()
    assert (type(mine), mine.bags, mine.max_fpr) == (Mine, "auto", 0.2)
    assert (mine.predict(FRAME) == pickle.loads(pickled).predict(FRAME)).all()

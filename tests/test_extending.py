"""The class and the player of docs/development.md, as a reader would run them."""

import re

import pytest
import torch

import torchboost as tb
from tests.helpers import ROOT, cancer, close

CODE = "".join(re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "development.md").read_text(), re.DOTALL))


@pytest.fixture(scope="module")
def page():
    exec(CODE, names := {})
    return names


def test_the_examples_use_nothing_private():
    assert not re.search(r"\._[a-z]|torchboost\.", CODE)


def test_the_player_separates_a_table_with_any_class_and_resumes(page, tmp_path, monkeypatch):
    X, y = cancer()
    for number, hypotheses in enumerate([tb.Trees(X, depth=2), tb.Stumps(X)]):
        ensemble = page["adaboost"](hypotheses, y, checkpoint=tmp_path / str(number))
        assert torch.equal(ensemble.predict(X), y)
    monkeypatch.setattr(type(tb.Search.of(hypotheses, y)), "scan_at_costs", None)
    assert torch.equal(page["adaboost"](hypotheses, y, checkpoint=tmp_path / "1").weights, ensemble.weights)


def test_the_fast_search_gives_the_plain_one_s_value_in_fewer_rounds(page, monkeypatch):
    y = (torch.rand(200, generator=torch.Generator().manual_seed(0)) > 0.5).long()
    thresholds = page["Thresholds"](200)
    fast = tb.boost(thresholds, y, method="lp")
    assert tb.Search.of(thresholds, y).best(torch.rand(1, 200, 2).double(), count=9).ids.shape == (1, 9)
    monkeypatch.delattr(page["Thresholds"], "bind")
    plain = tb.boost(thresholds, y, method="lp")
    close(fast.upper, plain.upper, 1e-7)
    assert fast.rounds < plain.rounds

"""Memory, forks and read-only installs. Each case that needs a fresh process gets one."""

import numpy as np
import pytest
import torch

import torchboost as tb
from tests.helpers import noisy_table, run_python
from torchboost.runtime import memory
from torchboost_bench.harness.peaks import added_memory


def peak(work):
    added = added_memory(work)
    if added is None:
        pytest.skip("the peak cannot be read on this system")
    return added


def test_a_long_history_keeps_the_budget_beyond_the_result_s_stated_size():
    X, y = noisy_table(100)
    stumps = tb.Stumps(X)
    costs = tb.binary_costs(1, torch.linspace(1, 2, 2000))
    rounds = 400
    tb.boost(stumps, y, costs[:200], rounds=40)
    assert (
        peak(lambda: tb.boost(stumps, y, costs, rounds=rounds, tol=0, memory=2e7)) < 2e7 + 32 * 2000 * rounds
    )


@pytest.mark.parametrize(("rows", "features", "classes"), [(500, 4000, 2), (5000, 8, 60)])
def test_the_classifier_stays_within_twice_the_documented_formula(rows, features, classes):
    X, y = noisy_table(rows, features, classes)
    scores, depth = (1, 4) if classes == 2 else (classes, 8)
    growing = 2560 * 2**depth * max(8, features // 2) * (2 * scores + 2)
    formula = 2 * rows * features + rows * (20 * scores + 40) + growing + 2 * 2**depth * (8 * scores + 64)
    model = tb.BoostClassifier(max_iter=2, early_stopping=False).fit(X[:100, :8], np.arange(100) % 3)
    assert peak(lambda: model.fit(X, y)) < 2 * formula


def test_the_matrix_of_a_pool_file_is_indexed_and_multiplied_within_the_budget(tmp_path):
    chunk = torch.rand(4096, 4096, generator=torch.Generator().manual_seed(0)) < 0.5
    tb.Pool.write(tmp_path / "pool", [chunk] * 256)  # 2**20 x 4,096, or 537 MB
    y, q, ids = chunk[7], torch.rand(4096), torch.arange(7, 2**20, 4096)
    tb.Pool(chunk).mistakes(y) @ q  # loads the kernels
    matrix = tb.Pool.open(tmp_path / "pool", memory=1e8).mistakes(y, tb.binary_costs(1, [1, 2]))

    def use():
        expected = (chunk[7] != chunk[8]) * (1 + y * torch.tensor([[0], [1]]))
        assert torch.allclose((matrix @ q)[:, ids + 1], (expected * q).double().sum(1, keepdim=True))
        assert (matrix[..., ids + 1, :].dense() == expected[:, None]).all()

    assert peak(use) < 1e8
    (tmp_path / "pool").unlink()


def test_too_many_classes_or_games_are_refused_before_memory_is_taken():
    def refuse():
        with pytest.raises(ValueError, match="classes has 10,000 labels, and the limit is 255"):
            tb.BoostClassifier(classes=range(10_000)).fit([[0], [1]], [0, 1])
        with pytest.raises(MemoryError, match="solving 10,000,000,000 games needs"):
            tb.solve_game(torch.eye(3).expand(10**10, 3, 3))

    assert peak(refuse) < 1e8


def test_a_model_fitted_on_two_threads_predicts_in_a_forked_child():
    script = """
import os, signal, numpy as np, torch, torchboost as tb
torch.set_num_threads(2)
X = np.random.default_rng(0).normal(size=(100_000, 3))
model = tb.BoostClassifier(max_iter=3).fit(X, X[:, 0] > 0)
expected = model.predict_proba(X)
if not os.fork():
    signal.alarm(30)
    os._exit(int(not np.array_equal(model.predict_proba(X), expected)))
print(os.wait()[1])
"""
    assert run_python("-c", script).strip() == "0"


def test_kernels_compile_afresh_where_no_cache_can_be_written():
    script = """
import numba.core.caching as caching, torchboost as tb
def refuse(locator):
    raise PermissionError
caching._CacheLocator.ensure_cache_path = refuse
print(tb.Pool([[1, 0, 1]]).predict([0]).tolist())
"""
    assert run_python("-c", script).strip() == "[[1, 0, 1]]"


def test_the_budget_of_a_gpu_leaves_out_what_is_already_on_it(monkeypatch):
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda device: (3000, 16_000))
    monkeypatch.setattr(torch.cuda, "memory_reserved", lambda device: 9000)
    monkeypatch.setattr(torch.cuda, "memory_allocated", lambda device: 8000)
    assert memory.budget(None, torch.device("cuda")) == 3000

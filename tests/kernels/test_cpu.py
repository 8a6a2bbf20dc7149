import multiprocessing
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import torchboost as tb
from tests.helpers import cancer, run_python, same_result
from torchboost_kernels import MAX_WEIGHT, check, dispatch
from torchboost_kernels.arithmetic.reference import exp2
from torchboost_kernels.pool.sums import pack, pool_sums, unpack
from torchboost_kernels.stumps.histogram import histogram


@pytest.mark.parametrize(("points", "threads"), [(1, 1), (33, 2), (5003, 1), (70_001, 3)])
def test_numba_agrees_with_the_reference(points, threads, set_threads):
    set_threads(threads)
    assert {case.check("cpu") for case in check.cases(points)} == {"numba"}


def test_a_wrong_kernel_fails_its_check(monkeypatch):
    from torchboost_kernels.pool.sums import cpu

    monkeypatch.setattr(cpu, "sums_by_shuffles", lambda bits, weights, sums: sums.fill(1))
    with pytest.raises(AssertionError):
        next(case for case in check.cases(64) if "pool sums" in case.name).check("cpu")


@given(st.sampled_from([1, 31, 33, 1100, 4200]), st.sampled_from([1, 9, 64, 4097, 8300]), st.integers(1, 90))
def test_pool_sums_are_the_integer_product(hypotheses, points, problems):
    labels = torch.randint(2, (min(hypotheses, 2**23 // points), points), dtype=torch.uint8)
    weights = torch.randint(-MAX_WEIGHT, MAX_WEIGHT + 1, (problems, points), dtype=torch.int32)
    labels[0] = 1
    weights[0] = MAX_WEIGHT
    bits = pack(labels)[None]
    assert torch.equal(
        pool_sums(bits, weights)[:, : len(labels)].double(), weights.double() @ labels.double().T
    )
    assert torch.equal(unpack(bits, torch.arange(len(labels)), points), labels)


@pytest.mark.parametrize("channels", [1, 2])
def test_a_bin_of_more_than_2_to_the_24_rows_is_exact(channels):
    rows = 2**24 + 5
    values = torch.full((channels, rows), MAX_WEIGHT, dtype=torch.int32)
    sums = histogram(torch.ones(1, rows, dtype=torch.uint8), values, None, (1, 2))
    assert sums[0, 0, 1].tolist() == [rows * MAX_WEIGHT] * channels


@pytest.mark.parametrize(
    ("threads", "problems"), [(2, 48), (2, 61), (3, 5), (4, 1), (4, 8), (4, 72), (4, 96)]
)
def test_threads_share_a_histogram_within_the_footprint_of_stumps(threads, problems, set_threads):
    set_threads(threads)
    bins = torch.randint(256, (60, 20_003), dtype=torch.uint8)
    values = torch.randint(-MAX_WEIGHT, MAX_WEIGHT, (problems, 20_003), dtype=torch.int32)
    expected = [torch.zeros(256, problems).long().index_add_(0, row.long(), values.T.long()) for row in bins]
    assert torch.equal(histogram(bins, values, None, (1, 256))[0], torch.stack(expected))

    footprint = tb.Search.of(tb.Stumps(bins.T), bins[0] % 2, None).footprint()
    tracemalloc.start()
    histogram(bins, values, None, (1, 256))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak <= footprint.shared + problems * footprint.each


def test_the_power_of_two_is_accurate():
    exponents = torch.linspace(-90, 19, 100_001)
    assert (exp2(exponents).double() / exponents.double().exp2() - 1).abs().max() < 3e-7


def test_the_variable_forces_the_reference_which_gives_the_same_model(monkeypatch):
    X, y = cancer()
    costs = tb.binary_costs(1, [0.2, 3])
    results = {}
    for path in ("numba", "reference"):
        dispatch.calls.clear()
        results[path] = tb.boost(tb.Stumps(X), y, costs, rounds=100)
        assert {taken for _, taken in dispatch.calls} == {path}
        monkeypatch.setenv(dispatch.VARIABLE, "reference")
    same_result(*results.values())
    monkeypatch.setenv(dispatch.VARIABLE, "fast")
    with pytest.raises(ValueError, match="TORCHBOOST_KERNELS is 'fast'"):
        tb.Stumps(X)


@pytest.mark.parametrize(("features", "names"), [("", ("screen", "pool sums")), ("+avx,+avx2", ("screen",))])
def test_narrower_vectors_get_the_same_answers(features, names, tmp_path):
    if features and torch.backends.cpu.get_cpu_capability() not in ("AVX2", "AVX512"):
        pytest.skip("needs AVX2")
    script = (
        "from torchboost_kernels import check\n"
        f"print({{case.check('cpu') for case in check.cases() if case.name.startswith({names})}})"
    )
    variables = {
        "NUMBA_CPU_NAME": "generic",
        "NUMBA_CPU_FEATURES": features,
        "NUMBA_CACHE_DIR": str(tmp_path),
    }
    assert run_python("-c", script, **variables).strip() == "{'numba'}"


@pytest.mark.filterwarnings("ignore:.*fork")
def test_kernels_survive_concurrent_callers_and_a_fork(set_threads):
    set_threads(2)
    bits = torch.randint(256, (1, 128, 2048, 32), dtype=torch.uint8)
    weights = torch.ones(1, 16384, dtype=torch.int32)
    expected = pool_sums(bits, weights)
    with ThreadPoolExecutor(4) as threads:
        assert all(threads.map(lambda _: torch.equal(pool_sums(bits, weights), expected), range(16)))
    child = multiprocessing.get_context("fork").Process(
        target=lambda: exit(int(not torch.equal(pool_sums(bits, weights), expected)))
    )
    child.start()
    child.join(60)
    child.kill()
    assert child.exitcode == 0

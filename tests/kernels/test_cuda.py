"""The CUDA path without a GPU: interpreted, compiled, and watched for waits on the host. With one: run."""

import json

import pytest
import torch
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only

import torchboost as tb
from tests.helpers import noisy_table, random_pool, run_python
from torchboost.boosting.forest_player import ForestPlayer, Recipe, Rows
from torchboost.boosting.game.hedge_player import HedgePlayer
from torchboost.boosting.game.problems import Problems
from torchboost.runtime.memo import afresh
from torchboost.runtime.shards import ALONE
from torchboost_kernels import dispatch

pytest.importorskip("triton")
TRITON = {"TRITON_INTERPRET": "1", "TORCHBOOST_KERNELS": "triton"}


def stage(name, device, folder, **variables):
    run_python("-m", "bench.gpu", name, "--quick", "--device", device, "--output", folder, **variables)
    return {
        result["name"]: result
        for result in json.loads((folder / name / "results.json").read_text())["results"]
    }


@pytest.mark.emulated
def test_interpreted_kernels_agree_with_the_reference():
    results = json.loads(run_python("-m", "torchboost", "check", "--json", "--device", "cpu", **TRITON))[
        "results"
    ]
    assert all(result["passed"] for result in results)
    for family in ("pool sums", "histogram", "Hedge", "forest", "simplex"):
        assert {result["path"] for result in results if result["kernel"].startswith(family)} == {"triton"}


@pytest.mark.emulated
def test_every_tile_size_gives_the_same_integers():
    script = """
import triton
from torchboost_kernels import check
from torchboost_kernels.histogram import triton as histograms
from torchboost_kernels.pool import triton as pools
count = 0
for tuner, tiles, words in (
    (pools._pool_sums, pools.TILES, ("sums, 7",)),
    (histograms._by_either, histograms.PRODUCT_TILES + histograms.ATOMIC_TILES, ("19 problems", "by class")),
):
    for tile in tiles:
        tuner.configs = [triton.Config({name: size for name, size in tile.items() if name != "warps"})]
        chosen = [case for case in check.cases(300) if any(word in case.name for word in words)]
        count += sum(case.check("cpu") == "triton" for case in chosen)
print(count)
"""
    assert int(run_python("-c", script, **TRITON)) == 4 + 5 * 2


@pytest.mark.emulated
def test_whole_fits_in_the_interpreter_give_the_cpu_s_models(tmp_path):
    results = stage("fits", "cpu", tmp_path, **TRITON)
    assert len(results) == 13
    assert all(result["met"] for result in results.values())


@pytest.mark.filterwarnings("ignore:TRITON_DEFAULT_FP_FUSION")
@pytest.mark.parametrize("architecture", [80, 90])
@pytest.mark.emulated
def test_every_launch_compiles_without_spills(architecture):
    from tests.kernels.compile_for_gpu import compiled, launches

    names = set()
    for function, signature, constants, options in launches():
        spilled, ptx = compiled(function, signature, constants, options, architecture)
        assert spilled == 0, (function.__name__, constants)
        assert ("mma" in ptx) == (function.__name__ == "_pool_sums" or bool(constants.get("PRODUCT")))
        names.add(function.__name__)
    assert names == {
        "_split_weights",
        "_pool_sums",
        "_histogram",
        "_weigh",
        "_charge",
        "_adapt",
        "_forest_sums",
        "_simplex",
    }


@pytest.mark.emulated
def test_launches_compile_when_triton_turns_sizes_of_one_into_constants():
    from tests.kernels.compile_for_gpu import compiled, launches

    for function, signature, constants, options in {
        (launch[0].__name__, launch[2].get("PRODUCT")): launch for launch in launches()
    }.values():
        ones = {
            name: 1
            for name, kind in signature.items()
            if kind == "i32" and name not in function.do_not_specialize
        }
        assert (
            ".entry"
            in compiled(
                function, signature | dict.fromkeys(ones, "constexpr"), constants | ones, options, 90
            )[1]
        )


class NoTransfers(TorchDispatchMode):
    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **(kwargs or {}))
        assert function is not torch.ops.aten._to_copy.default or result.device == args[0].device, (
            "a copy between devices"
        )
        assert not str(function).startswith(("aten.nonzero", "aten.bincount", "aten.unique")), (
            f"{function} waits"
        )
        return result


def on_a_fake_device(root, play):
    """Move every tensor under `root` to a device that has no values, so that any wait for one raises."""
    mode = FakeTensorMode()
    seen = set()

    def fake(tensor):
        with mode:
            return torch.empty(tensor.shape, dtype=tensor.dtype, device="meta")

    def move(item):
        is_ours = type(item).__module__.startswith("torchboost") and hasattr(item, "__dict__")
        if is_ours and id(item) not in seen:
            seen.add(id(item))
            for name, value in list(vars(item).items()):
                move(value)
                if name == "_segments":
                    [move(segment) for segment in value]
                vars(item)[name] = (
                    torch.device("meta") if name == "_device" else tree_map_only(torch.Tensor, fake, value)
                )

    move(root)
    dispatch.calls.clear()
    with mode, NoTransfers():
        play()
    return {name for name, _ in dispatch.calls}


@pytest.fixture(params=["reference", "triton"])
def path(request, monkeypatch):
    from triton.runtime.autotuner import Autotuner
    from triton.runtime.jit import JITFunction

    for launcher in (JITFunction, Autotuner):
        monkeypatch.setattr(launcher, "run", lambda *_, **__: None)
    return request.param


@pytest.mark.parametrize("kind", ["stumps", "stumps3", "slack", "trees", "pool", "pool3", "working set"])
def test_a_round_never_waits_for_the_host(kind, path):
    classes = 3 if kind.endswith("3") else 2
    if kind.startswith(("pool", "working")):
        predictions, y = random_pool(8200 if kind == "working set" else 40, 30, classes)
        source = tb.Pool(predictions)
    else:
        X, y = noisy_table(30, 3, classes)
        source = tb.Trees(X, depth=2) if kind == "trees" else tb.Stumps(X)
    task = source._task(y, (1 - torch.eye(classes)).expand(2, -1, -1))
    oracle = source._for_run(task)
    problems = Problems.of(task.costs, torch.full((2,), 0.5).double(), [0.2 * (kind == "slack"), 0.0])
    player = HedgePlayer(oracle, oracle._responder(task, afresh, True), task.labels, problems, 0.01)
    player.advance(1)
    player.review()

    def play():
        with dispatch.forced(path):
            player.advance(2)

    assert {"weigh", "charge", "adapt"} <= on_a_fake_device(player, play)


def test_a_logistic_round_never_waits_for_the_host(path):
    rows = Rows(torch.randint(9, (12, 50), dtype=torch.uint8), torch.arange(50).byte() % 3, torch.ones(50))
    recipe = Recipe(3, 0.1, 1, 1, 8, 0)
    start = torch.zeros(3).double()
    player = ForestPlayer(rows, rows, width=9, start=start, recipe=recipe, shards=ALONE, memo=afresh)

    def play():
        with dispatch.forced(path):
            player.advance(2)

    assert {"gradients", "histogram", "forest_sums"} <= on_a_fake_device(player, play)


@pytest.mark.parametrize(
    "wait", [lambda x: x.sum().item(), lambda x: x.cpu(), lambda x: x[x > 0], lambda x: x + torch.ones(3)]
)
def test_the_guard_notices_waits_and_mixed_devices(wait):
    hedge = tb.Hedge(3)
    with pytest.raises((AssertionError, RuntimeError)):
        on_a_fake_device(hedge, lambda: wait(hedge._weights))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("name", ["kernels", "fits"])
def test_on_a_gpu(name, tmp_path):
    assert all(result["met"] for result in stage(name, "cuda", tmp_path).values())

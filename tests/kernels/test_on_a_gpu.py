"""What only a real GPU can show. tests/gpu has the checks that need none."""

import json

import pytest
import torch

from tests.helpers import run_python


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("stage", ["kernels", "fits"])
def test_a_gpu_agrees_with_the_cpu(stage, tmp_path):
    run_python("-m", "bench.gpu", stage, "--quick", "--device", "cuda", "--output", tmp_path)
    results = json.loads((tmp_path / stage / "results.json").read_text())["results"]
    assert results
    assert all(result["met"] for result in results)

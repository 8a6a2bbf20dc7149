"""The CUDA C++ itself, run on the host: against the reference, and under the sanitizers."""

import pytest

from tests.gpu import host
from tests.gpu.sources import FOLDERS, cases_of, planted, text_of
from torchboost_kernels import dispatch


@pytest.mark.parametrize(("architecture", "points"), [(75, 5003), (80, 1), (90, 20_011), (120, 33)])
def test_every_kernel_gives_the_reference_s_bits(architecture, points, install):
    launched = set()
    device = install(architecture, lambda launch: launched.add(launch.name))
    with dispatch.forced("cuda"):
        assert {case.check(device) for folder in FOLDERS for case in cases_of(folder, points)} == {"cuda"}
    assert launched == {name for folder in FOLDERS for name in host.kernels_in(text_of(folder))}


def launches_of(folder, install):
    records = []
    device = install(75, lambda launch: records.append(host.recorded(launch)))
    with dispatch.forced("cuda"):
        for case in cases_of(folder):
            case.run(device)
    assert records
    return records


@pytest.mark.parametrize("sanitizer", ["thread", "address"])
@pytest.mark.parametrize("folder", FOLDERS)
def test_the_sanitizers_find_nothing(folder, sanitizer, install):
    assert host.complaint(text_of(folder), sanitizer, launches_of(folder, install)) is None


@pytest.mark.parametrize(
    ("right", "wrong", "sanitizer", "words"),
    [
        ("    __syncthreads();\n    fetch(", "    fetch(", "thread", "data race"),
        (
            "const int before = atomicAdd(cell, value);",
            "const int before = *cell; *cell = before + value;",
            "thread",
            "data race",
        ),
        ("point < fetched_end ?", "fetched_end ?", "address", "heap-buffer-overflow"),
        ("    fetch(first + run);", "    if (threadIdx.x == 40) return;", "address", "different barriers"),
    ],
    ids=["no barrier", "no atomic", "no bounds check", "a thread that leaves early"],
)
def test_planted_bugs_are_found(right, wrong, sanitizer, words, install):
    text = planted(text_of("stumps.histogram"), right, wrong)
    assert words in host.complaint(text, sanitizer, launches_of("stumps.histogram", install))

import errno
import io
import sys

import numba
import numpy as np
import pytest
from numba.core.caching import IndexDataCacheFile

from tests.helpers import run_python
from torchboost_kernels.compiler import inline, jit, out_of_line


def doubled(number):
    return 2 * number


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    return tmp_path


@pytest.mark.parametrize("ending", ["nbi", "nbc"])
def test_a_truncated_file_is_compiled_afresh_and_mended(folder, ending):
    assert jit(doubled)(1) == 2
    (file,) = folder.rglob(f"*.{ending}")
    file.write_bytes(file.read_bytes()[:40])
    assert jit(doubled)(2) == 4
    again = jit(doubled)
    assert again(3) == 6
    assert sum(again.stats.cache_hits.values()) == 1


def test_a_full_disk_stops_nothing_and_leaves_no_index(folder, monkeypatch):
    def fail(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(IndexDataCacheFile, "_save_data", fail)
    assert jit(doubled)(1) == 2
    assert not list(folder.rglob("*.nbi"))


def test_a_change_to_a_helper_s_constant_is_compiled(tmp_path):
    (package := tmp_path / "own").mkdir()
    (package / "helper.py").write_text("from .constants import FACTOR")
    (package / "kernel.py").write_text(
        "from torchboost_kernels.compiler import jit\nfrom .helper import FACTOR\nprint(jit(lambda: FACTOR)())"
    )
    for factor in "2", "30":
        (package / "constants.py").write_text(f"FACTOR = {factor}")
        assert run_python("-m", "own.kernel", cwd=tmp_path).strip() == factor
    assert list(package.rglob("*.nbc"))


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.parametrize("stream", [Terminal, io.StringIO])
def test_a_terminal_is_told_of_compiling_but_not_of_loading(folder, monkeypatch, stream):
    said = []
    for _ in range(2):
        monkeypatch.setattr(sys, "stderr", stream())
        assert jit(doubled)(1) == 2
        said.append("Compiling" in sys.stderr.getvalue())
    assert said == [stream is Terminal, False]


def test_a_kernel_compiles_with_no_standard_error(folder, monkeypatch):
    monkeypatch.setattr(sys, "stderr", None)
    assert jit(doubled)(1) == 2


def test_a_kernel_is_plain_python_if_numba_is_turned_off(monkeypatch):
    monkeypatch.setattr(numba.config, "DISABLE_JIT", True)
    assert jit(doubled)("a") == "aa"


def test_ctrl_c_in_a_callback_of_llvm_is_not_lost(folder, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    kernel = jit(doubled)
    monkeypatch.setattr(kernel.targetctx.codegen()._engine._ee, "_object_cache_notify", interrupt)
    with pytest.raises(KeyboardInterrupt):
        kernel(1)
    monkeypatch.undo()
    assert kernel(1) == 2


def test_a_kernel_serves_python_and_other_kernels(folder):
    inner = jit(doubled)
    outer = jit(lambda number: inner(number) + 1)
    assert outer(3) == 7
    assert not inner.signatures  # it got no machine code of its own
    assert inner(3) == 6


@pytest.mark.parametrize(("declare", "is_called"), [(inline, False), (out_of_line, True)])
def test_even_a_tiny_helper_is_called_if_it_is_declared_out_of_line(folder, declare, is_called):
    helper = declare(doubled)
    kernel = jit(lambda number: helper(number) + 1)
    assert kernel(3) == 7
    calls = [line for line in kernel.inspect_llvm(kernel.signatures[0]).splitlines() if " call " in line]
    assert any("doubled" in line for line in calls) == is_called


def shifted(values):
    copy = np.zeros((2, len(values)))
    copy.reshape(-1)[: len(values)] = values
    return copy[0] + max(1, len(values))


def test_a_user_s_own_numba_code_works_after_a_kernel_that_has_the_same_helpers(folder):
    values = np.arange(3.0)
    assert jit(shifted)(values).tolist() == [3, 4, 5]
    theirs = numba.njit(shifted)
    assert theirs(values).tolist() == [3, 4, 5]
    assert "optnone" not in theirs.inspect_llvm(theirs.signatures[0])


def test_a_kernel_aligns_its_stack_to_a_cache_line(folder):
    kernel = jit(doubled)
    assert kernel(1) == 2
    assert "alignstack=64" in kernel.inspect_llvm(kernel.signatures[0])

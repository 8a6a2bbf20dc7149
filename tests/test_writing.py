"""Writing an output in the place of whatever is there."""

import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from torchboost.runtime import files


def write(path, content):
    with files.replacing(path) as file:
        file.write(content)


@pytest.mark.parametrize("mode", [0o600, 0o664])
def test_a_file_keeps_its_mode(mode, tmp_path):
    path = tmp_path / "model"
    path.touch()
    path.chmod(mode)
    write(path, b"new")
    assert (path.read_bytes(), path.stat().st_mode & 0o777) == (b"new", mode)


def test_a_named_pipe_is_written_to(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with ThreadPoolExecutor() as threads:
        received = threads.submit(pipe.read_bytes)
        write(pipe, b"rows")
        assert (received.result(10), pipe.is_fifo()) == (b"rows", True)


def test_a_full_disk_is_reported_with_the_name_of_the_file_which_stays_whole(tmp_path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    write(tmp_path / "model", b"old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=r"cannot write .*model: No space left"):
        write(tmp_path / "model", b"new")
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"model": b"old"}


def test_a_killed_writer_s_partial_file_is_removed_and_a_live_one_s_is_not(tmp_path):
    path = tmp_path / "run[1]"
    program = (
        "import os, sys; from torchboost.runtime import files\n"
        "with files.replacing(sys.argv[1]) as file: file.write(b'half'); file.flush(); os.kill(os.getpid(), 9)"
    )
    assert subprocess.run([sys.executable, "-c", program, path], check=False).returncode == -signal.SIGKILL
    assert len(list(tmp_path.iterdir())) == 1
    with files.replacing(path) as slow:
        slow.write(b"slow")
        slow.flush()
        write(path, b"quick")
    assert {each.name: each.read_bytes() for each in tmp_path.iterdir()} == {"run[1]": b"slow"}

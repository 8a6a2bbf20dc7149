import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch

import torchboost as tb
from tests.helpers import environment, run_python, same_result
from tests.scale import worker
from torchboost.cli import main
from torchboost_kernels import dispatch

LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}


def launch(mode, ranks, folder):
    commands = [
        [sys.executable, worker.__file__, mode, str(rank), str(ranks), folder] for rank in range(ranks)
    ]
    processes = [
        subprocess.Popen(
            command, env=environment(**LOOPBACK), stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        )
        for command in commands
    ]
    try:
        return [(process.communicate(timeout=200)[0], process.returncode) for process in processes]
    finally:
        for process in processes:
            process.kill()


@pytest.fixture(scope="module")
def alone():
    return worker.everything()


@pytest.mark.parametrize("ranks", [2, 3])
def test_uneven_shards_give_exactly_the_one_process_results(ranks, alone, tmp_path):
    for output, code in launch("same", ranks, tmp_path):
        assert code == 0, output
    for rank in range(ranks):
        torch.testing.assert_close(torch.load(tmp_path / f"{rank}.pt"), alone, rtol=0, atol=0)


def test_bad_input_or_a_death_stops_the_others_and_the_checkpoint_resumes(tmp_path):
    first, dead, last = launch("fail", 3, tmp_path)
    assert dead == ("y[1] is nan; a label is missing\n", 9)
    for output, code in (first, last):
        assert code != 0
        assert "rank 1 cannot go on: y[1] is nan" in output
        assert "lost contact with another rank" in output
    dispatch.calls.clear()
    resumed = worker.long_run(0, 1, None, tmp_path / "run")  # on another number of ranks, too
    assert dispatch.calls["best_stump", "numba"] < 60
    same_result(resumed, worker.long_run(0, 1, None, None))


@pytest.mark.parametrize(
    "command", [["sweep", "--rounds", "20", "--fn", "1", "2"], ["fit", "--rounds", "10", "--max-fpr", "0.1"]]
)
def test_under_torchrun_one_rank_prints_the_one_process_report(command, tmp_path, monkeypatch, capsys):
    X, y = worker.sorted_table(2)
    frame = pd.DataFrame(X).add_prefix("x").assign(word=np.where(X[:, 0] > 1, "high", "low"))
    frame.assign(y=y).to_csv(tmp_path / "table.csv", index=False)
    arguments = [command[0], "table.csv", "--target", "y", "--json", "--device", "cpu", *command[1:]]
    launcher = [
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--rdzv-backend=c10d",
        "--rdzv-endpoint=127.0.0.1:0",
        "--local-addr=127.0.0.1",
    ]
    shared = json.loads(run_python(*launcher, "-m", "torchboost", *arguments, cwd=tmp_path, **LOOPBACK))
    model = tb.load(tmp_path / "model.safetensors") if command[0] == "fit" else None
    monkeypatch.chdir(tmp_path)
    assert main(arguments) == 0
    assert shared == json.loads(capsys.readouterr().out)
    assert model is None or np.array_equal(
        model.predict_proba(frame), tb.load("model.safetensors").predict_proba(frame)
    )

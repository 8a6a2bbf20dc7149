import json
import warnings

import numpy as np
import pandas as pd
import pytest

from torchboost.cli import main


class Commands:
    def __init__(self, capsys):
        self.capsys = capsys

    def text(self, line, *more):
        with warnings.catch_warnings():
            warnings.simplefilter("default", UserWarning)  # a command prints them, as part of its output
            code = main([*line.split(), *more])
            streams = self.capsys.readouterr()
        assert code == 0, streams.err
        return streams.out

    def json(self, line, *more):
        return json.loads(self.text(line, *more, "--json"))

    def error(self, line, *more):
        code = main([*line.split(), *more])
        streams = self.capsys.readouterr()
        assert (code, streams.out) == (2, "")
        return streams.err


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Commands(capsys)


@pytest.fixture
def loans(run):
    generator = np.random.default_rng(0)
    income = generator.normal(50, 15, 400).round(2)
    job = generator.choice(["cook", "nurse", "café"], 400)
    late = np.where(income + 20 * (job == "cook") + generator.normal(0, 8, 400) < 50, "yes", "no")
    frame = pd.DataFrame(
        {
            "income": np.where(np.arange(400) % 17, income, np.nan),
            "job": job,
            "years": generator.integers(30, size=400),
            "late": late,
        }
    )
    frame.to_csv("loans.csv", index=False)
    return frame

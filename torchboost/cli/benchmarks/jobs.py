"""Whole jobs, as a user waits for them."""

import json
import os
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from sklearn.ensemble import AdaBoostClassifier

import torchboost as tb
from bench import ROOT

from . import data
from .measure import Bench, Result, installed, require


def python(*arguments: str, **environment: str) -> str:
    paths = {
        "PYTHONPATH": os.pathsep.join([str(ROOT), str(ROOT / "kernels")]),
        "OMP_NUM_THREADS": str(torch.get_num_threads()),
    }
    done = subprocess.run(
        [sys.executable, *arguments], env=os.environ | paths | environment, capture_output=True, text=True
    )
    require(done.returncode == 0, f"the command succeeds, but it printed: {done.stderr[-2000:]}")
    return done.stdout


def certificates(bench: Bench) -> Iterator[Result]:
    X, y = data.cancer()
    features = torch.from_numpy(X).to(bench.device)
    require(tb.boost(tb.Stumps(features), y, tol=1).boostable, "the table is boostable")
    staged = AdaBoostClassifier(n_estimators=200, random_state=0).fit(X, y).staged_score(X, y)
    needed = next(count for count, score in enumerate(staged, 1) if score == 1)
    contenders = {
        "torchboost": lambda: tb.boost(tb.Stumps(features), y, tol=1),
        "scikit-learn's AdaBoost": lambda: AdaBoostClassifier(n_estimators=needed, random_state=0).fit(X, y),
    }
    yield bench.race("no training error on the breast-cancer table, with binning", contenders).against(
        "scikit-learn's AdaBoost"
    )
    stumps = tb.Stumps(features)
    count = 10 * bench.sizes["rounds"]
    yield bench.race(
        "a round on that table", {"torchboost": (lambda: tb.boost(stumps, y, rounds=count, tol=0), count)}
    )


def noisy_sweep(bench: Bench) -> Iterator[Result]:
    """Decisions for 64 costs on noisy data, where one fit and shifted thresholds is the cheap way."""
    rows = bench.sizes["rows"]
    trees = bench.sizes["trees"]
    lightgbm = installed("lightgbm")
    X, y = data.table(rows + rows // 4)
    train, test = np.split(X, [rows])
    known, truth = np.split(y, [rows])
    costs = tb.binary_costs(1, data.ratios(64))
    answers = {}

    def classifier() -> None:
        model = tb.BoostClassifier(max_iter=trees, early_stopping=False, device=bench.device).fit(
            train, known
        )
        answers["classifier"] = model.sweep(test, truth, costs).cost

    def paid(decisions: np.ndarray) -> np.ndarray:
        return costs.numpy()[np.arange(64)[:, None], decisions, truth].mean(1)

    def vote() -> None:
        stumps = tb.Stumps(torch.from_numpy(train).to(bench.device))
        answers["vote"] = paid(tb.fit_vote(stumps, known, costs).predict(test).numpy())

    def shifted() -> None:
        settings = {
            "objective": "binary",
            "max_depth": 4,
            "num_leaves": 16,
            "lambda_l2": 30,
            "feature_fraction": 0.5,
            "num_threads": torch.get_num_threads(),
            "verbose": -1,
        }
        chances = lightgbm.train(settings, lightgbm.Dataset(train, known), trees).predict(test)
        answers["LightGBM"] = paid((chances > 1 / (1 + data.ratios(64).numpy()[:, None])).astype(int))

    contenders = {
        "BoostClassifier": classifier,
        "LightGBM, shifted thresholds": lightgbm and shifted,
        "a vote of stumps": vote,
    }
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "the model does not beat")
        result = bench.race(
            f"64 costs on {rows:,} noisy rows, {trees} rounds", contenders, repeats=min(3, bench.repeats)
        )
    result.figures |= {f"held-out cost, {name}": float(cost.mean()) for name, cost in answers.items()}
    yield result.against("LightGBM, shifted thresholds")


def commands(bench: Bench) -> Iterator[Result]:
    def command(*arguments: str, **environment: str) -> str:
        return python("-m", "torchboost", *arguments, **environment)

    result = bench.race("torchboost --help", {"torchboost": lambda: command("--help")}, warm=False)
    yield result.aim("under 0.5 s", result.seconds < 0.5)
    with tempfile.TemporaryDirectory() as folder:
        demo = "demo", "--json", "--plot", f"{folder}/demo.png", "--device", str(bench.device)
        require(
            all(entry["verdict"] == "BOOSTABLE" for entry in json.loads(command(*demo))["results"]),
            "every ratio is boostable",
        )
        result = bench.race(
            "torchboost demo",
            {"torchboost": lambda: command(*demo)},
            repeats=min(3, bench.repeats),
            warm=False,
        )
        yield result.aim("under 30 s", result.seconds < 30)
        if bench.repeats > 1:
            caches = {
                name: f"{folder}/{name}" for name in ("NUMBA_CACHE_DIR", "TRITON_CACHE_DIR", "MPLCONFIGDIR")
            }
            result = bench.race(
                "a first-ever demo, with compilation",
                {"torchboost": lambda: command(*demo, **caches)},
                repeats=1,
                warm=False,
            )
            yield result.aim("under 60 s", result.seconds < 60)
        if not installed("duckdb"):
            yield Result("torchboost sweep", figures={"skipped": "duckdb is not installed"})
            return
        X, y = data.table(bench.sizes["rows"])
        path = Path(folder, "table.csv")
        np.savetxt(
            path,
            np.column_stack([X, y]),
            "%.6g",
            ",",
            header=",".join([*(f"x{i}" for i in range(50)), "y"]),
            comments="",
        )
        sweep = (
            "sweep",
            str(path),
            "--target",
            "y",
            "--rounds",
            str(bench.sizes["rounds"]),
            "--device",
            str(bench.device),
        )
        name = f"torchboost sweep, a CSV of {len(X):,} x 50, 17 costs, {bench.sizes['rounds']} rounds"
        yield bench.race(
            name, {"torchboost": lambda: command(*sweep)}, repeats=min(3, bench.repeats), warm=False
        )

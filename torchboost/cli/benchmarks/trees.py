"""The classifier against LightGBM: speed on a large table, and held-out cost on public ones."""

import math
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy import ndarray
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split

import torchboost as tb

from . import data
from .measure import Bench, Result, installed, require

# file: target, columns to drop, and the cost matrices for the sorted labels
TABLES: dict[str, tuple[str, list[str], Any]] = {
    "german": ("class", [], lambda labels: tb.binary_costs(1, [1, 5, 20]).numpy()),
    "bank": ("y", ["duration"], lambda labels: tb.binary_costs(1, [1, 5, 20]).numpy()),
    "wine_white": ("quality", [], lambda labels: np.abs(labels[:, None] - labels)[None]),
    "satimage": (
        "class",
        [],
        lambda labels: ((1 - np.eye(len(labels))) * np.where(labels == 4, 10, 1))[None],
    ),
}


def fit(bench: Bench) -> Iterator[Result]:
    rows = bench.sizes["fit_rows"]
    trees = bench.sizes["trees"]
    lightgbm = installed("lightgbm")
    X, y = data.table(rows)
    models = {"torchboost": tb.BoostClassifier(max_iter=trees, early_stopping=False, device=bench.device)}
    same = {
        "n_estimators": trees,
        "max_depth": 4,
        "num_leaves": 16,
        "reg_lambda": 30,
        "colsample_bytree": 0.5,
        "n_jobs": torch.get_num_threads(),
        "verbose": -1,
    }
    for name, mode in ("LightGBM by row", "force_row_wise"), ("LightGBM by column", "force_col_wise"):
        models[name] = lightgbm and lightgbm.LGBMClassifier(**same, **{mode: True})
    if bench.on_gpu:
        models["torchboost on the CPU"] = tb.BoostClassifier(
            max_iter=trees, early_stopping=False, device="cpu"
        )
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "X does not have valid feature names")
        losses = [
            log_loss(y[:50_000], model.fit(X, y).predict_proba(X[:50_000]))
            for model in models.values()
            if model
        ]
        require(losses[0] <= min(1.05 * min(losses), 0.69), "our trees fit as well as the peer's")
        contenders = {name: model and (lambda model=model: model.fit(X, y)) for name, model in models.items()}
        result = bench.race(
            f"fit with binning, {rows:,} x 50, {trees} trees of depth 4",
            contenders,
            repeats=min(3, bench.repeats),
        )
        if (peak := result.timings["torchboost"].peak_bytes) is not None:  # type: ignore[union-attr]
            result.figures["added memory over the input's"] = peak / X.nbytes
        yield (
            result.against("torchboost on the CPU", target=10)
            if bench.on_gpu
            else result.against("LightGBM by row", "LightGBM by column", target=1)
        )
        contenders = {
            name: models[name] and (lambda name=name: models[name].predict_proba(X))
            for name in ("torchboost", "LightGBM by row")
        }
        yield bench.race("predicting those rows", contenders, repeats=min(3, bench.repeats)).against(
            "LightGBM by row"
        )


def quality(bench: Bench) -> Iterator[Result]:
    """Held-out cost over the best constant's: the mean of three stratified 70/30 splits, by the Bayes rule."""
    pandas = installed("pandas")
    lightgbm = installed("lightgbm")
    if bench.data is None or not (pandas and lightgbm):
        yield Result("held-out cost", figures={"skipped": "it needs --data FOLDER, pandas and LightGBM"})
        return
    every = []
    for name, (_, _, costs_for) in TABLES.items():
        frame, y, labels = public_table(bench.data, name)
        costs = costs_for(labels)
        shares = []
        for seed in range(3):
            train, test, known, truth = train_test_split(
                frame, y, test_size=0.3, stratify=y, random_state=seed
            )
            models = [
                tb.BoostClassifier(device=bench.device).fit(train, known),
                *lightgbms(lightgbm, train, known, seed),
            ]
            shares.append([relative_cost(model.predict_proba(test), truth, costs) for model in models])
        for matrix, figures in zip(costs, np.mean(shares, 0).T):
            every.append(figures)
            setting = f", a miss costs {matrix[0, 1]:g}" if len(labels) == 2 else ""
            yield Result(
                f"{name}{setting}",
                figures=dict(zip(("torchboost", "LightGBM regularised", "LightGBM defaults"), figures)),
            )
    ours, regularised, default = (math.exp(value) for value in np.log(every).mean(0))
    result = Result(
        "geometric mean of our cost",
        figures={"over regularised": ours / regularised, "over defaults": ours / default},
    )
    yield result.aim("at most 1.02, and below 1", ours <= 1.02 * regularised and ours < default)


def public_table(folder: Path, name: str) -> tuple[Any, ndarray, ndarray]:
    """A frame with its text as categories, each row's place among the labels, and the labels."""
    target, dropped, _ = TABLES[name]
    frame = installed("pandas").read_csv(folder / f"{name}.csv.gz").drop(columns=dropped)
    labels, y = np.unique(frame.pop(target), return_inverse=True)
    return frame.astype(dict.fromkeys(frame.select_dtypes(exclude="number"), "category")), y, labels


def lightgbms(lightgbm: Any, X: Any, y: ndarray, seed: int) -> list[Any]:
    shared = {"n_jobs": torch.get_num_threads(), "verbose": -1, "random_state": seed}
    train, held, known, truth = train_test_split(X, y, test_size=0.2, stratify=y, random_state=seed)
    careful = lightgbm.LGBMClassifier(
        n_estimators=1000,
        num_leaves=16,
        reg_lambda=10,
        colsample_bytree=0.5,
        learning_rate=0.05 if y.max() == 1 else 0.1,
        **shared,
    )
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*eval_set")
        careful.fit(
            train, known, eval_set=[(held, truth)], callbacks=[lightgbm.early_stopping(30, verbose=False)]
        )
    return [careful, lightgbm.LGBMClassifier(**shared).fit(X, y)]


def relative_cost(chances: ndarray, truth: ndarray, costs: ndarray) -> list[float]:
    return [
        matrix[(chances @ matrix.T).argmin(1), truth].mean() / matrix[:, truth].mean(1).min()
        for matrix in costs
    ]

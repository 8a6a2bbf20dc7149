"""The classifier's speed against its peers', on the same trees. Every fit is whole, with its binning."""

import dataclasses
from collections.abc import Iterator
from functools import partial

import numpy as np
import torch

import torchboost as tb

from . import data, peers
from .data import Table
from .machine import with_shares
from .measure import Bench, Work, require
from .peers import Fit, Forest, Predict
from .results import Result

_SMALL_TABLES = 1_000, 20_000  # rows
_CHECKED_ROWS = 50_000
_WARM_UP_ROWS = 1_000
_LONG_FIT = 2 * 10**8  # cells times trees
_ON_THE_CPU = "torchboost on the CPU"


def forest(bench: Bench) -> Iterator[Result]:
    recipe = Forest(bench.sizes["trees"])
    others = _usual_peers(bench, recipe)
    for table in _small_tables(bench):
        result, _ = _race_fits(bench, table, recipe, others, bench.repeats)
        yield result.against(*others, target=bench.cpu_target(1.5))


def _small_tables(bench: Bench) -> list[Table]:
    if bench.own_table:
        return [bench.own_table]
    rows = bench.sizes["rows"]
    counts = {rows} if "rows" in bench.own_sizes else {min(count, rows) for count in _SMALL_TABLES}
    return [data.titled_table(count, bench.sizes["features"]) for count in sorted(counts)]


def fit(bench: Bench) -> Iterator[Result]:
    table = bench.own_table or data.titled_table(bench.sizes["fit_rows"], bench.sizes["features"])
    recipe = Forest(bench.sizes["trees"])
    others = _usual_peers(bench, recipe)
    if bench.on_gpu:
        others[_ON_THE_CPU] = partial(fit_classifier, recipe, torch.device("cpu"))
    result, models = _race_fits(bench, table, recipe, others, bench.long_repeats)
    if result.ours.peak_bytes is not None:
        result.figures["added memory over the input's"] = result.ours.peak_bytes / table.X.nbytes
    yield result.against(*others, target=bench.cpu_target(3))

    # LightGBM's two layouts predict alike.
    predictions = {
        name: partial(predict, table.X) for name, predict in models.items() if name != "LightGBM by column"
    }
    result = bench.long_race("predicting those rows", predictions)
    yield result.against(*others).rate("rows", len(table.X))


def deep(bench: Bench) -> Iterator[Result]:
    """A tree on all the features, as its share of a whole fit. A GPU grows more, so that binning counts for little."""
    rows = bench.scaled("rows", 5 if bench.on_gpu else 1)
    table = bench.own_table or data.titled_table(rows, bench.sizes["features"])
    recipe = Forest(bench.scaled("trees", 10 if bench.on_gpu else 1), depth=6, feature_share=1.0)
    others = peers.xgboost_fits(recipe, bench.device)
    result, _ = _race_fits(bench, table, recipe, others, bench.long_repeats)
    seconds = result.seconds / recipe.trees
    result.figures["ms a tree"] = 1e3 * seconds
    result.against(*others)
    yield result.aim("1 ms a tree on an H100", seconds <= 1e-3) if bench.on_gpu else result


def _usual_peers(bench: Bench, recipe: Forest) -> dict[str, Fit | None]:
    found = peers.lightgbm_fits(recipe)
    if bench.on_gpu:
        found |= peers.xgboost_fits(recipe, bench.device)
    return found


def fit_classifier(recipe: Forest, device: torch.device, table: Table) -> Predict:
    model = tb.BoostClassifier(
        max_iter=recipe.trees,
        early_stopping=False,
        max_depth=recipe.depth,
        learning_rate=recipe.rate,
        l2_regularization=recipe.penalty,
        min_samples_leaf=recipe.least_leaf,
        max_features=recipe.feature_share,
        device=device,
        verbose=False,
    )
    return model.fit(table.X, table.y).predict_proba


def _race_fits(
    bench: Bench, table: Table, recipe: Forest, others: dict[str, Fit | None], repeats: int
) -> tuple[Result, dict[str, Predict]]:
    """The timings, and each contender's last model."""
    fits = {"torchboost": partial(fit_classifier, recipe, bench.device), **others}
    models: dict[str, Predict] = {}

    def fit_and_keep(name: str, fit: Fit) -> None:
        models[name] = fit(table)

    contenders: dict[str, Work | None] = {
        name: None if fit is None else partial(fit_and_keep, name, fit) for name, fit in fits.items()
    }
    name = f"fit with binning, {table.title}, {recipe.trees} trees of depth {recipe.depth}"
    is_long = table.X.size * recipe.trees > _LONG_FIT
    if is_long:  # a single tree loads the kernels as well as a whole warm-up would
        fit_classifier(dataclasses.replace(recipe, trees=1), bench.device, table)
        for peer in filter(None, others.values()):  # on a GPU, the peers have kernels to load as well
            peer(data.titled_table(_WARM_UP_ROWS, table.X.shape[1]))
    result = bench.race(name, contenders, repeats, warm=not is_long)
    _check(bench, table, models, result)
    if table.classes > 2:
        result.figures["note"] = peers.A_TREE_A_CLASS
    result.rate("trees", recipe.trees)
    return with_shares(result, bench, recipe.trees * _traffic(table, recipe)), models


def _traffic(table: Table, recipe: Forest) -> float:
    """The bytes that a tree moves: each row's bins and statistics at the root, and half of them at each level below."""
    rows, features = table.X.shape
    return rows * (features * recipe.sampled_share(table) + 20) * (recipe.depth + 1) / 2


def _check(bench: Bench, table: Table, models: dict[str, Predict], result: Result) -> None:
    """Speed must not come from fitting less. At other sizes than the usual, chance can decide the losses."""
    losses = {name: _log_loss(predict, table) for name, predict in models.items()}
    ours = losses.pop("torchboost")
    require(np.isfinite(ours), "the probabilities are numbers")
    result.figures["training log loss"] = ours
    if losses:
        result.figures["the peers' least"] = min(losses.values())
    if bench.judged:
        require(ours < np.log(2), "our trees beat a coin")
        require(all(ours <= 1.05 * loss for loss in losses.values()), "our trees fit as well as the peers'")


def _log_loss(predict: Predict, table: Table) -> float:
    y = table.y[:_CHECKED_ROWS]
    chances = predict(table.X[:_CHECKED_ROWS]).reshape(len(y), -1)
    if chances.shape[1] == 1:
        chances = np.hstack([1 - chances, chances])
    return float(-np.log(chances[np.arange(len(y)), y].clip(1e-15)).mean())

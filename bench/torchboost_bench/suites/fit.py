"""The classifier on a large table: at depth 4 against LightGBM, and at depth 6 against XGBoost."""

from collections.abc import Iterator
from functools import partial

import torch

from ..harness import data, peers
from ..harness.measure import Bench
from ..harness.peers import ForestSettings
from ..harness.results import Result
from .forest import fit_classifier, peer_fits, race_fits


def run(bench: Bench) -> Iterator[Result]:
    yield from many_rows(bench)
    yield from deep_trees(bench)


def many_rows(bench: Bench) -> Iterator[Result]:
    table = bench.own_table or data.titled_table(bench.sizes["fit_rows"], bench.sizes["features"])
    settings = ForestSettings(bench.sizes["trees"])
    others = peer_fits(bench, settings)
    if bench.on_gpu:
        others["torchboost on the CPU"] = partial(fit_classifier, settings, torch.device("cpu"))
    result, models = race_fits(bench, table, settings, others, bench.long_repeats)
    if result.ours.peak_bytes is not None:
        result.figures["added memory over the input's"] = result.ours.peak_bytes / table.X.nbytes
    yield result.against(*others, target=bench.cpu_target(3))

    # LightGBM's two layouts predict alike.
    predictions = {
        name: partial(predict, table.X) for name, predict in models.items() if name != "LightGBM by column"
    }
    result = bench.long_race("predicting those rows", predictions)
    yield result.against(*others).rate("rows", len(table.X))


def deep_trees(bench: Bench) -> Iterator[Result]:
    """Time a tree on all the features, as its share of a fit. A GPU grows more, so binning counts for little."""
    rows = bench.scaled("rows", 5 if bench.on_gpu else 1)
    table = bench.own_table or data.titled_table(rows, bench.sizes["features"])
    settings = ForestSettings(bench.scaled("trees", 10 if bench.on_gpu else 1), depth=6, feature_share=1.0)
    others = peers.xgboost_fits(settings, bench.device)
    result, _ = race_fits(bench, table, settings, others, bench.long_repeats)
    seconds = result.seconds / settings.trees
    result.figures["ms a tree"] = 1e3 * seconds
    result.against(*others)
    yield result.judge("1 ms a tree on an H100", seconds <= 1e-3) if bench.on_gpu else result

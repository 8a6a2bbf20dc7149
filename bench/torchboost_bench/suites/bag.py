"""A bag against LightGBM's time for the same members, and one row's prediction against LightGBM's."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np
import torch
from sklearn.model_selection import StratifiedKFold

import torchboost as tb

from . import data, peers
from .data import Table
from .measure import Bench
from .peers import installed
from .quality import numbered_table
from .results import Result

_FAMILIES = (  # as the guide describes ours
    {"max_depth": 2, "lambda_l2": 3, "min_data_in_leaf": 20},
    {"max_depth": 6, "lambda_l2": 10, "min_data_in_leaf": 20},
    {"max_depth": 6, "lambda_l2": 1, "min_data_in_leaf": 2, "extra_trees": True},
)


def fits(bench: Bench) -> Iterator[Result]:
    tables = [data.titled_table(400, 8) if bench.quick else data.titled_table(5000, 20)]
    if bench.data is not None and installed("pandas") and not bench.quick:
        tables += [numbered_table(bench.data, name) for name in ("german", "bank")]
    rounds = bench.sizes["trees"] if bench.quick else 1000
    for table in tables:
        model = tb.BoostClassifier(max_iter=rounds, device=bench.device, verbose=False)
        ways = {"LightGBM, a member at a time": False, "LightGBM, a member to a thread": True}
        theirs = {
            name: partial(_lightgbm_bag, table, rounds, side_by_side) if installed("lightgbm") else None
            for name, side_by_side in ways.items()
        }
        contenders = {"torchboost": partial(model.fit, table.X, table.y), **theirs}
        result = bench.race(f"a bag of 15 forests on {table.title}", contenders, bench.long_repeats)
        yield result.against(*ways, target=bench.cpu_target(2))


def one_row(bench: Bench) -> Iterator[Result]:
    table = data.titled_table(2000, bench.sizes["features"])
    forest = peers.Forest(bench.sizes["trees"])
    model = tb.BoostClassifier(
        max_iter=forest.trees, max_depth=forest.depth, early_stopping=False, device="cpu"
    )
    model.fit(table.X, table.y)
    row = table.X[:1].astype(np.float64)
    fit: Any = peers.fit_lightgbm
    theirs = partial(fit(forest, None, table), row, num_threads=1) if installed("lightgbm") else None
    for method in model.predict_proba, model.predict:
        name = f"{method.__name__} of one NumPy row, {forest.trees} trees of depth {forest.depth}"
        result = bench.race(name, {"torchboost": partial(method, row), "LightGBM's Booster": theirs})
        yield result.against("LightGBM's Booster", target=0.5)


def _lightgbm_bag(table: Table, rounds: int, side_by_side: bool) -> None:
    """The table is binned once, and each member stops early on its own fold."""
    lightgbm = installed("lightgbm")
    threads = torch.get_num_threads()
    shared = {
        "objective": "binary",
        "eta": 0.05,
        "num_leaves": 64,
        "feature_fraction": peers.Forest(rounds).sampled_share(table),
        "feature_pre_filter": False,
        "force_col_wise": True,
        "early_stopping_round": 30,
        "num_threads": 1 if side_by_side else threads,
        "verbose": -1,
    }
    rows = lightgbm.Dataset(table.X, table.y, params=shared).construct()

    def train(fold: tuple[Any, Any]) -> None:
        known, held = (rows.subset(part).construct() for part in fold)
        for family in _FAMILIES:
            lightgbm.train(shared | family, known, rounds, [held], keep_training_booster=True)

    folds = StratifiedKFold(5, shuffle=True, random_state=0).split(table.X, table.y)
    if not side_by_side:  # in this thread, since another would start a second team of OpenMP threads
        list(map(train, folds))
        return
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(train, folds))

"""Rounds of boosting on stumps, and Hedge's share of them."""

from collections.abc import Iterator
from typing import Any

import torch
from numpy import ndarray

import torchboost as tb
from torchboost.boosting.game.point_weights import PointWeights
from torchboost.runtime.shards import ALONE

from . import data
from .machine import with_shares
from .measure import Bench, Result, Work, installed, require


def rounds(bench: Bench) -> Iterator[Result]:
    """Our time is a whole call of `boost` over its rounds, with the set-up and the checks of the bounds."""
    rows = bench.sizes["rows"]
    count = bench.sizes["rounds"]
    X, y = data.table(rows)
    stumps = tb.Stumps(torch.from_numpy(X).to(bench.device))
    peers = _peers(X, y, bench)
    tens = data.table(rows, classes=10)[1]
    for problems, target in (1, 1.5), (64, 10):
        costs = tb.binary_costs(1, data.ratios(problems))
        _check(stumps, X, y, costs)
        contenders: dict[str, Any] = {
            "torchboost": (lambda costs=costs: tb.boost(stumps, y, costs, rounds=count, tol=0), count)
        }
        contenders |= {name: peer and (peer, 20 / problems) for name, peer in peers.items()}
        result = bench.race(f"stump round, {rows:,} x 50, {problems} cost(s)", contenders).against(
            *peers, target=None if bench.on_gpu else target
        )
        yield with_shares(result, bench, rows * (50 * -(-problems // 8) + 34 * problems))

        many = (1 - torch.eye(10)) * (
            1 + torch.rand(problems, 10, 10, generator=torch.Generator().manual_seed(0))
        )
        _check(stumps, X, tens, many[:2])
        few = max(4, count // problems * 16) if problems > 1 else count
        pair = {
            "10 classes": (lambda many=many, few=few: tb.boost(stumps, tens, many, rounds=few, tol=0), few),
            "2 classes": (lambda costs=costs, few=few: tb.boost(stumps, y, costs, rounds=few, tol=0), few),
        }
        result = bench.race(f"10-class stump round, {problems} cost(s)", pair, repeats=min(3, bench.repeats))
        ratio = result.figures["times a binary round"] = result.slower_than("2 classes")
        yield result.aim("at most 10x", ratio <= 10)


def _check(stumps: tb.Stumps, X: ndarray, y: ndarray, costs: torch.Tensor) -> None:
    result = tb.boost(stumps, y, costs, rounds=8, tol=0)
    scores = result.ensemble[-1].votes(X) @ costs[-1].double()
    require(torch.isclose(scores[range(len(y)), y].max(), result.upper[-1].cpu()), "upper is the worst score")
    require(
        torch.isclose(stumps.mistakes(y, costs[-1]).argmin(result.witness[-1])[0], result.lower[-1]),
        "the witness gives lower",
    )


def _peers(X: ndarray, y: ndarray, bench: Bench) -> dict[str, Work | None]:
    """Twenty rounds of depth 1 each, on data that is already binned."""
    threads = torch.get_num_threads()
    lightgbm = installed("lightgbm")
    xgboost = installed("xgboost")
    peers: dict[str, Work | None] = dict.fromkeys(
        ["LightGBM by row", "LightGBM by column", "XGBoost", *["XGBoost on CUDA"] * bench.on_gpu]
    )
    for name, mode in (
        (("LightGBM by row", "force_row_wise"), ("LightGBM by column", "force_col_wise")) if lightgbm else ()
    ):
        settings = {
            "objective": "binary",
            "num_leaves": 2,
            "max_depth": 1,
            "num_threads": threads,
            "verbose": -1,
            "metric": "None",
            mode: True,
        }
        booster = lightgbm.Booster(settings, lightgbm.Dataset(X, y, params=settings))
        peers[name] = lambda booster=booster: [booster.update() for _ in range(20)]  # type: ignore[misc]
    for name, device in (("XGBoost", "cpu"), ("XGBoost on CUDA", "cuda")) if xgboost else ():
        if device == "cpu" or (bench.on_gpu and xgboost.build_info()["USE_CUDA"]):
            matrix = (
                xgboost.QuantileDMatrix(X, y, nthread=threads) if device == "cpu" else xgboost.DMatrix(X, y)
            )
            booster = xgboost.Booster(
                {
                    "objective": "binary:logistic",
                    "max_depth": 1,
                    "eta": 0.1,
                    "nthread": threads,
                    "device": device,
                },
                [matrix],
            )
            peers[name] = lambda booster=booster, matrix=matrix: [
                booster.update(matrix, i) for i in range(20)
            ]  # type: ignore[misc]
    return peers


def hedge(bench: Bench) -> Iterator[Result]:
    rows = bench.sizes["rows"]
    generator = torch.Generator().manual_seed(0)
    labels, predictions = (
        torch.randint(2, shape, generator=generator, dtype=torch.uint8).to(bench.device)
        for shape in ((rows,), (64, rows))
    )
    costs = tb.binary_costs(1, data.ratios(64).clamp(max=1)).to(bench.device)
    points = PointWeights(labels, costs, True, [0.0] * 64, ALONE)
    plain = tb.Hedge(rows, 64)
    losses = -(predictions != labels).double() * costs.sum(1)[:, labels.long()]

    def ours() -> None:
        points.weigh()
        points.update(predictions)

    ours()
    plain.update(losses)
    weights = points.weigh()
    played = weights.values.abs() / points.unit[:, labels.long()] / points.total(weights)[:, None]
    require(((played - plain.weights).abs().sum(1) < 0.01).all(), "the kernels' weights are AdaHedge's")
    totals = losses.float()
    step = losses.float()
    contenders = {
        "torchboost": ours,
        "torch float32, fixed step": lambda: totals.add_(step).mul(0.01).softmax(1),
    }
    result = bench.race(f"Hedge update, 64 x {rows:,}", contenders).against("torch float32, fixed step")
    yield with_shares(result, bench, 29 * 64 * rows)

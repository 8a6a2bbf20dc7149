"""The pool argmin against dense products, and the working set against scanning."""

import functools
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

import torchboost as tb

from . import data
from .machine import with_shares
from .measure import Bench, Result, Work, require


def argmin(bench: Bench) -> Iterator[Result]:
    hypotheses = bench.sizes["hypotheses"]
    points = bench.sizes["points"]
    y = torch.arange(points, device=bench.device) % 2
    labels = torch.cat([torch.from_numpy(chunk) for chunk in data.random_labels(hypotheses, points)]).to(
        bench.device
    )
    pool = tb.Pool(labels)
    dense = (labels != y.byte()).float()
    halved = dense.bfloat16() if bench.on_gpu else None
    for problems, target in (
        (1, 12 if bench.on_gpu else 8),
        (8, 10),
        (64, 3),
        *([(256, None)] if bench.on_gpu else []),
    ):
        q = data.weights(problems, points).to(bench.device)
        mistakes = pool.mistakes(y)
        loss, index = mistakes.argmin(q)
        exact = torch.cat([rows.double() @ q.T for rows in dense.split(1024)]).min(0)
        require(
            torch.equal(index, exact.indices) and torch.allclose(loss, exact.values, rtol=1e-12, atol=0),
            "argmin equals float64's",
        )
        contenders: dict[str, Work] = {
            "torchboost": functools.partial(mistakes.argmin, q),
            **_dense_peers(dense, halved, q.float()),
        }
        result = bench.race(f"pool argmin, {hypotheses:,} x {points:,}, {problems} problem(s)", contenders)
        yield with_shares(
            result.against("torch M @ Q", "torch Q @ M'", target=target),
            bench,
            pool.nbytes,
            2 * problems * hypotheses * points,
        )
    packing = bench.race("packing that pool", {"torchboost": lambda: tb.Pool(labels)})
    packing.figures["bits an entry"] = 8 * pool.nbytes / labels.numel()
    yield with_shares(packing.aim("1 bit", packing.figures["bits an entry"] <= 1.01), bench, labels.numel())  # type: ignore[operator]


def _dense_peers(dense: Tensor, halved: Tensor | None, rows: Tensor) -> dict[str, Work]:
    columns = rows.T.contiguous()
    peers: dict[str, Work] = {
        "torch M @ Q": lambda: (dense @ columns).argmin(0),
        "torch Q @ M'": lambda: (rows @ dense.T).argmin(1),
    }
    if halved is None:
        return peers | {"numpy M @ Q": lambda: np.argmin(dense.numpy() @ columns.numpy(), 0)}

    def tf32() -> None:
        torch.set_float32_matmul_precision("high")
        (dense @ columns).argmin(0)
        torch.set_float32_matmul_precision("highest")

    return peers | {
        "torch tf32 (inexact)": tf32,
        "torch bf16 (inexact)": lambda: (halved @ columns.bfloat16()).argmin(0),
    }


def ten_classes(bench: Bench) -> Iterator[Result]:
    hypotheses = bench.sizes["hypotheses"] // 8
    points = bench.sizes["points"]
    labels = torch.cat([torch.from_numpy(chunk) for chunk in data.random_labels(hypotheses, points, 10)]).to(
        bench.device
    )
    y = torch.arange(points, device=bench.device) % 10
    q = data.weights(1, points).to(bench.device)
    pool = tb.Pool(labels)
    dense = (labels != y).float()
    column = q.T.float()
    mistakes = pool.mistakes(y)
    require(mistakes.argmin(q)[1] == (dense.double() @ q.T).argmin(), "argmin equals float64's")
    contenders = {"torchboost": lambda: mistakes.argmin(q), "torch M @ Q": lambda: (dense @ column).argmin(0)}
    result = bench.race(f"10-class pool argmin, {hypotheses:,} x {points:,}", contenders).against(
        "torch M @ Q"
    )
    result.figures["bytes an entry"] = pool.nbytes / labels.numel()
    yield result.aim("1 byte", pool.nbytes <= labels.numel())


def working_set(bench: Bench) -> Iterator[Result]:
    count = bench.sizes["rules"]
    X, y = data.table(bench.sizes["rule_points"], 10)
    for name, rules, (features, labels) in (
        ("the breast-cancer table", count, data.cancer()),
        (f"{len(X):,} noisy points", count // 10, (X, y)),
        (f"{len(X):,} noisy points", count, (X, y)),
    ):
        pool = tb.Pool.from_chunks(
            torch.from_numpy(chunk).to(bench.device) for chunk in data.rules(rules, features)
        )
        yield _to_a_gap(
            bench, f"a gap of 3% of V, {rules:,} rules on {name}", pool, labels, 8 if rules == count else None
        )


def _to_a_gap(bench: Bench, name: str, pool: tb.Pool, y: np.ndarray, target: float | None) -> Result:
    """Find the round at which each way first reaches the gap, and time a run of just that length."""
    contenders: dict[str, Work] = {}
    needed = []
    for label, cached in ("working set", True), ("a scan every round", False):
        rounds = 256
        while not (
            reached := _gaps(tb.boost(pool, y, rounds=rounds, tol=0, working_set=cached)) <= 0.03
        ).any():
            rounds *= 3
            require(rounds < 10**5, "the gap closes")
        needed.append(int(reached.byte().argmax()) + 1)
        contenders[label] = lambda rounds=needed[-1], cached=cached: tb.boost(
            pool, y, rounds=rounds, tol=0, working_set=cached
        )  # type: ignore[misc]
    result = bench.race(name, contenders, repeats=min(3, bench.repeats)).against(
        "a scan every round", target=target
    )
    result.figures["rounds"] = " and ".join(map(str, needed))
    return result


def _gaps(result: tb.BoostResult) -> Tensor:
    return (result.history.upper - result.history.lower) / result.threshold

"""A pool's working set against a scan every round."""

from collections.abc import Iterator
from functools import partial

from numpy import ndarray

import torchboost as tb

from . import data
from .measure import Bench, require
from .results import Result

_GAP = 0.03  # as a share of the threshold
_WAYS = {"working set": True, "a scan every round": False}


def to_a_gap(bench: Bench) -> Iterator[Result]:
    rules = bench.sizes["rules"]
    noisy = data.table(bench.sizes["rule_points"], 10)
    title = f"{bench.sizes['rule_points']:,} noisy points"
    yield _race(bench, rules, "the breast-cancer table", *data.cancer(), target=8)
    yield _race(bench, rules // 10, title, *noisy, target=None)
    yield _race(bench, rules, title, *noisy, target=8)


def _race(bench: Bench, rules: int, title: str, X: ndarray, y: ndarray, target: float | None) -> Result:
    """Each way is timed on a run of just the length that it needs."""
    pool = data.pool_of(data.rules(rules, X), bench.device)
    needed = {way: _rounds_needed(pool, y, working_set) for way, working_set in _WAYS.items()}
    contenders = {
        way: partial(tb.boost, pool, y, rounds=needed[way], tol=0, working_set=working_set)
        for way, working_set in _WAYS.items()
    }
    result = bench.long_race(f"a gap of {_GAP:.0%} of V, {rules:,} rules on {title}", contenders)
    result.against("a scan every round", target=target)
    result.figures["rounds"] = " and ".join(map(str, needed.values()))
    return result


def _rounds_needed(pool: tb.Pool, y: ndarray, working_set: bool) -> int:
    result = tb.boost(pool, y, rounds=10**5, tol=0, working_set=working_set, callback=_has_closed)
    require(_has_closed(result), "the gap closes")
    gaps = result.history.upper - result.history.lower
    closed = gaps <= _GAP * result.threshold
    return int(closed.byte().argmax()) + 1 if closed.any() else int(result.rounds)


def _has_closed(result: tb.BoostResult) -> bool:
    return bool(result.upper - result.lower <= _GAP * result.threshold)

"""Rounds of boosting on stumps. Our time is a whole call of `boost`, set-up and checks included, over its rounds."""

from collections.abc import Iterator

import torch
from numpy import ndarray
from torch import Tensor

import torchboost as tb

from . import data, peers
from .data import Table
from .machine import with_shares
from .measure import Batch, Bench, Work, require
from .results import Result

_SHORT_CALL = 20  # rounds
_CPU_TARGETS = {(1, 128): 1.5, (64, 20): 12, (64, 128): 20}  # by problems and rounds


class Call:
    """A call of `boost` that remembers how many rounds it played, since a perfect vote ends a game early."""

    def __init__(self, stumps: tb.Stumps, y: ndarray, costs: Tensor, rounds: int) -> None:
        self._stumps = stumps
        self._y = y
        self._costs = costs
        self._rounds = rounds
        self.played = float(rounds)

    def __call__(self) -> None:
        result = tb.boost(self._stumps, self._y, self._costs, rounds=self._rounds, tol=0)
        self.played = max(1.0, float(result.rounds.double().mean()))


def rounds(bench: Bench) -> Iterator[Result]:
    rows = bench.scaled("rows", 5 if bench.on_gpu else 1)
    table = bench.own_table or data.titled_table(rows, bench.sizes["features"])
    stumps = data.stumps_of(table.X, bench.device)
    others = peers.stump_rounds(table, _SHORT_CALL, bench.device)
    most = bench.sizes["problems"]
    longest = bench.sizes["rounds"]
    for problems in sorted({1, most}):
        costs = data.costs(problems, table.classes)
        _check(stumps, table.X, table.y, costs)
        lengths = {longest, min(_SHORT_CALL, longest)} if problems > 1 else {longest}
        for length in sorted(lengths):
            name = f"stump round, {table.title}, {problems} cost(s)"
            if length < longest:
                name += f", in a call of {length} rounds"
            call = Call(stumps, table.y, costs, length)
            result = race_rounds(bench, name, call, others, _SHORT_CALL / problems)
            result.against(*others, target=bench.cpu_target(_CPU_TARGETS.get((problems, length))))
            if bench.on_gpu and problems > 1 and length == longest:
                result.aim("2 ms on an H100", result.seconds <= 2e-3)
            if table.classes > 2:
                result.figures["note"] = peers.A_TREE_A_CLASS
            result.rate("rounds", problems)
            yield with_shares(result, bench, _traffic(table, problems))


def race_rounds(
    bench: Bench, name: str, call: Call, others: dict[str, Work | None], their_rounds: float
) -> Result:
    """The time of a round. A peer has no batch, so a round of it is one depth-1 round for each cost."""
    contenders: dict[str, Work | Batch | None] = {"torchboost": call}
    for peer, work in others.items():
        contenders[peer] = None if work is None else Batch(work, their_rounds)
    result = bench.race(name, contenders, warm=False)
    result.timings["torchboost"] = result.ours.per(call.played)
    result.figures["rounds in a call"] = call.played
    return result


def _traffic(table: Table, problems: int) -> int:
    """The bytes that a round moves: the bins once for every eight problems, and each problem's weights."""
    rows, features = table.X.shape
    passes = -(-problems // 8)
    return rows * (features * passes + 34 * problems)


def _check(stumps: tb.Stumps, X: ndarray, y: ndarray, costs: Tensor) -> None:
    """Checks the last problem's certificate. It also loads the kernels, so the timed calls need no warm-up."""
    result = tb.boost(stumps, y, costs, rounds=8, tol=0)
    scores = result.ensemble[-1].votes(X).cpu() @ costs[-1]
    worst = scores[torch.arange(len(y)), torch.from_numpy(y)].max()
    require(torch.isclose(worst, result.upper[-1].cpu()), "upper is the worst score")
    least, _ = stumps.mistakes(y, costs[-1]).argmin(result.witness[-1])
    require(torch.isclose(least, result.lower[-1]), "the witness gives lower")


def ten_classes(bench: Bench) -> Iterator[Result]:
    shape = bench.sizes["rows"], bench.sizes["features"]
    X, y = data.table(*shape)
    _, tens = data.table(*shape, classes=10)
    stumps = data.stumps_of(X, bench.device)
    for problems in sorted({1, bench.sizes["problems"]}):
        length = bench.scaled("rounds", 1 if problems == 1 else 1 / 4)
        contenders = {}
        for classes, labels in (10, tens), (2, y):
            costs = data.costs(problems, classes)
            _check(stumps, X, labels, costs)
            contenders[f"{classes} classes"] = Batch(Call(stumps, labels, costs, length), length)
        name = f"10-class stump round, {problems} cost(s)"
        result = bench.long_race(name, contenders).rate("rounds", problems)
        ratio = result.slower_than("2 classes")
        result.figures["times a binary round"] = ratio
        yield result.aim("at most 10x", ratio <= 10)

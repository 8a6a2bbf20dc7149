"""Rounds of `boost` on stumps, against LightGBM and XGBoost, and a whole small fit against AdaBoost."""

import math
from collections.abc import Iterator
from functools import partial

import torch
from numpy import ndarray
from sklearn.ensemble import AdaBoostClassifier
from torch import Tensor

import torchboost as tb

from ..harness import data, peers
from ..harness.data import Table
from ..harness.measure import Batch, Bench, Work, require
from ..harness.results import Result

_SHORT_CALL = 20  # rounds
_CPU_TARGETS = {(1, 128): 1.5, (64, 20): 12, (64, 128): 20}  # by problems and rounds


class BoostCall:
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


def run(bench: Bench) -> Iterator[Result]:
    yield from rounds(bench)
    if not (bench.own_table or bench.short):
        table = Table(*data.cancer(), "the breast-cancer table")
        yield _no_training_error(bench, table)
        yield _small_round(bench, table)


def rounds(bench: Bench) -> Iterator[Result]:
    """Time a round as a whole call of `boost`, set-up and checks included, over its rounds."""
    rows = bench.scaled("rows", 5 if bench.on_gpu else 1)
    table = bench.own_table or data.titled_table(rows, bench.sizes["features"])
    stumps = data.stumps_of(table.X, bench.device)
    others = peers.stump_rounds(table, _SHORT_CALL, bench.device)
    most = bench.sizes["problems"]
    longest = bench.sizes["rounds"]
    for problems in [most] if bench.short else sorted({1, most}):
        costs = data.costs(problems, table.classes)
        check_certificate(stumps, table.X, table.y, costs)
        lengths = {longest, min(_SHORT_CALL, longest)} if problems > 1 else {longest}
        for length in sorted(lengths)[: 1 if bench.short and "rounds" not in bench.own_sizes else None]:
            name = f"stump round, {table.title}, {problems} cost(s)"
            if length < longest:
                name += f", in a call of {length} rounds"
            call = BoostCall(stumps, table.y, costs, length)
            result = _race_rounds(bench, name, call, others, _SHORT_CALL / problems)
            result.against(*others, target=bench.cpu_target(_CPU_TARGETS.get((problems, length))))
            if bench.on_gpu and problems > 1 and length == longest:
                result.judge("2 ms on an H100", result.seconds <= 2e-3)
            if table.classes > 2:
                result.figures["note"] = peers.A_TREE_A_CLASS
            result.rate("rounds", problems)
            # A round moves the bins at least once for every 16 problems, and each problem's weights.
            yield bench.with_shares(
                result, table.X.size * math.ceil(problems / 16) + 34 * problems * len(table.y)
            )


def _race_rounds(
    bench: Bench, name: str, call: BoostCall, others: dict[str, Work | None], their_rounds: float
) -> Result:
    """Time a round. A peer has no batch, so it plays one depth-1 round for each cost."""
    contenders: dict[str, Work | Batch | None] = {"torchboost": call}
    for peer, work in others.items():
        contenders[peer] = None if work is None else Batch(work, their_rounds)
    result = bench.race(name, contenders, warm=False)
    result.timings["torchboost"] = result.ours.per(call.played)
    result.figures["rounds in a call"] = call.played
    return result


def check_certificate(stumps: tb.Stumps, X: ndarray, y: ndarray, costs: Tensor) -> None:
    """Check the last problem's certificate. This also loads the kernels, so the timed calls need no warm-up."""
    result = tb.boost(stumps, y, costs, rounds=8, tol=0)
    scores = result.ensemble[-1].votes(X).cpu() @ costs[-1]
    worst = scores[torch.arange(len(y)), torch.from_numpy(y)].max()
    require(torch.isclose(worst, result.upper[-1].cpu()), "upper is the worst score")
    least, _ = stumps.mistakes(y, costs[-1]).argmin(result.witness[-1])
    require(torch.isclose(least, result.lower[-1]), "the witness gives lower")


def _no_training_error(bench: Bench, table: Table) -> Result:
    def ours() -> tb.BoostResult:
        return tb.boost(data.stumps_of(table.X, bench.device), table.y, tol=1)

    def adaboost(rounds: int) -> AdaBoostClassifier:
        return AdaBoostClassifier(n_estimators=rounds, random_state=0).fit(table.X, table.y)

    require(ours().boostable, "the table is boostable")
    scores = list(adaboost(200).staged_score(table.X, table.y))
    needed = scores.index(1) + 1
    contenders: dict[str, Work] = {"torchboost": ours, "scikit-learn's AdaBoost": partial(adaboost, needed)}
    result = bench.race(f"no training error on {table.title}, with binning", contenders)
    return result.against("scikit-learn's AdaBoost")


def _small_round(bench: Bench, table: Table) -> Result:
    rounds = bench.scaled("rounds", 10)
    call = BoostCall(data.stumps_of(table.X, bench.device), table.y, data.costs(1)[0], rounds)
    call()  # loads the kernels
    others = peers.stump_rounds(table, rounds, bench.device)
    result = _race_rounds(bench, "a round on that table", call, others, rounds)
    return result.against(*peers.LIGHTGBM_LAYOUTS, target=bench.cpu_target(2)).rate("rounds")

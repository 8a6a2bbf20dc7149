"""The second half of a sweep: whether any vote gets every training row right."""

import argparse
import warnings
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from .. import BoostResult, Verdict, boost
from ..runtime.checkpoint import chapter, fingerprint
from ..runtime.files import PathLike
from .report import LADDER_LABELS, Report
from .sweep_job import Sweep

_USUAL: dict[str, Any] = {"rounds": 2000, "tol": 0.01, "method": "auto", "slack": 0.0, "memory": None}
_BLAMED = 5
_THIN_MARGIN = 0.005  # of the threshold

# Unless a flag asks for more, the game takes a small part of the time that the vote does.
_CELLS = 2_000_000  # of the table that it always may play on
_ROWS_A_FEATURE = 800  # with far fewer, stumps can learn any labels by heart, and nothing is refuted
_SHARE_OF_ROWS = 0.06  # of a larger table
_ROWS_OF_A_CLASS = 1000  # that a sample has at least, if there are so many
_WORK = 3 * 10**8  # cells times costs times rounds


def given_flags(options: argparse.Namespace) -> dict[str, Any]:
    return {name: getattr(options, name) for name in _USUAL if getattr(options, name) is not None}


def play(job: Sweep) -> "Proof":
    table = job.table
    settings = _USUAL | given_flags(job.options)
    played = ~job.test
    if given_flags(job.options).keys() <= {"memory"}:
        played, settings["rounds"] = _affordable(job)
    rows = sum(table.shards.share(int(played.sum())))

    numbered = job.voters.numbering(table, job.test, job.device)
    features = numbered(played)
    hypotheses = job.voters.hypotheses(features, table.shards.group)
    searched = job.voters.count(hypotheses, features, len(table.classes), table.shards.group)
    del features
    log: PathLike | None = job.checkpoint
    costs_follow_the_vote = job.has_default_costs and job.binary
    if costs_follow_the_vote or rows < job.training_rows:  # the flags alone do not fix this game
        log = chapter(log, f"game on {rows} rows at {fingerprint(job.costs)[:12]}")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        result = boost(hypotheses, table.data.codes[played], job.costs, checkpoint=log, **settings)
    sharing = []
    for warning in caught:
        if twins := getattr(warning.message, "rows", None):  # they are counted among the played rows
            sharing = _data_rows(job, played)[twins].tolist()
        else:
            warnings.warn(warning.message, stacklevel=1)
    return Proof(
        job=job,
        result=result,
        rows=rows,
        searched=searched,
        trained=_confusions(job, result, numbered, played) if rows == job.training_rows else None,
        blamed=_blamed_rows(job, result, played),
        sharing=sharing,
    )


def _affordable(job: Sweep) -> tuple[ndarray, int]:
    """A mask of the training rows to play on, with every class among them, and the rounds to play."""
    data = job.table.data
    features = data.X.shape[1]
    share = max(_SHARE_OF_ROWS, max(_CELLS / features, _ROWS_A_FEATURE * features) / job.training_rows)
    played = np.zeros_like(job.test)
    for label, count in enumerate(data.counts(~job.test)):
        rows = np.flatnonzero(~job.test & (data.codes == label))
        step = max(1, min(int(1 / share), count // _ROWS_OF_A_CLASS))
        played[rows[-job.table.shards.before(len(rows)) % step :: step]] = True
    work_of_a_round = min(1, share) * job.training_rows * features * len(job.costs)
    return played, max(1, min(_USUAL["rounds"], int(_WORK / work_of_a_round)))


@dataclass(frozen=True)
class Proof:
    """The game's result, with its vote's counts `[B, predicted, true]` on the training rows.

    A witness on some of the training rows is a witness on all. A vote that gets only those right proves nothing.
    """

    job: Sweep
    result: BoostResult
    rows: int  # of the training rows, that it was played on
    searched: int | None  # how many hypotheses a search covers, unless it is greedy
    trained: Tensor | None  # None if it was played on a sample
    blamed: list[list[int]]
    sharing: list[int]  # data rows that block every vote because they share their bins

    def verdict(self, number: int) -> Verdict:
        verdict = Verdict(int(self.result.verdict[number]))
        return Verdict.UNDECIDED if verdict == Verdict.BOOSTABLE and self.trained is None else verdict

    def facts(self, number: int) -> dict[str, Any]:
        job = self.job
        result = self.result
        trained = self.trained
        facts = {
            "verdict": self.verdict(number).name,
            "threshold": result.threshold[number],
            "lower": result.lower[number],
            "upper": None if trained is None else result.upper[number],
            "rounds": result.rounds[number],
            "training_errors": None if trained is None else job.training_rows - int(trained[number].trace()),
            "blamed_rows": self.blamed[number],
        }
        if 2 < len(job.table.classes) <= LADDER_LABELS:
            facts["level"] = None if trained is None else result.level[number]
        return facts

    def tell(self, report: Report) -> None:
        """Two lines at most: the verdicts, and what the one at the saved vote's setting means."""
        job = self.job
        total = len(job.costs)
        counts = Counter(self.verdict(number).name for number in range(total))
        verdict = self.verdict(job.middle)
        if len(counts) > 1:
            parts = ", ".join(f"{name} at {count}" for name, count in counts.most_common())
            report.say(
                f"The game is {parts} of the costs. At {job.setting(job.middle)}, {self._meaning(verdict)}."
            )
            return
        where = {1: "", 2: " at both costs"}.get(total, f" at all {total} costs")
        report.say(f"The game is {verdict.name}{where}: {self._meaning(verdict)}.", self._advice(verdict))

    def _meaning(self, verdict: Verdict) -> str:
        job = self.job
        slack = job.options.slack
        goal = f"under {100 * slack:g}% of the training rows wrong" if slack else "every training row right"
        vote = f"vote of {job.voters.plain_noun}"
        if verdict == Verdict.BOOSTABLE:
            return f"a {vote} gets {goal}"
        if verdict == Verdict.UNDECIDED:
            return f"no {vote} that gets {goal} was found, or ruled out"
        return f"no {vote} {'gets' if job.binary and not slack else 'can be proved to get'} {goal}"

    def _advice(self, verdict: Verdict) -> str:
        job = self.job
        rows = ", ".join(map(str, self.blamed[job.middle]))
        if self.sharing:
            rows = ", ".join(map(str, self.sharing[:3]))
            return f"The data rows {rows} share all their bins; see --bins."
        if verdict == Verdict.NOT_BOOSTABLE:
            return f"Most to blame are the data rows {rows}."
        if verdict == Verdict.BOOSTABLE:
            is_thin = self.result.upper[job.middle] > (1 - _THIN_MARGIN) * self.result.threshold[job.middle]
            return "Its margin is so thin that it may have learnt noisy labels by heart." if is_thin else ""
        if self.trained is None:
            return f"It played on {self.rows:,} rows; with --rounds it plays on all."
        if not job.voters.exact:
            return "Greedy trees rule nothing out, but more --rounds may find one."
        return "The rounds ran out; more --rounds may settle it, and --method lp always does."


def _confusions(job: Sweep, result: BoostResult, numbered: Callable[[ndarray], Any], rows: ndarray) -> Tensor:
    classes = len(job.table.classes)
    counts = torch.zeros(len(job.costs), classes**2, dtype=torch.int64)
    chosen = np.flatnonzero(rows)
    step = max(1, 2**24 // (len(job.costs) * classes))
    for start in range(0, len(chosen), step):
        part = chosen[start : start + step]
        decoded = result.ensemble.scores(numbered(part)).argmin(-1)
        cells = decoded.cpu() * classes + torch.from_numpy(job.table.data.codes[part])
        counts.scatter_add_(1, cells, torch.ones_like(cells))
    return job.table.shards.sum(counts).view(job.costs.shape)


def _data_rows(job: Sweep, played: ndarray) -> Tensor:
    """The place in the file, from 1, of each of this rank's `played` rows."""
    shards = job.table.shards
    before = shards.before(len(job.test))
    return before + 1 + torch.from_numpy(np.flatnonzero(played))


def _blamed_rows(job: Sweep, result: BoostResult, played: ndarray) -> list[list[int]]:
    """For each cost, the data rows (from 1) that weigh most in the witness, on any rank."""
    shards = job.table.shards
    numbers = _data_rows(job, played)
    points, weights = (part.cpu() for part in result.blamed(_BLAMED))
    sizes = shards.share(points.shape[1])
    heaviest = shards.join(weights, sizes).argsort(dim=1, descending=True, stable=True)[:, :_BLAMED]
    return shards.join(numbers[points], sizes).gather(1, heaviest).tolist()

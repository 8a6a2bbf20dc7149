"""The second half of a sweep: whether any vote gets every training row right."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from .. import BoostResult, Verdict, boost, plots
from .report import LADDER_LABELS, Report
from .sweep_job import Sweep

_BLAMED = 5
_SETTINGS_NAMED = 6
_THIN_MARGIN = 0.005  # of the threshold


def play(job: Sweep) -> "Proof":
    table = job.table
    options = job.options
    numbered = job.voters.numbering(table, job.test, job.device)
    features = numbered(~job.test)
    hypotheses = job.voters.hypotheses(features, table.shards.group)
    searched = job.voters.count(hypotheses, features, len(table.classes), table.shards.group)
    del features
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        result = boost(
            hypotheses,
            table.data.codes[~job.test],
            job.costs,
            rounds=options.rounds,
            tol=options.tol,
            method=options.method,
            slack=options.slack,
            memory=options.memory,
            checkpoint=job.checkpoint,
        )
    sharing = []
    for warning in caught:
        if rows := getattr(warning.message, "rows", None):  # they are counted among the training rows
            sharing = _data_rows(job)[rows].tolist()
        else:
            warnings.warn(warning.message, stacklevel=1)
    return Proof(
        job=job,
        result=result,
        searched=searched,
        trained=_confusions(job, result, numbered, ~job.test),
        tested=_confusions(job, result, numbered, job.test),
        blamed=_blamed_rows(job, result),
        sharing=sharing,
        witness_rows=table.shards.sum((result.witness > 0).sum(1)).tolist(),
    )


@dataclass(frozen=True)
class Proof:
    """The game's result, with its vote's counts `[B, predicted, true]` on the training and the held-out rows."""

    job: Sweep
    result: BoostResult
    searched: int | None  # how many hypotheses a search covers, unless it is greedy
    trained: Tensor
    tested: Tensor
    blamed: list[list[int]]
    sharing: list[int]  # data rows that block every vote because they share their bins
    witness_rows: list[int]  # how many rows each witness lies on

    def facts(self, number: int) -> dict[str, Any]:
        job = self.job
        result = self.result
        facts = {
            "costs": job.costs[number],
            "verdict": Verdict(int(result.verdict[number])).name,
            "threshold": result.threshold[number],
            "lower": result.lower[number],
            "upper": result.upper[number],
            "rounds": result.rounds[number],
            "training_errors": job.training_rows - int(self.trained[number].trace()),
            **job.held_out_facts(number, self.tested[number]),
            "blamed_rows": self.blamed[number],
        }
        if job.binary:
            facts["fp_cost"], facts["fn_cost"] = job.two_errors(job.costs[number])
        elif len(job.table.classes) <= LADDER_LABELS:
            facts["level"] = result.level[number]
        return facts

    def tell(self, report: Report) -> None:
        """A few lines for each verdict that occurs."""
        slack = self.job.options.slack
        goal = (
            f"fewer than {100 * slack:g}% of the training rows wrong" if slack else "every training row right"
        )
        explanations = {
            Verdict.BOOSTABLE: self._boostable,
            Verdict.NOT_BOOSTABLE: self._refuted,
            Verdict.UNDECIDED: self._undecided,
        }
        if self.searched is not None:
            report.say(f"The game searched all {self.job.voters.counted(self.searched)}.")
        for verdict, explain in explanations.items():
            numbers = (self.result.verdict == verdict).nonzero()[:, 0].tolist()
            if numbers:
                example = numbers[len(numbers) // 2]
                report.say(
                    f"The game is {verdict.name} at {self._settings(numbers)}.", *explain(example, goal)
                )

    def panel(self, ax: Any) -> None:
        middle = self.job.middle
        plots.bounds(self.result, middle, ax=ax).set_title(f"The game's bounds at {self.job.setting(middle)}")

    def _settings(self, numbers: list[int]) -> str:
        total = len(self.job.costs)
        if len(numbers) == total > 1:
            return "both costs" if total == 2 else f"all {total} costs"
        if len(numbers) > _SETTINGS_NAMED:
            return f"{len(numbers)} of the {total} costs"
        return ", ".join(self.job.setting(number) for number in numbers)

    def _boostable(self, number: int, goal: str) -> list[str]:
        upper = self.result.upper[number]
        threshold = self.result.threshold[number]
        where = f"At {self.job.setting(number)}, the game's" if len(self.job.costs) > 1 else "Its"
        voters = int(self.result.ensemble[number].weights.count_nonzero())
        sentences = [
            f"{where} own vote of {self.job.voters.counted(voters)} gets {goal}:",
            f"the upper bound is {upper:.6g}, below the threshold of {threshold:.6g}.",
        ]
        if upper > (1 - _THIN_MARGIN) * threshold:
            sentences += [
                "So thin a margin often means that noisy labels were learnt by heart.",
                f"Among the data rows that were hardest to get right are {', '.join(map(str, self.blamed[number]))}.",
            ]
        return sentences

    def _refuted(self, number: int, goal: str) -> list[str]:
        job = self.job
        voters = job.voters.noun()
        witness = f"The witness is a weighting of {self.witness_rows[number]:,} rows under which"
        if job.binary:
            claim = f"can be proved to get {goal}" if job.options.slack else f"gets {goal}"
            sentences = [
                f"No vote of {voters} {claim}.",
                f"{witness} none of the {job.voters.plain_noun} beats guessing.",
            ]
        else:
            sentences = [
                f"No vote of {voters} can be proved to get {goal}.",
                f"{witness} each of them costs at least {self.result.lower[number]:.4g} at {job.setting(number)}, "
                f"and a proof needs less than {self.result.threshold[number]:.4g}.",
            ]
        return [*sentences, self._blame(number)]

    def _undecided(self, number: int, goal: str) -> list[str]:
        sentences = [f"Within its bound on work, no vote that gets {goal} was found, and none was ruled out."]
        if not self.job.voters.exact:
            sentences.append(
                "Greedy trees rule nothing out, but more --rounds or --depth may find such a vote."
            )
        else:
            undecided = self.result.verdict == Verdict.UNDECIDED
            edge = float((1 - self.result.lower / self.result.threshold)[undecided].max())
            sentences.append(
                f"Any edge that the {self.job.voters.plain_noun} have is at most {edge:.1%} of the threshold."
            )
            slowly = "" if self.job.voters.kind == "stumps" else ", though slowly on many noisy rows"
            sentences.append(f"More --rounds may settle it, and --method lp always does{slowly}.")
        return [*sentences, self._blame(number)]

    def _blame(self, number: int) -> str:
        blame = (
            f"The data rows most to blame are {', '.join(map(str, self.blamed[number]))}; check their labels."
        )
        if not self.sharing:
            return blame
        rows = ", ".join(map(str, self.sharing[:_BLAMED]))
        bins = self.job.voters.bins
        return (
            f"{blame} The stumps have at most {bins} bins a feature, and the rows {rows} share all of theirs."
        )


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


def _data_rows(job: Sweep) -> Tensor:
    """The place in the file, from 1, of each of this rank's training rows."""
    shards = job.table.shards
    before = shards.before(len(job.test))
    return before + 1 + torch.from_numpy(np.flatnonzero(~job.test))


def _blamed_rows(job: Sweep, result: BoostResult) -> list[list[int]]:
    """For each cost, the data rows (from 1) that weigh most in the witness, on any rank."""
    shards = job.table.shards
    numbers = _data_rows(job)
    points, weights = (part.cpu() for part in result.blamed(_BLAMED))
    sizes = shards.share(points.shape[1])
    heaviest = shards.join(weights, sizes).argsort(dim=1, descending=True, stable=True)[:, :_BLAMED]
    return shards.join(numbers[points], sizes).gather(1, heaviest).tolist()

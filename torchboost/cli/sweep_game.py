"""The game of a sweep, which says whether any vote gets every training row right."""

import warnings
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy import ndarray

from .. import BoostResult, Dataset, DataWarning, Verdict, boost
from ..runtime.checkpoint import chapter, fingerprint
from .costs import for_the_game
from .hypothesis_class import MOST_BINS, HypothesisClass
from .report import LADDER_LABELS, Report

_DEFAULTS: dict[str, Any] = {"rounds": 2000, "tol": 0.01, "method": "auto", "slack": 0.0, "memory": None}
_BLAMED = 5
_THIN_MARGIN = 0.005  # of the threshold

# Unless a flag asks for more, the game takes a small part of the time that the vote does.
_CELLS = 2_000_000  # of the table that it always may play on
_ROWS_A_FEATURE = 800  # with far fewer, stumps can learn any labels by heart, and nothing is refuted
_SHARE_OF_ROWS = 0.06  # of a larger table
_ROWS_OF_A_CLASS = 1000  # that a sample has at least, if there are so many
_WORK = 3 * 10**8  # cells times costs times rounds


@dataclass(frozen=True)
class Game:
    """The boosting game on the rows of a table outside the mask `test`."""

    data: Dataset
    test: ndarray
    hypotheses: HypothesisClass
    flags: dict[str, Any]  # the arguments of `boost` that the user gave
    device: torch.device

    def play(self, settings: ndarray, checkpoint: Any, costs_follow_the_vote: bool) -> "Outcome":
        data = self.data
        matrices = torch.from_numpy(for_the_game(settings))
        arguments = _DEFAULTS | self.flags
        played = ~self.test
        training_rows = sum(data.counts(played))
        if self.flags.keys() <= {"memory"}:
            features = data.X.shape[1]
            least_rows = max(_CELLS / features, _ROWS_A_FEATURE * features)
            share = min(1, max(_SHARE_OF_ROWS, least_rows / training_rows))
            played = data.sample(share, _ROWS_OF_A_CLASS, without=self.test)
            work_of_a_round = share * training_rows * features * len(settings)
            arguments["rounds"] = max(1, min(arguments["rounds"], int(_WORK / work_of_a_round)))
        rows = sum(data.counts(played))
        if costs_follow_the_vote or rows < training_rows:  # the flags alone do not fix this game
            checkpoint = chapter(checkpoint, f"game on {rows} rows at {fingerprint(matrices)[:12]}")

        encode = self.hypotheses.encoder(data, self.test, self.device)
        oracle = self.hypotheses.oracle(data, encode(played))
        searched = self.hypotheses.count(data, oracle)
        # The game's one warning about data names rows by their indices. The report gives their numbers in the file.
        with warnings.catch_warnings(action="ignore", category=DataWarning):
            result = boost(oracle, data.codes[played], matrices, checkpoint=checkpoint, **arguments)

        shards = data.shards
        row_numbers = shards.before(len(played)) + 1 + torch.from_numpy(np.flatnonzero(played))
        points, weights = (part.cpu() for part in result.blamed(_BLAMED))
        sizes = shards.share(points.shape[1])
        heaviest = shards.join(weights, sizes).argsort(dim=1, descending=True, stable=True)[:, :_BLAMED]
        return Outcome(
            game=self,
            result=result,
            rows=rows,
            searched=searched,
            training_errors=self._training_errors(result, encode) if rows == training_rows else None,
            blamed_rows=shards.join(row_numbers[points], sizes).gather(1, heaviest).tolist(),
            rows_in_one_bin=row_numbers[list(result.shared_bin_rows)].tolist(),
        )

    def _training_errors(self, result: BoostResult, encode: Callable[[ndarray], Any]) -> list[int]:
        """Count the training rows that the game's own vote gets wrong at each setting, a block at a time."""
        errors = torch.zeros(len(result.threshold), dtype=torch.int64)
        rows = np.flatnonzero(~self.test)
        step = max(1, 2**24 // (len(errors) * len(self.data.classes)))
        for start in range(0, len(rows), step):
            block = rows[start : start + step]
            predicted = result.ensemble.scores(encode(block)).argmin(-1).cpu()
            errors += (predicted != torch.from_numpy(self.data.codes[block])).sum(-1)
        return self.data.shards.sum(errors).tolist()


@dataclass(frozen=True)
class Outcome:
    """A game's result at each setting. Rows are named by their numbers in the file, from 1."""

    game: Game
    result: BoostResult
    rows: int  # how many training rows it was played on
    searched: int | None  # how many hypotheses a search covers, unless it is greedy
    training_errors: list[int] | None  # None if it was played on a sample
    blamed_rows: list[list[int]]  # those that weigh most in each witness
    rows_in_one_bin: list[int]

    def verdict(self, index: int) -> Verdict:
        """Return the verdict for all the training rows: a witness on a sample holds for them, but a vote does not."""
        verdict = Verdict(int(self.result.verdict[index]))
        return Verdict.UNDECIDED if verdict == Verdict.BOOSTABLE and self.training_errors is None else verdict

    def facts(self, index: int) -> dict[str, Any]:
        result = self.result
        errors = self.training_errors
        facts = {
            "verdict": self.verdict(index).name,
            "threshold": result.threshold[index],
            "lower": result.lower[index],
            "upper": None if errors is None else result.upper[index],
            "rounds": result.rounds[index],
            "training_errors": None if errors is None else errors[index],
            "blamed_rows": self.blamed_rows[index],
        }
        if 2 < len(self.game.data.classes) <= LADDER_LABELS:
            facts["level"] = None if errors is None else result.level[index]
        return facts

    def report_verdicts(self, report: Report, index: int, setting: str) -> None:
        """Say in two lines what the verdicts are, and what the one at `index`, called `setting`, means."""
        total = len(self.result.verdict)
        counts = Counter(self.verdict(each).name for each in range(total))
        verdict = self.verdict(index)
        if len(counts) > 1:
            parts = ", ".join(f"{name} at {count}" for name, count in counts.most_common())
            report.say(f"The game is {parts} of the costs. At {setting}, {self._meaning(verdict)}.")
            return
        where = {1: "", 2: " at both costs"}.get(total, f" at all {total} costs")
        report.say(f"The game is {verdict.name}{where}: {self._meaning(verdict)}.", self._advice(index))

    def _meaning(self, verdict: Verdict) -> str:
        slack = self.game.flags.get("slack")
        goal = f"under {100 * slack:g}% of the training rows wrong" if slack else "every training row right"
        kind = self.game.hypotheses.kind
        vote = f"vote of {'columns' if kind == 'pool' else kind}"
        if verdict == Verdict.BOOSTABLE:
            return f"a {vote} gets {goal}"
        if verdict == Verdict.UNDECIDED:
            return f"no {vote} that gets {goal} was found, or ruled out"
        if kind != "pool":  # a cut inside a bin was never tried
            vote += f" on {self.game.hypotheses.bins} bins"
        return (
            f"no {vote} {'gets' if self.game.data.is_binary and not slack else 'can be proved to get'} {goal}"
        )

    def _advice(self, index: int) -> str:
        if self.rows_in_one_bin:
            rows = ", ".join(map(str, self.rows_in_one_bin[:3]))
            remedy = (
                "; raise --bins" if self.game.hypotheses.bins < MOST_BINS else ", so no stump can part them"
            )
            return f"The data rows {rows} share all their bins{remedy}."
        if self.verdict(index) == Verdict.NOT_BOOSTABLE:
            return f"Most to blame are the data rows {', '.join(map(str, self.blamed_rows[index]))}."
        if self.verdict(index) == Verdict.BOOSTABLE:
            is_thin = self.result.upper[index] > (1 - _THIN_MARGIN) * self.result.threshold[index]
            return "Its margin is so thin that it may have learnt noisy labels by heart." if is_thin else ""
        if self.training_errors is None:
            return f"It played on {self.rows:,} rows; with --rounds it plays on all."
        if not self.game.hypotheses.exact:
            return "Greedy trees rule nothing out, but more --rounds may find one."
        return "The rounds ran out; more --rounds may settle it, and --method lp always does."

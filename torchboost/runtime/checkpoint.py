"""Checkpoints, as a log of the oracle's answers.

Boosting is deterministic, so a run resumes by playing again with each search replaced by its logged answer.
An answer is filed under its question, its problem and its round. So the log does not depend on how the batch
is split, how the data is sharded, or where earlier runs were interrupted.
"""

import hashlib
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from . import files
from .memo import Answer, Memo, Turn, no_memo
from .migrations.checkpoints import Sequences, upgraded_answer
from .shards import ALONE, Shards

SECONDS_BETWEEN_SAVES = 30.0


def fingerprint(*parts: object) -> str:
    digest = hashlib.sha256()
    for part in parts:
        if isinstance(part, Tensor):
            digest.update(part.cpu().contiguous().numpy().tobytes())
        elif hasattr(part, "__array__") and np.ndim(part):  # whose repr leaves out most of it
            digest.update(repr(np.asarray(part).tolist()).encode())
        else:
            digest.update(repr(part).encode())
    return digest.hexdigest()


@dataclass(frozen=True)
class Chapter:
    """A named share of a checkpoint file, so that a call which makes several runs needs only one file."""

    path: files.PathLike
    name: str

    def __fspath__(self) -> str:
        return str(Path(self.path))


def chapter(path: files.PathLike | None, name: str) -> Chapter | None:
    return None if path is None else Chapter(path, name)


@dataclass
class _Answers:
    """The answers to one question in one round. Row i of each tensor belongs to `problems[i]`."""

    problems: tuple[int, ...]
    parts: Answer

    def of(self, problems: tuple[int, ...]) -> Answer | None:
        if problems == self.problems:
            return self.parts
        row = {problem: position for position, problem in enumerate(self.problems)}
        if any(problem not in row for problem in problems):
            return None
        rows = [row[problem] for problem in problems]
        return tuple(part[rows] for part in self.parts)

    def add(self, problems: tuple[int, ...], parts: Answer) -> None:
        known = set(self.problems)
        new = [position for position, problem in enumerate(problems) if problem not in known]
        self.problems += tuple(problems[position] for position in new)
        self.parts = tuple(torch.cat([old.to(part), part[new]]) for old, part in zip(self.parts, parts))


@dataclass
class _Log:
    """One job's answers, by question and round, and any that an earlier release kept in another way."""

    job: str
    answers: dict[tuple[str, int], _Answers] = field(default_factory=dict)
    inherited: Sequences = field(default_factory=lambda: Sequences({}, {}))


class Checkpoint:
    """A run's log of answers, which is off without a `path`. `job` is the fingerprint of all that shapes the run."""

    def __init__(
        self,
        path: files.PathLike | None = None,
        job: str = "",
        device: torch.device | None = None,
        shards: Shards = ALONE,
    ) -> None:
        self._path = path
        self._device = device
        self._shards = shards
        self._name = path.name if isinstance(path, Chapter) else ""
        self._logs: dict[str, _Log] = {}
        self._saved_at = time.monotonic()
        if path is not None:
            with shards.together():
                found = _read(path) if shards.rank == 0 else {}
            self._logs = shards.share(found)[0]
        self._log = self._logs.setdefault(self._name, _Log(job))
        if self._log.job != job:
            raise _another_job(path)

    @property
    def memo(self) -> Memo:
        return no_memo if self._path is None else self._recall

    def recalled(self, question: str) -> list[Turn]:
        """Return the turns in which a question has been answered."""
        answers = self._log.answers
        return [Turn(question, answers[key].problems, key[1]) for key in answers if key[0] == question]

    def save_if_due(self) -> None:
        if time.monotonic() - self._saved_at >= SECONDS_BETWEEN_SAVES:
            self.save()

    def save(self) -> None:
        if self._path is not None and self._shards.rank == 0:
            files.write(self._path, _as_content(self._logs))
        self._saved_at = time.monotonic()

    def close(self, *, finished: bool) -> None:
        """Save the log at the end of a run, which has `finished` or failed."""
        try:
            if finished and self._path is not None:
                self._log.inherited.drop_unused(self._path)
        finally:  # a filter may have made an error of its warning
            self.save()

    def _recall(self, turn: Turn | None, search: Callable[[], Answer]) -> Answer:
        """Return the logged answer for this turn, or else that of `search`, which is then logged."""
        if turn is None:
            return search()
        logged = self._log.answers.get((turn.question, turn.round))
        inherited = self._log.inherited.answer(turn)  # first, so that it keeps in step
        if logged and (answer := logged.of(turn.problems)):
            return tuple(part.to(self._device) for part in answer)
        answer = tuple(part.to(self._device) for part in inherited) if inherited else search()
        if logged:
            logged.add(turn.problems, answer)
        else:
            self._log.answers[turn.question, turn.round] = _Answers(turn.problems, answer)
        return answer


def _another_job(path: files.PathLike | None) -> ValueError:
    return ValueError(
        f"{Path(path or '')} is not a checkpoint of this job: the data or the settings differ. Remove it, "
        "or name another file"
    )


def _as_content(logs: dict[str, _Log]) -> files.Content:
    """Store each question's answers end to end, beside the round and the problem of each row."""
    chapters: dict[str, Any] = {}
    tensors: dict[str, Tensor] = {}
    for name, log in logs.items():
        by_question: dict[str, list[Answer]] = {}
        for (question, round), answers in log.answers.items():
            keys = torch.tensor([[round, problem] for problem in answers.problems])
            by_question.setdefault(question, []).append((keys, *answers.parts))
        for question, blocks in by_question.items():
            for index, parts in enumerate(zip(*blocks)):
                tensors[f"{name}/{question}/{index}"] = torch.cat([part.cpu() for part in parts])
        inherited = log.inherited.saved()
        tensors |= inherited.tensors
        questions = {question: len(blocks[0]) for question, blocks in by_question.items()}
        chapters[name] = {"job": log.job, "questions": questions, **inherited.fields}
    return files.Content("checkpoint", {"chapters": chapters}, tensors)


def _read(path: files.PathLike) -> dict[str, _Log]:
    files.require_writable(path)
    if not Path(path).exists():
        return {}
    content = files.read(Path(path))
    if content.kind != "checkpoint":
        raise _another_job(path)
    with files.damage_reported(Path(path)):
        return {
            name: _read_log(name, fields, content.tensors)
            for name, fields in content.fields["chapters"].items()
        }


def _read_log(name: str, fields: dict[str, Any], tensors: dict[str, Tensor]) -> _Log:
    log = _Log(fields["job"], inherited=Sequences(fields, tensors))
    for stored, count in fields["questions"].items():
        keys, *columns = (tensors[f"{name}/{stored}/{index}"] for index in range(count))
        question, parts = upgraded_answer(stored, tuple(columns))
        rounds, sizes = keys[:, 0].unique_consecutive(return_counts=True)
        blocks = zip(*(column.split(sizes.tolist()) for column in (keys[:, 1], *parts)))
        for round, (problems, *answer) in zip(rounds.tolist(), blocks):
            log.answers[question, round] = _Answers(tuple(problems.tolist()), tuple(answer))
    return log

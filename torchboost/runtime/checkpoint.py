"""Checkpoints, as a log of the oracle's answers.

Boosting is deterministic, so a run resumes by playing again with each search replaced by its logged answer.
An answer is filed under its question, its problem and its round. So the log does not depend on how the batch
is split, how the data is sharded, or where earlier runs were interrupted.
"""

import hashlib
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from . import files
from .cautions import UnusedWarning, warn
from .memo import Answer, Memo, Turn, afresh
from .shards import ALONE, Shards

SECONDS_BETWEEN_SAVES = 30.0


def fingerprint(*parts: object) -> str:
    digest = hashlib.sha256()
    for part in parts:
        if isinstance(part, Tensor):
            digest.update(part.cpu().contiguous().numpy().tobytes())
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
    """One job's answers, by question and round. Format 1 had only `queues`: answers in the order asked."""

    job: str
    answers: dict[tuple[str, int], _Answers] = field(default_factory=dict)
    queues: dict[str, deque[Answer]] = field(default_factory=dict)


class Checkpoint:
    """With no `path` it remembers nothing. `job` is the fingerprint of all that shapes the run."""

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
        self._queue: deque[Answer] = deque()  # what is left of the format 1 section that is being followed
        self._followed: list[str] = []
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
        return afresh if self._path is None else self._recall

    def logged_turns(self) -> list[Turn]:
        return [Turn(question, each.problems, round) for (question, round), each in self._log.answers.items()]

    def _recall(self, turn: Turn, search: Callable[[], Answer]) -> Answer:
        """The logged answer for this turn, or else that of `search`, which is then logged."""
        logged = self._log.answers.get((turn.question, turn.round))
        queued = self._next_in_queue(turn)  # first, so that the queue keeps in step
        if logged and (answer := logged.of(turn.problems)):
            return tuple(part.to(self._device) for part in answer)
        answer = queued or search()
        if logged:
            logged.add(turn.problems, answer)
        else:
            self._log.answers[turn.question, turn.round] = _Answers(turn.problems, answer)
        return answer

    def follow_format_1(self, section: str | None) -> None:
        """Take the next answers from this section of a format 1 checkpoint, or with None stop doing so.

        Such a log is only a sequence, so it serves only while the questions come in their regular order.
        """
        self._queue = deque(self._log.queues.get(section or "", ()))
        if section:
            self._followed.append(section)

    def abandon_format_1(self) -> None:
        """At the end of a run, drop the sections of a format 1 checkpoint that it never followed, and say so."""
        unused = [section for section in self._log.queues if section not in self._followed]
        dropped = [self._log.queues.pop(section) for section in unused]
        if not any(dropped):
            return
        if self._followed:
            redone = "this batch, which is split differently, was searched again"
        else:  # of the methods that wrote format 1, only this one follows no section
            redone = "the linear programs are solved again from the start"
        warn(UnusedWarning(f"{Path(self._path or '')} is in an older format, so {redone}"))

    def save_if_due(self) -> None:
        if time.monotonic() - self._saved_at >= SECONDS_BETWEEN_SAVES:
            self.save()

    def save(self) -> None:
        if self._path is not None and self._shards.rank == 0:
            files.write(self._path, _as_content(self._logs))
        self._saved_at = time.monotonic()

    def _next_in_queue(self, turn: Turn) -> Answer | None:
        """The section stays in the file until it is used up, so that a run which stops early loses none of it."""
        # Each problem's tree was logged by itself.
        needed = len(turn.problems) if turn.question == "tree" else 1
        if len(self._queue) < needed:
            self._queue.clear()
            return None
        entries = [self._queue.popleft() for _ in range(needed)]
        if not self._queue:
            del self._log.queues[self._followed[-1]]
        parts = [torch.stack(part) for part in zip(*entries)] if turn.question == "tree" else entries[0]
        return tuple(part.to(self._device) for part in parts)


def has_a_plain_log(path: files.PathLike | None) -> bool:
    """Whether the file has a log in no chapter, as every file of format 1 has."""
    return path is not None and "" in _read(path)


def _another_job(path: files.PathLike | None) -> ValueError:
    return ValueError(
        f"{Path(path or '')} is not a checkpoint of this job: the data or the settings differ. Remove it, "
        "or name another file"
    )


def _as_content(logs: dict[str, _Log]) -> files.Content:
    """Each question's answers are stored end to end, beside the round and the problem of each row."""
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
        for section, queue in log.queues.items():
            for position, answer in enumerate(queue):
                tensors |= {f"{section}/{position}/{index}": part for index, part in enumerate(answer)}
        chapters[name] = {
            "job": log.job,
            "questions": {question: len(blocks[0]) for question, blocks in by_question.items()},
            "layout": {section: [len(answer) for answer in queue] for section, queue in log.queues.items()},
        }
    return files.Content("checkpoint", {"chapters": chapters}, tensors)


def _read(path: files.PathLike) -> dict[str, _Log]:
    files.require_writable(path)
    if not Path(path).exists():
        return {}
    content = files.read(Path(path))
    if content.kind != "checkpoint":
        raise _another_job(path)
    with files.damage_reported(Path(path)):
        chapters = content.fields.get("chapters", {"": content.fields})  # format 1 was a single chapter
        return {name: _read_log(name, fields, content.tensors) for name, fields in chapters.items()}


def _read_log(name: str, fields: dict[str, Any], tensors: dict[str, Tensor]) -> _Log:
    log = _Log(fields["job"])
    for question, count in fields.get("questions", {}).items():
        keys, *parts = (tensors[f"{name}/{question}/{index}"] for index in range(count))
        rounds, sizes = keys[:, 0].unique_consecutive(return_counts=True)
        blocks = zip(*(column.split(sizes.tolist()) for column in (keys[:, 1], *parts)))
        for round, (problems, *answer) in zip(rounds.tolist(), blocks):
            log.answers[question, round] = _Answers(tuple(problems.tolist()), tuple(answer))
    for section, sizes in fields["layout"].items():
        log.queues[section] = deque(
            tuple(tensors[f"{section}/{position}/{index}"] for index in range(size))
            for position, size in enumerate(sizes)
        )
    return log

"""The logs of earlier releases' checkpoints."""

import dataclasses
from collections import deque
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from .. import files
from ..cautions import UnusedWarning, warn
from ..memo import Answer, Turn
from ..shards import Shards


def upgraded_answer(question: str, answer: Answer) -> tuple[str, Answer]:
    """Rename the searches of a format 2 vote, which logged no weights, so that they serve as voters to start from."""
    if not question.startswith("vote at "):
        return question, answer
    is_ids_and_bound = len(answer) == 2 and answer[1].ndim == 1  # a class of trees logs the trees themselves
    return "voters", answer[::-1] if is_ids_and_bound else answer


def older_forest_settings(settings: Any, classes: int, shards: Shards) -> Any:
    """Return the `Settings` that finish a classifier's checkpoint of format 1, or None for any other checkpoint.

    That release grew one forest, in the unnamed chapter, and did not cross-fit categories.
    """
    path = settings.checkpoint and Path(settings.checkpoint)
    with shards.together():
        is_older = (
            path and not shards.rank and path.exists() and "" in files.read(path).fields.get("chapters", ())
        )
    if not shards.share(is_older)[0]:
        return None
    depth = settings.max_depth or (4 if classes == 2 else 8)
    return dataclasses.replace(settings, checkpoint=path, max_depth=depth)


class Sequences:
    """The answers of format 1, which were not filed by turn. Each part of a batch had its own, in the order asked.

    A sequence stays in the file until it is used up, so that a run which stops early loses none of it.
    """

    def __init__(self, fields: dict[str, Any], tensors: dict[str, Tensor]) -> None:
        self._sequences = {
            name: [
                tuple(tensors[f"{name}/{position}/{index}"] for index in range(size))
                for position, size in enumerate(sizes)
            ]
            for name, sizes in fields.get("layout", {}).items()
        }
        self._followed: list[str] = []
        self._left: deque[Answer] = deque()

    def answer(self, turn: Turn) -> Answer | None:
        """Return the next answer, for as long as the questions come in their regular order."""
        if turn.round == 1 and turn.question in ("round", "tree"):
            name = "trees" if "trees" in self._sequences else f"{turn.problems[0]}+{len(turn.problems)}"
            self._left = deque(self._sequences.get(name, ()))
            self._followed.append(name)
        elif turn.question not in ("round", "tree") and not (
            turn.question == "average" and _has_review(turn.round)
        ):
            self._left.clear()

        # Each problem's tree was logged by itself.
        needed = len(turn.problems) if turn.question == "tree" else 1
        if len(self._left) < needed:
            self._left.clear()
            return None
        entries = [self._left.popleft() for _ in range(needed)]
        if not self._left:
            del self._sequences[self._followed[-1]]
        return tuple(map(torch.stack, zip(*entries))) if turn.question == "tree" else entries[0]

    def saved(self) -> files.Saved:
        layout = {name: [len(answer) for answer in answers] for name, answers in self._sequences.items()}
        tensors = {
            f"{name}/{position}/{index}": part
            for name, answers in self._sequences.items()
            for position, answer in enumerate(answers)
            for index, part in enumerate(answer)
        }
        return files.Saved({"layout": layout} if layout else {}, tensors)

    def drop_unused(self, path: files.PathLike) -> None:
        """At the end of a run, drop the sequences that it never followed, and say so."""
        dropped = [self._sequences.pop(name) for name in list(self._sequences) if name not in self._followed]
        if any(dropped):
            redone = "this batch, which is split differently, was searched again"
            if not any(self._followed):  # in format 1, only that method followed no sequence
                redone = "the linear programs are solved again from the start"
            warn(UnusedWarning(f"{Path(path)} is in an older format, so {redone}"))


def _has_review(round: int) -> bool:
    return round in (1, 4, 16) or round % max(32, 2 ** (round.bit_length() - 1) // 8) == 0

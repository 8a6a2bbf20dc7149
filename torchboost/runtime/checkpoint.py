"""Checkpoints, as a log of the oracle's answers.

Boosting is deterministic, so a run resumes by playing again with the searches replaced by their logged
results. The log is small, is the same on every rank, and does not depend on how the data is sharded.
"""

import hashlib
import time
from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor

from . import files
from .shards import ALONE, Shards

SECONDS_BETWEEN_SAVES = 30.0

Answer = tuple[Tensor, ...]


def fingerprint(*parts: object) -> str:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(
            part.cpu().contiguous().numpy().tobytes() if isinstance(part, Tensor) else repr(part).encode()
        )
    return digest.hexdigest()


class Journal:
    """With no `path` it only passes calls through. `job` is the fingerprint of all that shapes the run."""

    def __init__(self, path: files.PathLike | None = None, job: str = "", shards: Shards = ALONE) -> None:
        self._path, self._job, self._shards = path, job, shards
        self._sections: dict[str, list[Answer]] = {}
        self._entries: list[Answer] | None = None
        self._position, self._saved_at = 0, time.monotonic()
        if path is not None:
            with shards.together():
                found = self._read(path) if shards.rank == 0 else {}
            self._sections = shards.share(found)[0]

    def open(self, section: str) -> None:
        """Start a run that is independent of the others in the job."""
        if self._path is not None:
            self._entries, self._position = self._sections.setdefault(section, []), 0

    def close(self) -> None:
        """End the run. What follows is not logged, so that a longer run can take over from here."""
        self._entries = None

    def recall(self, search: Callable[[], Answer], device: torch.device) -> Answer:
        """The next logged answer or, past the end of the log, that of `search`."""
        if self._entries is None:
            return search()
        if self._position == len(self._entries):
            self._entries.append(search())
        self._position += 1
        return tuple(part.to(device) for part in self._entries[self._position - 1])

    def save_if_due(self) -> None:
        if time.monotonic() - self._saved_at >= SECONDS_BETWEEN_SAVES:
            self.save()

    def save(self) -> None:
        if self._path is not None and self._shards.rank == 0:
            tensors = {
                f"{section}/{position}/{index}": part
                for section, entries in self._sections.items()
                for position, entry in enumerate(entries)
                for index, part in enumerate(entry)
            }
            layout = {
                section: [len(entry) for entry in entries] for section, entries in self._sections.items()
            }
            files.write(
                self._path, files.Content("checkpoint", {"job": self._job, "layout": layout}, tensors)
            )
        self._saved_at = time.monotonic()

    def _read(self, path: files.PathLike) -> dict[str, list[Answer]]:
        files.require_writable(path)
        if not Path(path).exists():
            return {}
        kind, fields, tensors = vars(files.read(path)).values()
        if kind != "checkpoint" or fields["job"] != self._job:
            raise ValueError(
                f"{path} is not a checkpoint of this job: the data or the settings differ. Remove it, "
                "or name another file"
            )
        return {
            section: [
                tuple(tensors[f"{section}/{position}/{index}"] for index in range(size))
                for position, size in enumerate(sizes)
            ]
            for section, sizes in fields["layout"].items()
        }

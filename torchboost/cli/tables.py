"""A labelled table from a file, sharded by row under torchrun."""

import argparse
import datetime
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import torch
import torch.distributed as dist
from numpy import ndarray
from torch import Tensor

from ..runtime.devices import device_of
from ..runtime.sampling import class_counts
from ..runtime.shards import Shards
from ..tables import reader
from ..tables.targets import as_weights, positions, seen_classes

Features: TypeAlias = dict[str, ndarray]
"""Columns by name, as `BoostClassifier` takes them: numbers, times or booleans, or text with None for a blank."""


@dataclass(frozen=True)
class Labelled:
    """This rank's rows. Those of weight 0 play no part."""

    features: Features
    codes: Tensor  # each row's place among the classes
    weights: Tensor
    classes: ndarray
    positive: int  # its place among the classes
    shards: Shards
    others: Features = field(default_factory=dict)  # the columns that flags name, by flag

    @property
    def labels(self) -> ndarray:
        """Each row's label, as the file has it."""
        return self.classes[self.codes.numpy()]

    @property
    def positive_label(self) -> Any:
        return self.classes.tolist()[self.positive] if len(self.classes) == 2 else None

    def classes_in_words(self) -> str:
        if len(self.classes) == 2:
            return f"Positive is {self.positive_label!r}."
        return f"The classes are {self.classes.tolist()}."

    def counts(self) -> list[int]:
        """The number of rows of each class, on all ranks."""
        return class_counts(self.codes, self.weights > 0, len(self.classes), self.shards)

    @property
    def groups(self) -> ndarray | None:
        return self.others.get("--group")

    def weights_without(self, rows: Tensor) -> Tensor:
        return self.weights * ~rows

    def features_of(self, rows: Tensor) -> Features:
        return {name: column[rows.numpy()] for name, column in self.features.items()}


@contextmanager
def ranks(options: argparse.Namespace) -> Iterator[tuple[Shards, torch.device]]:
    """The process group that torchrun describes, if it started this process, and the device to use."""
    device = device_of(options.device)
    if int(os.environ.get("WORLD_SIZE", "1")) == 1:
        yield Shards(), device
        return
    if device.type == "cuda":
        device = device_of(f"cuda:{os.environ.get('LOCAL_RANK', '0')}")
        torch.cuda.set_device(device)
    dist.init_process_group(
        "nccl" if device.type == "cuda" else "gloo", timeout=datetime.timedelta(seconds=options.timeout)
    )
    try:
        yield Shards(dist.group.WORLD), device
    finally:
        dist.destroy_process_group()


def read_labelled(options: argparse.Namespace, shards: Shards) -> Labelled:
    with shards.together():
        columns = _read_columns(options, shards)
    before = shards.before(len(columns.target))
    with shards.together():
        blank = [row for row, word in enumerate(columns.target) if word is None]
        if blank:
            raise ValueError(
                f"the label in {options.target!r} is missing in {len(blank)} row(s), first in data row "
                f"{before + blank[0] + 1}; drop or label them"
            )
        weights = as_weights(columns.weights, len(columns.target))

    labels = _typed_labels(columns.target, shards)
    classes = seen_classes(labels[weights > 0], shards, f"the column {options.target!r}")
    if options.positive is not None and len(classes) != 2:
        raise ValueError(
            f"--positive needs two classes, but {options.target!r} has {len(classes)}: {classes.tolist()[:20]}"
        )
    codes = positions(np.where(weights > 0, labels, classes[0]), classes)
    return Labelled(
        features=columns.features,
        codes=torch.from_numpy(codes).byte(),
        weights=torch.from_numpy(weights),
        classes=classes,
        positive=1 if options.positive is None else find_label(options.positive, classes, "--positive"),
        shards=shards,
        others=columns.others,
    )


class _Columns(NamedTuple):
    features: Features
    target: ndarray
    weights: ndarray | None
    others: Features


def _read_columns(options: argparse.Namespace, shards: Shards) -> _Columns:
    with reader.opened(options.file, options) as file:
        target = file.place(options.target, "--target")
        weight = [file.place(options.weight, "--weight")] if getattr(options, "weight", None) else []
        unused = {target, *weight, *(file.place(name, "--drop") for name in options.drop)}
        named = {flag: file.place(name, flag) for flag, name in _named_columns(options).items()}
        unused |= {place for flag, place in named.items() if flag in ("--group", "--time")}
        # A column with no name is a saved index, or comes from a trailing delimiter.
        used = [file.place(name, "") for place, name in enumerate(file.names) if name and place not in unused]
        if not used:
            raise ValueError(f"{options.file} has no feature beside the target")
        text = {file.place(name, "--text") for name in options.text}
        numeric = file.numeric([place for place in used if place not in text] + weight, required=weight)
        numbers = [place for place in used if place in numeric] + weight
        words = [place for place in used if place not in numeric] + [target]
        columns = dict(zip(numbers + words, file.columns(numbers, words, shards)))
        features = {file.names[place]: file.in_its_type(place, columns[place]) for place in used}
        others = {flag: _other_column(file, flag, place, shards) for flag, place in named.items()}
    return _Columns(features, columns[target], columns[weight[0]] if weight else None, others)


def _named_columns(options: argparse.Namespace) -> dict[str, str]:
    given = {flag: getattr(options, flag[2:], None) for flag in ("--group", "--time", "--by", "--fp", "--fn")}
    return {flag: name for flag, name in given.items() if isinstance(name, str)}


def _other_column(file: reader.TableFile, flag: str, place: int, shards: Shards) -> ndarray:
    if flag in ("--fp", "--fn"):
        file.numeric([place], required=[place])
        return file.columns([place], [], shards)[0]
    column = file.times(place, shards) if flag == "--time" else file.columns([], [place], shards)[0]
    bad = np.flatnonzero(np.isnan(column) if flag == "--time" else np.equal(column, np.array(None)))
    if len(bad) and flag != "--by":
        expected = "a number, or a date such as 2024-01-31" if flag == "--time" else "a value"
        raise ValueError(
            f"the column {file.names[place]!r} ({flag}) needs {expected} in every row, but {len(bad)} row(s) lack "
            f"one, first data row {bad[0] + 1}"
        )
    return column


def _typed_labels(words: ndarray, shards: Shards) -> ndarray:
    """Whole numbers if that is all that any rank has, and otherwise text."""
    distinct, places = np.unique(words.astype(str), return_inverse=True)
    numbers = [_whole_number(word) for word in distinct]
    all_whole = all(shards.share(None not in numbers))
    return (np.array(numbers) if all_whole else distinct)[places]


def _whole_number(word: str) -> int | None:
    """Labels such as 2 and 2.0 are numbers, but 007 is text."""
    found = re.fullmatch(r"([-+]?(?:0|[1-9]\d{0,17}))(?:[.,]0+)?", word)
    return int(found[1]) if found else None


def find_label(word: str, classes: ndarray, source: str) -> int:
    labels: list[Any] = classes.tolist()
    for candidate in word.strip(), _whole_number(word.strip()):
        if candidate in labels:
            return labels.index(candidate)
    raise ValueError(f"{source} names the label {word!r}, but the labels are {labels}")

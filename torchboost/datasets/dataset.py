"""A labelled table from a file, sharded by row under torchrun."""

import argparse
import re
import shlex
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from ..runtime.sampling import class_counts
from ..runtime.shards import Shards
from ..tables.cells import Words, composed
from ..tables.columns import Table, training_table
from ..tables.targets import as_weights, positions, seen_classes
from .reading import TrainingFile, numbers_of


@dataclass(frozen=True)
class Labelled:
    """This rank's rows. Those of weight 0 play no part."""

    features: Table
    codes: Tensor  # each row's place among the classes
    weights: Tensor
    classes: ndarray
    positive: int  # its place among the classes
    shards: Shards
    others: dict[str, ndarray] = field(default_factory=dict)  # the columns that flags name, by flag
    left_out: list[str] = field(default_factory=list)  # the columns that no flag dropped, in words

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

    def features_of(self, rows: Tensor) -> Table:
        return self.features[rows.numpy()]


def read_labelled(options: argparse.Namespace, shards: Shards) -> Labelled:
    with shards.together():
        file = TrainingFile.read(options, shards)
        words = file.words("--target")
    _require_labels(words, file, shards)
    is_pool = getattr(options, "pool", False)
    features = Table.of(training_table(file.features, shards, file.notation, text=file.text, literal=is_pool))
    others = {flag: _other_column(file, flag, shards) for flag in file.named if flag != "--target"}
    with shards.together():
        weights = as_weights(others.pop("--weight", None), len(words.places))

    labels = _typed_labels(list(map(str, words.distinct)), shards)
    is_seen = np.bincount(words.places, weights > 0, len(labels)) > 0
    classes = seen_classes(labels[is_seen], shards, f"the column {options.target!r}")
    if options.positive is not None and len(classes) != 2:
        raise ValueError(
            f"--positive needs two classes, but {options.target!r} has {len(classes)}: {classes.tolist()[:20]}"
        )
    codes = positions(np.where(is_seen, labels, classes[0]), classes)[words.places] * (weights > 0)
    return Labelled(
        features=features,
        codes=torch.from_numpy(codes).byte(),
        weights=torch.from_numpy(weights),
        classes=classes,
        positive=1 if options.positive is None else find_label(options.positive, classes, "--positive"),
        shards=shards,
        others=others,
        left_out=file.left_out,
    )


def _require_labels(words: Words, file: TrainingFile, shards: Shards) -> None:
    sheet = file.named["--target"]
    blank = words.blank_rows()
    with shards.together():
        if not len(blank):
            return
        cells = sheet.columns[0]
        assert isinstance(cells, Words)
        advice = "drop or label them"
        if word := cells.distinct[cells.places[blank[0]]]:
            advice = f"if {word!r} is a label, pass --not-missing {shlex.quote(word)}, and otherwise {advice}"
        elif blank.tolist() == [0] and shards.rank == 0:
            advice = "remove it if it is a second row of the header, such as units, and otherwise label it"
        elif blank[0] >= len(words.places) - 3 and shards.rank == shards.count - 1:
            advice = f"that ends the file, so remove it if it is a footer or a total, and otherwise {advice}"
        raise ValueError(
            f"the label in {sheet.name(0)} is missing in {len(blank)} row(s), first in data row "
            f"{sheet.first_row + blank[0] + 1}; {advice}"
        )


def _other_column(file: TrainingFile, flag: str, shards: Shards) -> ndarray:
    sheet = file.named[flag]
    if flag in ("--group", "--by"):
        words = file.words(flag)
        column = words.each_row()
        blank = words.blank_rows()
    else:
        column = numbers_of(sheet, file.notation, shards, may_be_times=flag == "--time")
        blank = np.flatnonzero(np.isnan(column))
    with shards.together():
        if len(blank) and flag in ("--group", "--time"):
            expected = "a number, or a date such as 2024-01-31" if flag == "--time" else "a value"
            raise ValueError(
                f"the column {sheet.name(0)} ({flag}) needs {expected} in every row, but {len(blank)} row(s) lack "
                f"one, first data row {sheet.first_row + blank[0] + 1}"
            )
    return column


def _typed_labels(words: list[str], shards: Shards) -> ndarray:
    """Whole numbers if that is all that any rank has, and otherwise text."""
    numbers = [_whole_number(word) for word in words]
    all_whole = all(shards.share(None not in numbers))
    return np.array(numbers if all_whole else words)


def _whole_number(word: str) -> int | None:
    """Labels such as 2 and 2.0 are numbers, but 007 is text."""
    found = re.fullmatch(r"([-+]?(?:0|[1-9]\d{0,17}))(?:[.,]0+)?", word)
    return int(found[1]) if found else None


def find_label(word: str, classes: ndarray, source: str) -> int:
    labels: list[Any] = classes.tolist()
    for candidate in word.strip(), _whole_number(word.strip()):
        if candidate in labels:
            return labels.index(candidate)
    for place, label in enumerate(labels):
        if composed(str(label)) == composed(word.strip()):
            return place
    raise ValueError(f"{source} names the label {word!r}, but the labels are {labels}")

"""The files, columns and labels that flags name."""

import argparse
import re
import shlex
import unicodedata
from dataclasses import dataclass
from typing import Any

from numpy import ndarray

from .. import DataFile, Dataset
from ..runtime.shards import Shards

_FLAGS = {"sample_weight": "weight", "groups": "group", "times": "time", "fp_cost": "fp", "fn_cost": "fn"}
"""By the argument that each stands for, where their names differ."""


@dataclass(frozen=True)
class Labelled:
    """This rank's rows, and the place of the positive label among their classes."""

    data: Dataset
    positive: int

    @property
    def shards(self) -> Shards:
        return Shards(self.data.group)

    @property
    def classes(self) -> ndarray:
        return self.data.classes

    @property
    def positive_label(self) -> Any:
        return self.classes.tolist()[self.positive] if len(self.classes) == 2 else None

    def classes_in_words(self) -> str:
        if len(self.classes) == 2:
            return f"Positive is {self.positive_label!r}."
        return f"The classes are {self.classes.tolist()}."

    def feature_named(self, name: str) -> str:
        """Return the only feature whose name differs from this one in case or spaces, and otherwise the name."""
        matches = [own for own in self.data.X.names or () if _loosely(own) == _loosely(name)]
        return matches[0] if len(matches) == 1 else name

    def weights_without(self, rows: ndarray) -> ndarray:
        return self.data.sample_weight * ~rows


def data_file(path: str, options: argparse.Namespace) -> DataFile:
    """A command need not have all of the flags."""
    flags = vars(options)
    return DataFile(
        path,
        encoding=flags.get("encoding"),
        delimiter=flags.get("delimiter"),
        skip=flags.get("skip"),
        decimal=flags.get("decimal"),
        dates=flags.get("dates"),
        first_year=flags.get("first_year"),
        durations=flags.get("durations"),
        missing=flags.get("missing", ()),
        not_missing=flags.get("not_missing", ()),
        option_namer=as_flag,
    )


def as_flag(name: str, value: str | None = None, /) -> str:
    flag = "--" + _FLAGS.get(name, name).replace("_", "-")
    if value is None:
        return flag
    return f"{flag}{'=' if value.startswith('-') else ' '}{shlex.quote(value)}"


def column_named(options: argparse.Namespace, flag: str) -> str | None:
    """Unless the command lacks the flag, or it was given a number."""
    name = getattr(options, flag.removeprefix("--"), None)
    return name if isinstance(name, str) else None


def read_labelled(options: argparse.Namespace, shards: Shards, *, pool: bool = False) -> Labelled:
    data = data_file(options.file, options).labelled(
        options.target,
        drop=options.drop,
        text=options.text,
        numbers=options.numbers,
        label_case=options.label_case,
        sample_weight=column_named(options, "--weight"),
        groups=column_named(options, "--group"),
        times=column_named(options, "--time"),
        by=column_named(options, "--by"),
        fp_cost=column_named(options, "--fp"),
        fn_cost=column_named(options, "--fn"),
        pool=pool,
        group=shards.group,
    )
    if options.positive is None:
        return Labelled(data, positive=1)
    if len(data.classes) != 2:
        raise ValueError(
            f"--positive needs two classes, but {options.target!r} has {len(data.classes)}: "
            f"{data.classes.tolist()[:20]}"
        )
    return Labelled(data, positive=find_label(options.positive, data.classes, "--positive"))


def find_label(word: str, classes: ndarray, source: str) -> int:
    """A whole number may be written as +2 or 2.0. Case and accents count only where they tell two labels apart."""
    labels: list[Any] = classes.tolist()
    text = word.strip()
    if text in labels:
        return labels.index(text)
    number = re.fullmatch(r"([-+]?(?:0|[1-9]\d*))(?:[.,]0+)?", text)
    if number and int(number[1]) in labels:
        return labels.index(int(number[1]))
    for key in _composed, _loosely:
        matches = [place for place, label in enumerate(labels) if key(str(label)) == key(text)]
        if len(matches) == 1:
            return matches[0]
    raise ValueError(f"{source} names the label {word!r}, but the labels are {labels}")


def _loosely(text: str) -> str:
    return " ".join(_composed(text).casefold().split())


def _composed(text: str) -> str:
    return unicodedata.normalize("NFC", text)

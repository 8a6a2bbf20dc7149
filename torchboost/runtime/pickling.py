"""Pickles that hold a model file's bytes and a lasting name, so that they outlive any move inside the package."""

import pkgutil
from dataclasses import dataclass
from typing import Any, ClassVar

import torch

from . import files


@dataclass(frozen=True)
class Public:
    """Stands for `torchboost.<name>` in the result of `__reduce__`, where it would be pickled by its private path."""

    name: str

    def __call__(self, *arguments: Any) -> Any:
        return pkgutil.resolve_name(f"torchboost:{self.name}")(*arguments)

    def __reduce__(self) -> tuple[Any, ...]:
        return pkgutil.resolve_name, (f"torchboost:{self.name}",)


class NotSaveable(ValueError):
    """A model holds code, which no model file may."""


class PickledAsFile:
    """A model that is pickled as its file, if it can have one."""

    kind: ClassVar[str]

    def saved(self) -> files.Saved:
        raise NotImplementedError

    def home(self) -> torch.device:
        raise NotImplementedError

    def __reduce__(self) -> Any:
        try:
            packed = files.as_bytes(files.Content(self.kind, *self.saved()))
        except NotSaveable:
            return super().__reduce__()
        return Public("_unpickle"), (packed, str(self.home()))

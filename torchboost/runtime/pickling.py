"""Pickles that hold a model file's bytes and a public name, so that they outlive any move inside the package."""

import pkgutil
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Public:
    """Stands for `torchboost.<name>` in the result of `__reduce__`, where it would be pickled by its private path."""

    name: str

    def __call__(self, *arguments: Any) -> Any:
        return pkgutil.resolve_name(f"torchboost:{self.name}")(*arguments)

    def __reduce__(self) -> tuple[Any, ...]:
        return pkgutil.resolve_name, (f"torchboost:{self.name}",)

"""Helpers for tensors that sit in nested tuples, named or not."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

from torch import Tensor

Value = TypeVar("Value")


def tensors(value: Any) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, tuple):
        for part in value:
            yield from tensors(part)


def mapped(function: Callable[[Tensor], Any], value: Any) -> Any:
    """Return `value` with `function` applied to each of its tensors."""
    if isinstance(value, Tensor):
        return function(value)
    if not isinstance(value, tuple):
        return value
    parts = [mapped(function, part) for part in value]
    return type(value)(*parts) if hasattr(value, "_fields") else tuple(parts)


def joined(join: Callable[[list[Tensor]], Tensor], values: Sequence[Value]) -> Value:
    """Merge values of one structure into a single value, calling `join` on each list of matching tensors."""
    parts = iter([join(list(matching)) for matching in zip(*map(tensors, values))])
    return mapped(lambda _: next(parts), values[0])

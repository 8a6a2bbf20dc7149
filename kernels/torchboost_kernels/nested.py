"""Kernels take and return tensors, which may sit in tuples, named or not."""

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
    """`value` with `function` applied to each of its tensors."""
    if isinstance(value, Tensor):
        return function(value)
    if not isinstance(value, tuple):
        return value
    parts = [mapped(function, part) for part in value]
    return type(value)(*parts) if hasattr(value, "_fields") else tuple(parts)


def joined(join: Callable[[list[Tensor]], Tensor], values: Sequence[Value]) -> Value:
    """Values of one structure as a single one, in which `join` has made each tensor from its namesakes."""
    parts = iter([join(list(namesakes)) for namesakes in zip(*map(tensors, values))])
    return mapped(lambda _: next(parts), values[0])

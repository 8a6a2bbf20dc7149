"""Checks at the public boundary: arrays, settings and labels."""

import numbers
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, SupportsInt, TypeAlias

import numpy as np
import torch
from torch import Tensor

ArrayLike: TypeAlias = Any
"""A tensor, an array, or nested lists of numbers."""

MAX_CLASSES = 255  # labels are bytes


def as_tensor(data: ArrayLike, name: str) -> Tensor:
    """Return `data` as a tensor that shares its memory where it can, so it must never be written to."""
    tensor = data.detach().resolve_neg() if isinstance(data, Tensor) else _from_array(data, name)
    if tensor.is_complex() or tensor.layout != torch.strided:
        raise ValueError(
            f"{name} must be a dense array of real numbers, but it is {tensor.dtype}, {tensor.layout}"
        )
    return tensor


def _from_array(data: ArrayLike, name: str) -> Tensor:
    try:
        if hasattr(data, "toarray"):
            raise TypeError("it is sparse; pass its .toarray()")
        array = np.asarray(data)
        if array.dtype.kind in "USMm":
            raise TypeError(f"it holds values of type {array.dtype}")
        if array.dtype.kind == "O" or not array.dtype.isnative or array.dtype == np.longdouble:
            array = array.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be a rectangular array of numbers: {error}") from None
    if array.dtype.kind == "u" and array.itemsize > 1:  # torch can do little with these
        array = array.astype(np.int64 if array.max(initial=0) < 2**63 else np.float64)
    if any(stride < 0 or stride % array.itemsize for stride in array.strides):
        array = array.copy()
    if array.flags.writeable:  # the filter below takes longer than all the rest
        return torch.from_numpy(array)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The given NumPy array is not writable")
        return torch.from_numpy(array)


def as_float64(data: ArrayLike, name: str, device: torch.device | None = None) -> Tensor:
    return as_tensor(data, name).to(device=device, dtype=torch.float64)


def first_true(mask: Tensor) -> tuple[int, ...] | None:
    if not mask.any():
        return None
    return tuple(map(int, np.unravel_index(int(mask.flatten().byte().argmax()), mask.shape)))


def member(index: Sequence[SupportsInt]) -> str:
    """Return words that name a batch member, or nothing when there is no batch."""
    indices = tuple(map(int, index))
    if not indices:
        return ""
    return f" in batch member {indices[0] if len(indices) == 1 else indices}"


def members_at(like: Tensor, index: Any, if_single: str) -> tuple[Tensor, ...]:
    """Return an index of the batch `like [...]` in a form that also serves tensors with more dimensions after it."""
    if not like.ndim:
        raise IndexError(f"{if_single}, not a batch")
    chosen = torch.arange(like.numel(), device=like.device).view(like.shape)[index]
    return torch.unravel_index(chosen, like.shape)


def refuse_entries(values: Tensor, bad: Tensor, name: str, dimensions: int, expected: str) -> None:
    """Raise at the first `bad` entry, naming it by its last `dimensions` indices and its batch member."""
    if (index := first_true(bad)) is not None:
        cut = max(0, len(index) - dimensions)
        entry = str(list(index[cut:])) if index[cut:] else ""
        raise ValueError(f"{name}{entry} is {values[index].item():g}{member(index[:cut])}; {expected}")


def require_non_negative(values: Tensor, name: str, dimensions: int) -> None:
    if not values.numel():
        return
    least, greatest = torch.aminmax(values)
    if not (least.item() >= 0 and greatest.item() < torch.inf):
        bad = ~(values.isfinite() & (values >= 0))
        refuse_entries(values, bad, name, dimensions, "it must be finite and not negative")


def require_integer(value: Any, name: str, low: int, high: float = float("inf")) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or not low <= int(value) <= high:
        allowed = f"of at least {low}" if high == float("inf") else f"from {low} to {high}"
        raise ValueError(f"{name} is {value!r}; it must be a whole number {allowed}")
    return int(value)


def require_number(
    value: Any, name: str, low: float, high: float = float("inf"), *, closed: bool = False
) -> float:
    """Check that a number is below `high` and above `low`, or equal to `low` if the interval is `closed`."""
    number = value.item() if isinstance(value, Tensor | np.ndarray) and value.ndim == 0 else value
    if not isinstance(number, numbers.Real) or not (low < float(number) < high or (closed and number == low)):
        below = "" if high == float("inf") else f" and below {high:g}"
        raise ValueError(
            f"{name} is {value!r}; it must be a number {'at least' if closed else 'above'} {low:g}{below}"
        )
    return float(number)


def broadcast_batches(shape: torch.Size, name: str, of_costs: torch.Size) -> torch.Size:
    """Return the batch that an argument of this batch `shape` makes with the costs."""
    try:
        return torch.Size(np.broadcast_shapes(shape, of_costs))
    except ValueError:
        raise ValueError(
            f"{name} has the batch shape {list(shape)}, but costs has {list(of_costs)}"
        ) from None


class Codes(NamedTuple):
    """Labels as contiguous uint8 codes from 0, with the least and the greatest label that was given."""

    labels: Tensor
    least: int
    greatest: int


def as_codes(labels: Tensor, name: str, advice: str = "") -> Codes:
    """Check that `labels` are 0..k-1, bool or +-1, and return their codes. `advice` ends the error if they are not."""
    if labels.dtype == torch.bool:
        labels = labels.view(torch.uint8)
    least, greatest = (bound.item() for bound in torch.aminmax(labels))
    in_range = least >= -1 and greatest < MAX_CLASSES
    if not in_range or (labels.is_floating_point() and (labels != labels.round()).any()):
        values = labels.double()
        refuse_entries(values, values.isnan(), name, labels.ndim, f"a label is missing{advice}")
        bad = (values != values.round()) | (values < -1) | (values >= MAX_CLASSES)
        expected = f"labels must be 0..k-1 (k up to {MAX_CLASSES}), bool or +-1{advice}"
        refuse_entries(values, bad, name, labels.ndim, expected)
    if least < 0:
        refuse_entries(
            labels, labels.abs() != 1, name, labels.ndim, f"beside -1, the only label is +1{advice}"
        )
        labels = labels.clamp(min=0)
    return Codes(labels.to(torch.uint8).contiguous(), int(least), int(greatest))


@dataclass(frozen=True)
class Coding:
    """How the user wrote the labels, so that predictions come back alike."""

    kind: Literal["index", "sign"] = "index"
    dtype: torch.dtype = torch.int64

    def decode(self, codes: Tensor) -> Tensor:
        return (2 * codes.long() - 1 if self.kind == "sign" else codes).to(self.dtype)

    def saved(self) -> dict[str, str]:
        return {"coding": self.kind, "dtype": str(self.dtype).removeprefix("torch.")}

    @classmethod
    def restored(cls, fields: dict[str, Any]) -> "Coding":
        return cls(fields["coding"], getattr(torch, fields["dtype"]))

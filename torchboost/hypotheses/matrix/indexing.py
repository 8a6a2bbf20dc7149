"""torch's rules for an index, applied to a matrix whose axes may be too long to list."""

import operator
from typing import Any, NamedTuple, TypeAlias

import torch
from torch import Tensor

from ...runtime.inputs import as_tensor

Axis: TypeAlias = range | Tensor
"""Which of a source's rows or points a view has. A tensor is int64 `[n]`, on the source's device."""

Part: TypeAlias = int | slice | Tensor | None


class Index(NamedTuple):
    """An index, split at the last two axes. None of its tensors is a mask, or has a negative entry."""

    batch: tuple[Part, ...]
    first: int | slice | Tensor
    between: tuple[None, ...]
    second: int | slice | Tensor
    after: tuple[None, ...]

    @classmethod
    def of(cls, given: Any, shape: torch.Size) -> "Index":
        parts = [_as_part(part) for part in (given if isinstance(given, tuple) else (given,))]
        used = sum(part.ndim if _is_mask(part) else part is not None and part is not ... for part in parts)
        ellipses = [position for position, part in enumerate(parts) if part is ...]
        if used > len(shape) or len(ellipses) > 1:
            raise IndexError(
                f"the index has {used} axes and {len(ellipses)} ellipses, but the shape is {list(shape)}"
            )
        gap = ellipses[0] if ellipses else len(parts)
        parts[gap : gap + 1] = [slice(None)] * (len(shape) - used)

        checked: list[Any] = []
        axis = 0
        for part in parts:
            if part is None:
                checked.append(None)
            elif _is_mask(part):
                if part.shape != shape[axis : axis + part.ndim]:
                    raise IndexError(
                        f"a mask of shape {list(part.shape)} does not fit {list(shape)} at axis {axis}"
                    )
                checked += part.nonzero(as_tuple=True)
                axis += part.ndim
            else:
                checked.append(_in_range(part, shape[axis], axis))
                axis += 1
        first, second = [position for position, part in enumerate(checked) if part is not None][-2:]
        before, between, after = checked[:first], checked[first + 1 : second], checked[second + 1 :]
        return cls(tuple(before), checked[first], tuple(between), checked[second], tuple(after))

    @property
    def keeps_a_matrix(self) -> bool:
        """Whether the result ends in the same two axes, each narrowed by itself."""
        own = [part for part in (self.first, self.second) if not isinstance(part, slice)]
        if self.between or self.after or len(own) > 1:
            return False
        is_alone = not any(isinstance(part, Tensor) for part in self.batch)
        return not own or (isinstance(own[0], Tensor) and own[0].ndim == 1 and is_alone)

    def parts(self) -> tuple[Part, ...]:
        return *self.batch, self.first, *self.between, self.second, *self.after


def narrowed(axis: Axis, part: slice | Tensor, device: torch.device) -> Axis:
    if isinstance(part, slice):
        return axis[part]
    part = part.to(device)
    return axis.start + axis.step * part if isinstance(axis, range) else axis[part]


def listed(axis: Axis, device: torch.device) -> Tensor:
    if isinstance(axis, Tensor):
        return axis
    return axis.start + axis.step * torch.arange(len(axis), device=device)


def reduced(
    axis: Axis, part: int | slice | Tensor, device: torch.device
) -> tuple[Axis, int | slice | Tensor]:
    """Return the entries of an axis that a part of an index reads, and the same part as an index into those."""
    if isinstance(part, int):
        return axis[part : part + 1], 0
    if isinstance(part, slice):
        return axis[part], slice(None)
    distinct, inverse = part.to(device).unique(return_inverse=True)
    return narrowed(axis, distinct, device), inverse


def _as_part(part: Any) -> Any:
    if part is None or part is ... or isinstance(part, slice):
        return part
    if isinstance(part, int) and not isinstance(part, bool):
        return part
    if isinstance(part, str):
        raise IndexError(f"an index is {part!r}; expected ids, and not names")
    tensor = as_tensor(part, "an index")
    if not tensor.numel() and tensor.is_floating_point():  # as an empty list is
        tensor = tensor.long()
    if tensor.is_floating_point() or (tensor.dtype == torch.bool and not tensor.ndim):
        raise IndexError(f"an index is {part!r}; expected whole numbers, slices, a mask, None or ...")
    if tensor.dtype == torch.uint8 and tensor.ndim:
        raise IndexError("an index is uint8, which may be ids or a mask; convert it with long() or bool()")
    return tensor if tensor.ndim else int(tensor)


def _is_mask(part: Any) -> bool:
    return isinstance(part, Tensor) and part.dtype == torch.bool


def _in_range(part: int | slice | Tensor, size: int, axis: int) -> int | slice | Tensor:
    if isinstance(part, slice):
        if part.step is not None and operator.index(part.step) < 1:
            raise ValueError(f"a slice has the step {part.step}; as in torch, it must be at least 1")
        return slice(*part.indices(size))
    ends = (part, part) if isinstance(part, int) else map(int, part.aminmax()) if part.numel() else ()
    for index in ends:
        if not -size <= index < size:
            raise IndexError(f"index {index} is out of range for axis {axis}, of size {size:,}")
    return part % size if isinstance(part, int) else part.long() % max(1, size)

"""torch's rules for an index, applied to a matrix whose axes may be too long to list."""

import operator
from typing import Any, NamedTuple, TypeAlias

import torch
from torch import Tensor

from ...runtime.inputs import as_tensor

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


class Axis(NamedTuple):
    """Which of a source's rows or points a view has: `size` of them, in even steps or as the listed `ids`."""

    size: int
    is_whole: bool = False
    start: int = 0
    step: int = 1
    ids: Tensor | None = None  # int64 [size], on the source's device

    @classmethod
    def whole(cls, size: int) -> "Axis":
        return cls(size, is_whole=True)

    def narrowed(self, part: slice | Tensor, device: torch.device) -> "Axis":
        if isinstance(part, Tensor):
            part = part.to(device)
            return Axis(len(part), ids=self.start + self.step * part if self.ids is None else self.ids[part])
        kept = range(self.size)[part]
        if self.ids is not None:
            return Axis(len(kept), ids=self.ids[part])
        is_whole = self.is_whole and len(kept) == self.size
        return Axis(len(kept), is_whole, self.start + self.step * kept.start, self.step * kept.step)

    def reduced(
        self, part: int | slice | Tensor, device: torch.device
    ) -> tuple["Axis", int | slice | Tensor]:
        """Return the entries that a part of an index reads, and the same part as an index into those."""
        if isinstance(part, int):
            return self.narrowed(slice(part, part + 1), device), 0
        if isinstance(part, slice):
            return self.narrowed(part, device), slice(None)
        distinct, inverse = part.to(device).unique(return_inverse=True)
        return self.narrowed(distinct, device), inverse

    def listed(self, device: torch.device) -> Tensor:
        return (
            self.start + self.step * torch.arange(self.size, device=device) if self.ids is None else self.ids
        )

    def unless_whole(self, device: torch.device) -> Tensor | None:
        return None if self.is_whole else self.listed(device)

    def to(self, device: torch.device) -> "Axis":
        return self if self.ids is None else self._replace(ids=self.ids.to(device))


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

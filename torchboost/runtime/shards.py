"""The few collective operations that sharded work needs. Without a process group they do nothing."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor

Value = TypeVar("Value")


class Shards:
    """The ranks of a process group, which hold consecutive parts of the data in rank order."""

    def __init__(self, group: "dist.ProcessGroup | None" = None) -> None:
        if group is not None and not isinstance(group, dist.ProcessGroup):
            raise ValueError(
                f"group is a {type(group).__name__}; expected a process group of torch.distributed. To keep a "
                "customer's rows on one side of every split, pass groups= instead"
            )
        self.group = group
        self.rank = 0 if group is None else dist.get_rank(group)
        self.count = 1 if group is None else dist.get_world_size(group)

    def sum(self, tensor: Tensor) -> Tensor:
        """Return the sum over the ranks, for which `tensor` may be overwritten. Only integers add exactly."""
        return tensor if self.count == 1 else self._reduce(tensor, dist.ReduceOp.SUM)

    def max(self, tensor: Tensor) -> Tensor:
        return tensor if self.count == 1 else self._reduce(tensor, dist.ReduceOp.MAX)

    def stack(self, tensor: Tensor) -> Tensor:
        """Return every rank's tensor, of one shape, along a new first axis."""
        if self.count == 1:
            return tensor[None]
        sent = self._sendable(tensor)
        parts = [torch.empty_like(sent) for _ in range(self.count)]
        with self._contact():
            dist.all_gather(parts, sent, self.group)
        return torch.stack(parts).to(tensor.device)

    def join(self, tensor: Tensor, sizes: list[int]) -> Tensor:
        """Return every rank's tensor end to end along the last axis, whose lengths are `sizes`."""
        if self.count == 1:
            return tensor
        padded = self.stack(torch.nn.functional.pad(tensor, (0, max(sizes) - tensor.shape[-1])))
        return torch.cat([part[..., :size] for part, size in zip(padded, sizes)], -1)

    def share(self, value: Value) -> list[Value]:
        """Return every rank's small Python value, in rank order."""
        if self.count == 1:
            return [value]
        values: list[Any] = [None] * self.count
        with self._contact():
            dist.all_gather_object(values, value, self.group)
        return values

    def before(self, count: int) -> int:
        """Return how many items the earlier ranks hold, when this one holds `count`."""
        return sum(self.share(count)[: self.rank])

    def require_same(self, value: object, name: str) -> None:
        values = self.share(value)
        for rank, other in enumerate(values):
            if other != values[0]:
                raise ValueError(
                    f"every rank needs the same {name}, but rank 0 has {values[0]} and rank {rank} has {other}"
                )

    @contextmanager
    def together(self) -> Iterator[None]:
        """Run local work that may fail, with no collective inside. If any rank fails, all of them raise."""
        try:
            yield
        except Exception as error:
            self.share(str(error))
            raise
        for rank, message in enumerate(self.share(None)):
            if message is not None:
                raise ValueError(f"rank {rank} cannot go on: {message}")

    def _reduce(self, tensor: Tensor, operation: Any) -> Tensor:
        sent = self._sendable(tensor)
        with self._contact():
            dist.all_reduce(sent, operation, self.group)
        return sent.to(tensor.device)

    def _sendable(self, tensor: Tensor) -> Tensor:
        """Move a tensor to a device that the group serves. The backend's name may be undefined, so it cannot tell."""
        served = [pair.partition(":")[0] for pair in dist.get_backend_config(self.group).split(",")]
        if tensor.device.type not in served:
            tensor = tensor.to(served[0])
        return tensor.contiguous()

    @contextmanager
    def _contact(self) -> Iterator[None]:
        try:
            yield
        except RuntimeError as error:
            raise ConnectionError(
                f"rank {self.rank} lost contact with another rank, which has died or passed the group's "
                f"timeout. A run with a checkpoint resumes when it is started again. The cause: {error}"
            ) from error


ALONE = Shards()

"""Plays work that repeats as one CUDA graph, so that Python and the launches cost nothing."""

import functools
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

import torch
from torch import Tensor

from .. import dispatch, gpu, nested

Result = TypeVar("Result")

NAME = "graphs"  # in `dispatch.calls` and `dispatch.faults`, for the kernel and for the path


class Repeater:
    """Runs work plainly the first time that it sees its key, records it the second time, and then replays it.

    Under one key the work must make the same launches on the same buffers, never wait for the device, and
    change nothing on the host. Off a GPU it is always run plainly.
    """

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._rehearsed: set[Hashable] = set()
        self._key: Hashable = None  # of the one graph that is kept, since each holds its temporary tensors
        self._graph: tuple[Callable[[], None], Any] | None = None

    def __call__(self, key: Hashable, work: Callable[[], Result]) -> Result:
        if self._device.type != gpu.DEVICE_TYPE:
            return work()
        if key != self._key and key in self._rehearsed and works_on(self._device):
            self._record(key, work)
        if key != self._key or self._graph is None:
            return self._rehearse(key, work)
        replay, result = self._graph
        replay()
        dispatch.calls[NAME, NAME] += 1
        return nested.mapped(Tensor.clone, result)

    def _rehearse(self, key: Hashable, work: Callable[[], Result]) -> Result:
        """This builds and tries every kernel. A reference may wait for the device, so its work is not recorded."""
        before = dispatch.calls.copy()
        result = work()
        if all(path != "reference" for _, path in dispatch.calls - before):
            self._rehearsed.add(key)
        return result

    def _record(self, key: Hashable, work: Callable[[], object]) -> None:
        self._graph = None
        self._key = key
        try:
            self._graph = gpu.card_of(self._device).capture(work)
        except torch.OutOfMemoryError:  # the plain way needs no memory of its own
            pass
        except RuntimeError as error:  # nothing has run, so the work can still be done plainly
            dispatch.give_up(NAME, NAME, self._device, error)


def works_on(device: torch.device) -> bool:
    return dispatch.passes_trial(NAME, NAME, device, functools.partial(_trial, device))


def _trial(device: torch.device) -> None:
    """Two replays of a torch step and a kernel must give what two plain runs give on the CPU."""
    from ..fixed_point import peak

    expected = torch.arange(-150.0, 50.0).view(2, 100)
    values = expected.to(device, copy=True)
    peak(values)
    replay, found = gpu.card_of(device).capture(lambda: peak(values.mul_(3)))
    replay()
    replay()
    if not torch.equal(found.cpu(), (9 * expected).abs().amax(1)):
        raise AssertionError("a replayed graph gave other values than its launches")

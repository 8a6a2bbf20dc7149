"""The classes of the living mistake matrices, by number. `linear` says why."""

import itertools
import weakref
from typing import Any

import numpy as np
import torch
from torch import Tensor

SOURCES: dict[int, Any] = {}
_numbers = itertools.count()


def number_of(source: Any) -> Tensor:
    """Register a search for as long as its number lives. As a tensor, that lets one compiled function serve all."""
    number = next(_numbers)
    SOURCES[number] = source
    memory = np.array(number)
    weakref.finalize(memory, SOURCES.pop, number)
    with torch.inference_mode(False):  # autograd must be able to save it
        return torch.from_numpy(memory)

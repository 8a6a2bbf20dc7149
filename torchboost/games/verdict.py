"""The verdict on whether a problem is boostable."""

from enum import IntEnum

import torch
from torch import Tensor


class Verdict(IntEnum):
    """What a result's bounds prove about boostability. Results hold these as int8 codes, so compare with `==`.

    >>> torch.tensor([1, 0], dtype=torch.int8) == Verdict.BOOSTABLE
    tensor([ True, False])
    """

    NOT_BOOSTABLE = -1
    UNDECIDED = 0
    BOOSTABLE = 1


def verdicts(boostable: Tensor, refuted: Tensor) -> Tensor:
    """Return the int8 `Verdict` codes `[...]` for two masks: proved boostable, and proved not."""
    otherwise = torch.where(refuted, Verdict.NOT_BOOSTABLE, Verdict.UNDECIDED)
    return torch.where(boostable, Verdict.BOOSTABLE, otherwise).to(torch.int8)


def in_words(codes: Tensor) -> str:
    """Return the name of one verdict, or a count of each kind in a batch."""
    if codes.ndim == 0:
        return Verdict(int(codes)).name
    counts = {verdict.name: int((codes == verdict).sum()) for verdict in reversed(Verdict)}
    return ", ".join(f"{count} {name}" for name, count in counts.items() if count)

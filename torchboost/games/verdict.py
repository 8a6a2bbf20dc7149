"""The three things that a pair of bounds can say."""

from enum import IntEnum

import torch
from torch import Tensor


class Verdict(IntEnum):
    """What the bounds prove. Results hold these as int8 codes, so compare with `==`."""

    NOT_BOOSTABLE = -1
    UNDECIDED = 0
    BOOSTABLE = 1


def verdicts(boostable: Tensor, refuted: Tensor) -> Tensor:
    otherwise = torch.where(refuted, Verdict.NOT_BOOSTABLE, Verdict.UNDECIDED)
    return torch.where(boostable, Verdict.BOOSTABLE, otherwise).to(torch.int8)


def in_words(codes: Tensor) -> str:
    """One verdict's name, or a count of each."""
    if codes.ndim == 0:
        return Verdict(int(codes)).name
    counts = {verdict.name: int((codes == verdict).sum()) for verdict in reversed(Verdict)}
    return ", ".join(f"{count} {name}" for name, count in counts.items() if count)

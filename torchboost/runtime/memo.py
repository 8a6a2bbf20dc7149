"""How a search is asked for, so that whoever drives a run may answer it from memory instead."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

from torch import Tensor

Answer: TypeAlias = tuple[Tensor, ...]
"""Tensors with a row for each problem. Their other dimensions are the same in every round."""


class Turn(NamedTuple):
    """Names a search: what is asked, for which problems of the batch, in which round."""

    question: str
    problems: tuple[int, ...]
    round: int


Memo: TypeAlias = Callable[[Turn | None, Callable[[], Answer]], Answer]
"""Gives the answer of a search, which must depend on nothing but the job and the turn. Without one it is not kept."""


def no_memo(turn: Turn | None, search: Callable[[], Answer]) -> Answer:
    """Run the search. This is the memo that remembers nothing."""
    return search()

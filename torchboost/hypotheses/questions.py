"""What passes between the players and a class of hypotheses."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple, Protocol

from torch import Tensor

from torchboost_kernels.hedge.points import Points, Rounds

from ..runtime.files import Saved
from ..runtime.memo import Turn


class Question(NamedTuple):
    """Hedge's integer weights in one round, as `torchboost_kernels.hedge.points.reference` describes them.

    A hypothesis's *sum* is its loss under these weights, up to a constant. With signed weights it runs over
    the points that the hypothesis labels 1. Otherwise each weight is multiplied by the cost of the label.
    """

    weights: Tensor  # int32 [B, N]
    costs: Tensor  # [B, k, k], each scaled to a maximum of 1
    stated_costs: Tensor  # the same, in the user's units
    turn: Turn


class Reply(NamedTuple):
    choices: (
        Any  # a good hypothesis for each problem: their ids [B], or tensors from which `enrol` makes those
    )
    predictions: Tensor  # their labels [B, N] or dice [B, N, k]
    least: Tensor | None  # [B]: the least sum in the whole class, if the search found it


class Responder(ABC):
    """Answers Hedge's questions during one run."""

    signed: bool
    """Whether it takes signed weights, which needs two labels and hypotheses that give no dice."""

    repeatable = False
    """Whether `respond` only launches kernels, so that a GPU can replay it as a graph."""

    caches = False
    """Whether `respond` searches only what `least` has cached. Then a round that is reviewed asks `least` first."""

    halted = False
    """Set to end the game at the next review."""

    @abstractmethod
    def respond(self, question: Question) -> Reply:
        """An exact class must give `least`, unless it `caches`."""

    def enrol(self, choices: Any) -> Tensor:
        """The ids `[R, B]` for some rounds' choices, stacked. It is called before `least` is next asked."""
        return choices

    def least(self, question: Question) -> Tensor | None:
        """The least sum `[B]` of any hypothesis, or None if the class is not searched exactly."""
        return None

    def play_alone(self, points: Points, rounds: int) -> Rounds | None:
        """Play both sides of some rounds, if one kernel can do that sooner."""
        return None


class Cheapest(NamedTuple):
    """The first hypothesis of least loss, for each of B problems."""

    loss: Tensor
    ids: Tensor


class Shortlist(NamedTuple):
    """Good hypotheses `ids [B, c]`, the best first, and a bound `least [B]` that no loss in the class is below.

    If the class is not searched exactly, the bound covers only the hypotheses listed.
    """

    ids: Tensor
    least: Tensor
    losses: Tensor | None = None  # [B, c], from a search that ranks many hypotheses


class Voters(Protocol):
    """The hypotheses of a finished vote, cut loose from the training data."""

    def tally(self, X: Any, ids: Tensor, counts: Tensor, classes: int) -> Tensor:
        """The float64 `[B, n, k]` votes for each label when hypothesis `ids[b, t]` has `counts[b, t]` votes."""

    def describe(self, index: int, labels: list[str]) -> str:
        """One hypothesis in words."""

    def saved(self) -> Saved:
        """Fields and tensors for a model file."""

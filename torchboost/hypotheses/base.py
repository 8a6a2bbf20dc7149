"""What the boosting loop needs from a class of hypotheses."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, Protocol

import torch
from torch import Tensor

from torchboost_kernels import MAX_WEIGHT

from ..games.costs import as_costs, zero_one
from ..runtime.checkpoint import Journal
from ..runtime.inputs import ArrayLike, Coding, as_codes, as_tensor
from ..runtime.shards import ALONE, Shards


@dataclass(frozen=True)
class Task:
    """Labels as uint8 codes `[N]`, and the costs `[B, k, k]` of a flattened batch of problems."""

    labels: Tensor
    coding: Coding
    costs: Tensor
    batch: torch.Size
    present: int  # how many labels occur

    @property
    def classes(self) -> int:
        return self.costs.shape[-1]


class Voters(Protocol):
    """The hypotheses of an ensemble, cut loose from the training data."""

    def tally(self, X: Any, ids: Tensor, counts: Tensor, classes: int) -> Tensor:
        """The float64 `[B, n, k]` votes for each label when hypothesis `ids[b, t]` has `counts[b, t]` votes."""

    def describe(self, index: int, labels: list[str]) -> str:
        """One hypothesis in words."""

    def saved(self) -> tuple[dict[str, Any], dict[str, Tensor]]:
        """Fields and tensors for a model file."""


class Oracle(ABC):
    """Plays the hypotheses, against the integer weights that `torchboost_kernels.hedge` describes."""

    signed: bool
    """Whether there are two labels, hypotheses give no dice, and weights are signed."""

    halted = False
    """Set to end the game at the next review."""

    task: Task

    def focus(self, problems: Tensor, costs: Tensor, journal: Journal) -> None:
        """Start on these problems of the batch. Their `costs` are scaled to a maximum of 1."""
        self.problems, self.costs, self.journal = problems, costs, journal

    def keep(self, positions: Tensor) -> None:
        """Go on with some of the current problems."""
        self.problems, self.costs = self.problems[positions], self.costs[positions]

    @abstractmethod
    def respond(self, weights: Tensor, thorough: bool) -> tuple[Tensor, Tensor, Tensor | None]:
        """Ids `[B]` of good hypotheses, their labels `[B, N]` or dice `[B, N, k]`, and perhaps `least`.

        An oracle that knows `least` must give it in a `thorough` round.
        """

    def least(self, weights: Tensor) -> Tensor | None:
        """The least weighted sum `[B]` of any hypothesis in the class, or None if that cannot be known."""
        return None

    def cheapest(self, costs: Tensor) -> tuple[Tensor, Tensor, bool]:
        """For equal weights and any `costs [1, k, k]`: an id and predictions as above, and whether none is cheaper."""
        labels = self.task.labels
        self.focus(labels.new_zeros(1, dtype=torch.int64), costs / costs.max().clamp(min=1e-300), Journal())
        stakes = (
            (self.costs[:, 1] - self.costs[:, 0])[:, labels.long()]
            if self.signed
            else costs.new_ones(1, len(labels))
        )
        return *self.respond((stakes * MAX_WEIGHT).round().int(), False)[:2], False

    @abstractmethod
    def voters(self, ids: Tensor) -> Voters:
        """What an ensemble of the hypotheses `ids`, distinct and ascending, has to keep."""


class Hypotheses(ABC):
    """A class of hypotheses on fixed training points, which may be sharded by point or by hypothesis."""

    _points: int  # on this rank
    _device: torch.device
    _classes = 2  # the least number of labels that its hypotheses imply
    _shards: Shards = ALONE
    _by_point: Shards = ALONE
    _costly = False  # whether a round costs so much that the bounds may as well be checked after each

    @abstractmethod
    def _oracle(self, task: Task, working_set: bool) -> Oracle: ...

    @abstractmethod
    def _scratch(self, classes: int, working_set: bool) -> tuple[int, int]:
        """The bytes that a search takes in all, and for each problem."""

    @abstractmethod
    def _digest(self, task: Task) -> tuple[object, ...]:
        """Values that tell this data from other data, and are the same under any sharding."""

    def _task(self, y: ArrayLike, costs: ArrayLike | None, name: str = "costs") -> Task:
        with self._shards.together():
            given = as_tensor(y, "y")
            if given.shape != (self._points,):
                raise ValueError(
                    f"y has shape {list(given.shape)}; expected [{self._points}], one label for each point"
                )
            labels, low, _ = as_codes(given.to(self._device), "y")
            matrices = None if costs is None else as_costs(costs, name, self._device)
        counts = self._by_point.sum(labels.bincount(minlength=256))
        lows = self._shards.share(low)
        needed = int(counts.nonzero().max()) + 1
        if min(lows) < 0 and (0 in lows or needed > 2):
            raise ValueError(
                "the ranks code their labels differently: some use -1, and others 0 or 2 and above"
            )
        if matrices is None:
            matrices = zero_one(max(needed, self._classes), self._device)
        for holder, count in ("y has", needed), ("the hypotheses predict", self._classes):
            if count > (size := matrices.shape[-1]):
                raise ValueError(
                    f"{name} is {size} x {size} but {holder} {count} classes (labels up to {count - 1}); "
                    f"pass a {count} x {count} matrix indexed [predicted, true]"
                )
        if matrices.shape[-1] > 255 or (
            matrices.shape[-1] > 2 and (min(lows) < 0 or given.dtype == torch.bool)
        ):
            size = matrices.shape[-1]
            raise ValueError(
                f"{name} is {size} x {size}, but labels coded as in y number at most {255 if size > 255 else 2}"
            )
        coding = Coding("sign" if min(lows) < 0 else "index", given.dtype)
        flat = matrices.reshape(-1, *matrices.shape[-2:]).clone(memory_format=torch.contiguous_format)
        return Task(labels.clone(), coding, flat, matrices.shape[:-2], int((counts > 0).sum()))


def require_hypotheses(hypotheses: object) -> Hypotheses:
    if not isinstance(hypotheses, Hypotheses):
        raise TypeError(
            f"hypotheses is a {type(hypotheses).__name__}; wrap predictions in Pool(...), features in "
            "Stumps(...) or Trees(...), or a learner in WeakLearner(...)"
        )
    return hypotheses

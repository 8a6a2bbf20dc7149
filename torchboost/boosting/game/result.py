"""What boosting returns."""

import functools
from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor

from ...games.thresholds import thresholds
from ...games.verdict import Verdict, in_words
from ...runtime.files import Saved
from ...runtime.inputs import members_at, require_integer
from ...runtime.pickling import PickledAsFile
from ..models.ensemble import Ensemble

_FIGURES = "verdict", "lower", "upper", "threshold", "witness", "rounds"


class History(NamedTuple):
    """The bounds `[..., rounds]` after each round. A problem that stopped early repeats its last."""

    lower: Tensor
    upper: Tensor


@dataclass(frozen=True, repr=False, eq=False)
class BoostResult(PickledAsFile):
    """A vote with its certificate: `lower <= the game's value <= upper`, each `[...]` in the units of costs.

    `upper` is the worst training point's score under `ensemble`, and `lower` the least loss of any
    hypothesis under the distribution `witness [..., N]`. The verdict compares them with `threshold`.

    If stumps fail because some training rows share every bin but not their label, `shared_bin_rows` has the indices
    of one such group, and `boost` warns of it. Otherwise it is empty.

    >>> from torchboost import Pool, boost
    >>> result = boost(Pool([[0, 0, 0], [1, 1, 1], [0, 1, 1]]), [0, 0, 1], method="lp")
    >>> result.boostable, result.witness
    (tensor(False), tensor([0.0000, 0.5000, 0.5000], dtype=torch.float64))
    """

    verdict: Tensor
    lower: Tensor
    upper: Tensor
    threshold: Tensor
    witness: Tensor
    rounds: Tensor
    history: History
    ensemble: Ensemble
    _costs: Tensor
    shared_bin_rows: tuple[int, ...] = field(default=(), kw_only=True)

    kind = "result"

    @property
    def boostable(self) -> Tensor:
        return self.verdict == Verdict.BOOSTABLE

    @functools.cached_property
    def level(self) -> Tensor:
        """The rung `[...]` of the ladder that was reached: `predict_die` costs no more on a training point.

        It is 0 for a boostable problem. Any other needs the whole ladder, so at most 20 labels.
        """
        level = torch.zeros_like(self.upper)
        unproved = ~self.boostable
        if unproved.any():
            level[unproved] = thresholds(self._costs[unproved]).floor(self.upper[unproved])
        return level

    def blamed(self, count: int = 10) -> tuple[Tensor, Tensor]:
        """Return the indices `[..., count]` of the points that weigh most in the witness, and their weights."""
        weights, points = self.witness.sort(dim=-1, descending=True, stable=True)
        return points[..., : require_integer(count, "count", 0)], weights[..., :count]

    __iter__ = None  # or a single result would pass for an empty batch

    def __getitem__(self, index: Any) -> "BoostResult":
        """Return the result of some members of the batch. Each has the rounds and the history that it has alone."""
        members = members_at(self.verdict, index, "this result is of a single game")
        rounds = max(self.rounds[members].flatten().tolist(), default=0)
        return BoostResult(
            **{name: getattr(self, name)[members] for name in (*_FIGURES, "_costs")},
            history=History(*(bounds[members][..., :rounds] for bounds in self.history)),
            ensemble=self.ensemble[index],
            shared_bin_rows=self.shared_bin_rows,
        )

    def _fields(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(BoostResult)}

    def home(self) -> torch.device:
        return self._costs.device

    def saved(self) -> Saved:
        fields, tensors = self.ensemble.saved()
        tensors |= {f"certificate.{name}": getattr(self, name) for name in _FIGURES}
        tensors |= {"history.lower": self.history.lower, "history.upper": self.history.upper}
        if self.shared_bin_rows:
            fields["shared_bin_rows"] = self.shared_bin_rows
        return Saved(fields, tensors)

    @classmethod
    def restored(cls, fields: dict[str, Any], tensors: dict[str, Tensor]) -> Self:
        return cls(
            **{name: tensors[f"certificate.{name}"] for name in _FIGURES},
            history=History(tensors["history.lower"], tensors["history.upper"]),
            ensemble=Ensemble.restored(fields, tensors),
            _costs=tensors["costs"],
            shared_bin_rows=tuple(fields.get("shared_bin_rows", ())),
        )

    def __repr__(self) -> str:
        most = int(self.rounds.max())
        rounds = "1 round" if most == 1 else f"{most} rounds"
        if self.verdict.ndim:
            facts = f"batch {list(self.verdict.shape)}, up to {rounds}"
        else:
            facts = f"value between {self.lower:.6g} and {self.upper:.6g}, threshold {self.threshold:.6g}, {rounds}"
        return f"{type(self).__name__}({in_words(self.verdict)}, {facts})"

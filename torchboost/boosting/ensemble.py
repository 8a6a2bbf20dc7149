"""A batch of weighted votes, and the rules that decode them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor

from ..games.costs import priced
from ..games.thresholds import best_dice
from ..hypotheses.base import Voters
from ..hypotheses.binned import ForestVoters
from ..hypotheses.pool import PoolVoters
from ..runtime import files
from ..runtime.inputs import Coding, require_integer


@dataclass(frozen=True, repr=False, eq=False)
class Ensemble:
    """The votes that boosting returns, one for each cost setting; `ensemble[i]` is a batch member's.

    `X` below is a table of features or, for a pool, its hypotheses' predictions `[H, n]` on the new points,
    which may be a `Pool`. Results are on the device of `X`.
    """

    _voters: Voters
    _ids: Tensor  # [..., T]
    _counts: Tensor  # whole numbers, so that ties are exact
    _costs: Tensor  # [..., k, k]
    _upper: Tensor | None  # None for a mixture, which is meant to be sampled
    _coding: Coding

    @property
    def hypotheses(self) -> Tensor:
        """The indices `[..., T]` of the voters, heaviest first: rows of the pool or of the mistake matrix."""
        return self._ids.clone()

    @property
    def weights(self) -> Tensor:
        """Their shares of the vote `[..., T]`. Members with fewer voters are padded with zeros."""
        return self._counts / self._counts.sum(-1, keepdim=True)

    def votes(self, X: Any) -> Tensor:
        """The share of the vote `[..., n, k]` that each label gets."""
        tally = self._tally(X)
        return tally / self._counts.sum(-1).to(tally.device)[..., None, None]

    def scores(self, X: Any) -> Tensor:
        """`[..., n, k]`: what the vote would cost on each point if its true label were y."""
        tally = self._tally(X)
        return (
            priced(self._costs.mT.to(tally.device), tally)
            / self._counts.sum(-1).to(tally.device)[..., None, None]
        )

    def predict(self, X: Any) -> Tensor:
        """The label `[..., n]` of least score, coded as the training labels were. Ties go to the lowest."""
        return self._coding.decode(self.scores(X).argmin(-1))

    def predict_list(self, X: Any) -> Tensor:
        """The labels `[..., n, k]` whose score is within `upper`, and always the one of least score.

        On a training point the list holds the true label, unless the slack let that point go.
        """
        if self._upper is None:
            return self._tally(X) > 0
        scores = self.scores(X)
        return (scores <= self._upper.to(scores.device)[..., None, None]).scatter_(
            -1, scores.argmin(-1, keepdim=True), True
        )

    def predict_die(self, X: Any) -> Tensor:
        """The distribution `[..., n, k]` that is safest given each point's list; for a mixture, the votes."""
        if self._upper is None:
            return self.votes(X)
        lists = self.predict_list(X)
        costs = self._costs.to(lists.device).reshape(-1, *self._costs.shape[-2:])
        dice = [
            best_dice(own, rows) for own, rows in zip(costs, lists.reshape(len(costs), *lists.shape[-2:]))
        ]
        return torch.stack(dice).view(lists.shape)

    def sample(self, X: Any, *, seed: int) -> Tensor:
        """Labels `[..., n]` drawn from `predict_die`."""
        dice = self.predict_die(X)
        generator = torch.Generator().manual_seed(require_integer(seed, "seed", 0))
        draws = torch.rand(dice.shape[-2], 1, generator=generator, dtype=torch.float64).to(dice.device)
        return self._coding.decode((dice.cumsum(-1)[..., :-1] <= draws).sum(-1))

    def describe(self, *, top: int | None = None, labels: Sequence[object] | None = None) -> str:
        """The `top` voters and their weights, in words. `labels` names the classes, in ascending order."""
        classes = self._costs.shape[-1]
        if labels is not None and len(labels) != classes:
            raise ValueError(f"labels has {len(labels)} names, but the ensemble has {classes} classes")
        if self._ids.ndim > 1:
            return "\n\n".join(
                f"batch member {i}\n{self[i].describe(top=top, labels=labels)}" for i in range(len(self._ids))
            )
        names = [
            str(name)
            for name in (self._coding.decode(torch.arange(classes)).tolist() if labels is None else labels)
        ]
        voters = [
            (index, weight) for index, weight in zip(self._ids.tolist(), self.weights.tolist()) if weight
        ]
        shown = voters if top is None else voters[: require_integer(top, "top", 0)]
        lines = [f"{weight:7.2%}  {self._voters.describe(index, names)}" for index, weight in shown]
        if rest := voters[len(shown) :]:
            lines.append(f"{sum(weight for _, weight in rest):7.2%}  {len(rest)} more")
        return "\n".join(lines)

    def save(self, path: files.PathLike) -> None:
        """Write a model file for `torchboost.load`. An interrupted save leaves the old file whole."""
        files.write(path, files.Content("ensemble", *self._saved()))

    def __getitem__(self, index: Any) -> "Ensemble":
        batch = self._ids.shape[:-1]
        if not batch:
            raise IndexError("this ensemble is a single vote, not a batch")
        chosen = torch.arange(batch.numel(), device=self._ids.device).view(batch)[index]

        def pick(part: Tensor) -> Tensor:
            return part.flatten(0, len(batch) - 1)[chosen]

        upper = None if self._upper is None else pick(self._upper)
        return Ensemble(
            self._voters, pick(self._ids), pick(self._counts), pick(self._costs), upper, self._coding
        )

    def __repr__(self) -> str:
        batch = f"batch {list(self._ids.shape[:-1])}, up to " if self._ids.ndim > 1 else ""
        return f"Ensemble({batch}{int((self._counts > 0).sum(-1).max())} voters, {self._costs.shape[-1]} classes)"

    def _tally(self, X: Any) -> Tensor:
        width = self._ids.shape[-1]
        tally = self._voters.tally(
            X, self._ids.reshape(-1, width), self._counts.reshape(-1, width), self._costs.shape[-1]
        )
        return tally.view(*self._ids.shape[:-1], *tally.shape[1:])

    def _saved(self) -> tuple[dict[str, Any], dict[str, Tensor]]:
        fields, tensors = self._voters.saved()
        fields |= {"coding": self._coding.kind, "dtype": str(self._coding.dtype).removeprefix("torch.")}
        tensors |= {"ids": self._ids, "counts": self._counts, "costs": self._costs}
        return fields, tensors | ({} if self._upper is None else {"upper": self._upper})

    @classmethod
    def _restored(cls, fields: dict[str, Any], tensors: dict[str, Tensor]) -> Self:
        voters = (
            PoolVoters(fields["size"])
            if fields["voters"] == "pool"
            else ForestVoters.restored(fields, tensors)
        )
        coding = Coding(fields["coding"], getattr(torch, fields["dtype"]))
        return cls(voters, tensors["ids"], tensors["counts"], tensors["costs"], tensors.get("upper"), coding)

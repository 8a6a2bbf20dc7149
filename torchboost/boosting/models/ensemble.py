"""A batch of weighted votes, and the rules that decode them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor

from ...games.costs import priced, zero_one
from ...games.thresholds import best_dice
from ...hypotheses.questions import Voters
from ...hypotheses.seam import Oracle
from ...hypotheses.task import Task
from ...hypotheses.voters import label_names, listed, restored_voters
from ...runtime import files
from ...runtime.cautions import QualityWarning, warn
from ...runtime.inputs import Coding, require_integer
from ...runtime.pickling import PickledAsFile
from .ballots import Ballots

_TIE = 1e-6  # scores this close, relatively, differ only by a solver's tolerance


@dataclass(frozen=True, repr=False, eq=False)
class Ensemble(PickledAsFile):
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

    _kind = "ensemble"

    @classmethod
    def _of(cls, oracle: Oracle, task: Task, ids: Tensor, shares: Tensor) -> Self:
        """A plain majority vote of `ids [T]`, which may repeat, with non-negative `shares [T]` that add up to 1."""
        ballots = Ballots.of_mixture(ids, shares)
        return cls(
            _voters=oracle._voters(ballots.ids.unique(), task.classes),
            _ids=ballots.ids[0],
            _counts=ballots.counts[0],
            _costs=zero_one(task.classes, ids.device),
            _upper=None,
            _coding=task.coding,
        )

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
        return self._as_shares(self._tally(X))

    def scores(self, X: Any) -> Tensor:
        """`[..., n, k]`: what the vote would cost on each point if its true label were y."""
        tally = self._tally(X)
        return self._as_shares(priced(self._costs.mT.to(tally.device), tally))

    def predict(self, X: Any) -> Tensor:
        """The label `[..., n]` of least score, coded as the training labels were. Ties go to the lowest.

        This is the decoding that the certificate speaks of. Use it to check a proof, or to apply a vote that
        has to get every training row right. It does not weigh mistakes on new rows: there the costs say which
        errors the *voters* may make, and decoding undoes that. For decisions at given costs, use `fit_vote`.
        """
        scores = self.scores(X)
        if self._ties_everywhere(scores):
            warn(
                QualityWarning(
                    "the vote ties on every row, since the game's best vote on noisy labels is a coin; for decisions, "
                    "use torchboost.fit_vote"
                )
            )
        return self._coding.decode(scores.argmin(-1))

    def predict_list(self, X: Any) -> Tensor:
        """The labels `[..., n, k]` whose score is within `upper`, and always the one of least score.

        On a training point the list holds the true label, unless the slack let that point go.
        """
        if self._upper is None:
            return self._tally(X) > 0
        scores = self.scores(X)
        within = scores <= self._upper.to(scores.device)[..., None, None]
        return within.scatter_(-1, scores.argmin(-1, keepdim=True), True)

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
        names = label_names(labels, self._coding, self._costs.shape[-1])
        if self._ids.ndim == 1:
            return "\n".join(listed(self._voters, self._ids, self.weights, names, top, "7.2%"))
        members = [self[index].describe(top=top, labels=labels) for index in range(len(self._ids))]
        return "\n\n".join(f"batch member {index}\n{words}" for index, words in enumerate(members))

    def save(self, path: files.PathLike) -> None:
        """Write a model file for `torchboost.load`. An interrupted save leaves the old file whole."""
        files.write(path, files.Content(self._kind, *self._saved()))

    def __getitem__(self, index: Any) -> "Ensemble":
        batch = self._ids.shape[:-1]
        if not batch:
            raise IndexError("this ensemble is a single vote, not a batch")
        chosen = torch.arange(batch.numel(), device=self._ids.device).view(batch)[index]

        def pick(part: Tensor) -> Tensor:
            return part.flatten(0, len(batch) - 1)[chosen]

        return Ensemble(
            _voters=self._voters,
            _ids=pick(self._ids),
            _counts=pick(self._counts),
            _costs=pick(self._costs),
            _upper=None if self._upper is None else pick(self._upper),
            _coding=self._coding,
        )

    def __repr__(self) -> str:
        batch = f"batch {list(self._ids.shape[:-1])}, up to " if self._ids.ndim > 1 else ""
        voters = int((self._counts > 0).sum(-1).max())
        return f"Ensemble({batch}{voters} voters, {self._costs.shape[-1]} classes)"

    def _tally(self, X: Any) -> Tensor:
        *batch, width = self._ids.shape
        ids = self._ids.reshape(-1, width)
        tally = self._voters.tally(X, ids, self._counts.reshape(-1, width), self._costs.shape[-1])
        return tally.view(*batch, *tally.shape[1:])

    def _ties_everywhere(self, scores: Tensor) -> bool:
        """Whether some member of the batch has two labels at its `upper` on every row, as the best coin does."""
        if self._upper is None or not scores.numel() or scores.shape[:-2] != self._upper.shape:
            return False
        least = scores.amin(-1, keepdim=True)
        tied = (scores <= least * (1 + _TIE)).sum(-1) > 1
        upper = self._upper.to(scores.device)[..., None]
        return bool((tied & ((least[..., 0] - upper).abs() <= _TIE * upper)).all(-1).any())

    def _as_shares(self, totals: Tensor) -> Tensor:
        return totals / self._counts.sum(-1).to(totals.device)[..., None, None]

    def _device(self) -> torch.device:
        return self._costs.device

    def _saved(self) -> files.Saved:
        voters = self._voters.saved()
        tensors = voters.tensors | {"ids": self._ids, "counts": self._counts, "costs": self._costs}
        if self._upper is not None:
            tensors["upper"] = self._upper
        return files.Saved(voters.fields | self._coding.saved(), tensors)

    @classmethod
    def _restored(cls, fields: dict[str, Any], tensors: dict[str, Tensor]) -> Self:
        return cls(
            _voters=restored_voters(fields, tensors),
            _ids=tensors["ids"],
            _counts=tensors["counts"],
            _costs=tensors["costs"],
            _upper=tensors.get("upper"),
            _coding=Coding.restored(fields),
        )

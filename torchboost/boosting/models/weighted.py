"""What the game's `Ensemble` and the fitted `Vote` share."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from ...hypotheses.oracle_voters import Voters
from ...runtime import files
from ...runtime.inputs import Coding, require_integer
from ...runtime.pickling import PickledAsFile


@dataclass(frozen=True, repr=False, eq=False)
class WeightedVoters(PickledAsFile):
    """Voters, with the `costs [..., k, k]` and the coding of labels of their fit. A subclass adds the weights."""

    voters: Voters
    costs: Tensor
    coding: Coding

    def save(self, path: files.PathLike) -> None:
        """Write a model file for `torchboost.load`. An interrupted save leaves the old file whole."""
        files.write(path, files.Content(self.kind, *self.saved()))

    def saved(self) -> files.Saved:
        fields, tensors = self.voters.saved()
        return files.Saved(fields | self.coding.saved(), tensors | {"costs": self.costs})

    def home(self) -> torch.device:
        return self.costs.device

    def _label_names(self, labels: Sequence[object] | None) -> list[str]:
        classes = self.costs.shape[-1]
        if labels is None:
            labels = self.coding.decode(torch.arange(classes)).tolist()
        if len(labels) != classes:
            raise ValueError(f"labels has {len(labels)} names, but the vote has {classes} classes")
        return [str(label) for label in labels]

    def _listing(
        self, ids: Tensor, weights: Tensor, names: list[str], top: int | None, style: str
    ) -> list[str]:
        """Return a line for each of the `top` voters, and one for the rest. `style` formats a weight."""
        voting = [(index, weight) for index, weight in zip(ids.tolist(), weights.tolist()) if weight]
        shown = voting if top is None else voting[: require_integer(top, "top", 0)]
        lines = [f"{weight:{style}}  {self.voters.describe(index, names)}" for index, weight in shown]
        if rest := voting[len(shown) :]:
            lines.append(f"{sum(weight for _, weight in rest):{style}}  {len(rest)} more")
        return lines

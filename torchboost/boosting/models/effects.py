"""A feature's shape as a person reads it: centred, ranked, and in the column's own words."""

import math
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from ...data.units import DAY, Unit, in_words, roundest
from ...forest.binning import Binning
from ...forest.trees import Forest
from .shapes import Shape, step_shares

_CATEGORIES_NAMED = 2


@dataclass(frozen=True, repr=False, eq=False)
class Effect:
    """What one feature adds to the scores of a vote of stumps, shifted so that its mean on the training rows is 0.

    Attributes:
        name: The feature's name.
        labels: What the c columns of scores are about. For two labels there is one, the positive label's log odds.
        edges, scores, blank: As in `Vote.shapes`: `[b - 1]`, `[b, c]` and `[c]`.
        importance: The mean magnitude of the scores over the training rows, which is that of the SHAP values.
        stumps: How many stumps test the feature.
        categories: If it holds categories or booleans, the row of `scores` that each gets.
        cuts: All the cuts between its bins, of which the `edges` are some. The bins hold about equally many
            training rows, unless the feature has few values.
    """

    name: str
    labels: list[str]
    edges: Tensor
    scores: Tensor
    blank: Tensor
    importance: float
    stumps: int
    categories: dict[str, int] | None
    cuts: Tensor
    _unit: Unit

    @classmethod
    def of(
        cls, shape: Shape, stumps: Forest, binning: Binning, feature: int, labels: list[str], positive: int
    ) -> Self:
        """Centre a feature's `shape`, given the `stumps` that test it."""
        shares = step_shares(stumps, binning, feature)
        levels = torch.cat([shape.scores, shape.blank[None]])
        levels = levels - shares @ levels
        if len(labels) == 2:
            levels = levels[:, positive, None] - levels[:, 1 - positive, None]
            labels = [labels[positive]]
        categories = None
        words = binning.categories.get(
            feature, ["False", "True"] if binning.unit(feature) == "boolean" else []
        )
        if words:
            steps = torch.bucketize(torch.arange(len(words)).double(), shape.edges)
            categories = dict(zip(words, steps.tolist()))
        return cls(
            name=binning.name(feature),
            labels=labels,
            edges=shape.edges,
            scores=levels[:-1],
            blank=levels[-1],
            importance=float(shares @ levels.abs().mean(1)),
            stumps=len(stumps),
            categories=categories,
            cuts=binning.edges[feature][binning.edges[feature] < torch.inf],
            _unit=binning.unit(feature),
        )

    @property
    def swing(self) -> float:
        """The distance from the lowest score to the highest, for the label where that is longest."""
        levels = self._levels()
        return float((levels.amax(0) - levels.amin(0)).max())

    def extremes(self, column: int = 0) -> tuple[str, str]:
        """Return the values at which a column of the scores is lowest, and those at which it is highest, in words."""
        levels = self._levels()[:, column]  # the blank comes last, so a step that ties with it is named
        return self._step_in_words(int(levels.argmin())), self._step_in_words(int(levels.argmax()))

    def cut_in_words(self, index: int) -> str:
        """Return one of the `cuts`, rounded by no more than a tenth of the way to its neighbours."""
        cut = float(self.cuts[index])
        if self._unit == "date" and math.isfinite(cut):  # a cut between two days is named for the first
            return in_words(cut // DAY * DAY, self._unit)
        gaps = self.cuts[max(index - 1, 0) : index + 2].diff().tolist()
        leeway = min(gaps, default=0) / 10
        if 0 < leeway < math.inf:
            cut = roundest(cut - leeway, cut + leeway, self._unit)
        return in_words(float(f"{cut:.15g}"), self._unit)

    def __repr__(self) -> str:
        about = f" on {self.labels[0]!r}" if len(self.labels) == 1 else ""
        figures = f"importance {self.importance:.3g}, swing {self.swing:.3g}, {self.stumps} stumps"
        return f"Effect({self.name!r}{about}, {figures})"

    def _levels(self) -> Tensor:
        return torch.cat([self.scores, self.blank[None]])

    def _step_in_words(self, step: int) -> str:
        edges = self.edges.tolist()
        if step > len(edges):
            return "blank"
        if not edges:
            return "not blank"
        if self.categories:
            words = [repr(word) for word, own in self.categories.items() if own == step]
            others = len(words) - _CATEGORIES_NAMED
            return ", ".join(words[:_CATEGORIES_NAMED]) + (f" and {others:,} more" if others > 0 else "")
        written = [self.cut_in_words(index) for index in torch.searchsorted(self.cuts, self.edges).tolist()]
        if step == 0:
            return f"up to {written[0]}"
        return f"above {written[-1]}" if step == len(edges) else f"{written[step - 1]} to {written[step]}"

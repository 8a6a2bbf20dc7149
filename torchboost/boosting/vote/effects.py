"""A feature's shape as a person reads it: centred, ranked, and in the column's own words."""

import itertools
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from ...tables.units import TIMES, Unit, in_words, roundest
from ...trees.binning import Binning
from ...trees.forest import Forest
from .shapes import Shape, step_shares

_CATEGORIES_NAMED = 2


@dataclass(frozen=True, repr=False, eq=False)
class Effect:
    """What one feature adds to the scores of a vote of stumps, shifted so that its mean on the training rows is 0.

    Attributes:
        name: The feature's.
        labels: What the c columns of scores are about. For two labels there is one, the positive label's log odds.
        edges, scores, blank: As in `Vote.shapes`: `[b - 1]`, `[b, c]` and `[c]`.
        importance: The mean magnitude of the scores over the training rows, which is that of the SHAP values.
        stumps: How many stumps test the feature.
        categories: If it holds categories, the row of `scores` that each gets.
        span: The least and the greatest cut between its bins, which is about the range of the training values.
    """

    name: str
    labels: list[str]
    edges: Tensor
    scores: Tensor
    blank: Tensor
    importance: float
    stumps: int
    categories: dict[str, int] | None
    span: tuple[float, float]
    _unit: Unit

    @classmethod
    def of(
        cls, shape: Shape, stumps: Forest, binning: Binning, feature: int, labels: list[str], positive: int
    ) -> Self:
        """`stumps` are those that test the feature."""
        shares = step_shares(stumps, binning, feature)
        levels = torch.cat([shape.scores, shape.blank[None]])
        levels = levels - shares @ levels
        if len(labels) == 2:
            levels = levels[:, positive, None] - levels[:, 1 - positive, None]
            labels = [labels[positive]]
        categories = None
        if words := binning.categories.get(feature):
            categories = dict(
                zip(words, torch.bucketize(torch.arange(len(words)).double(), shape.edges).tolist())
            )
        cuts = binning.edges[feature][binning.edges[feature].isfinite()].tolist() or [0.0]
        return cls(
            name=binning.name(feature),
            labels=labels,
            edges=shape.edges,
            scores=levels[:-1],
            blank=levels[-1],
            importance=float(shares @ levels.abs().mean(1)),
            stumps=len(stumps),
            categories=categories,
            span=(cuts[0], cuts[-1]),
            _unit=binning.unit(feature),
        )

    @property
    def swing(self) -> float:
        """The distance from the lowest score to the highest, for the label where that is longest."""
        levels = self._levels()
        return float((levels.amax(0) - levels.amin(0)).max())

    def extremes(self, column: int = 0) -> tuple[str, str]:
        """The values at which a column of the scores is lowest, and those at which it is highest, in words."""
        levels = self._levels()[:, column]  # the blank comes last, so a step that ties with it is named
        return self._step_in_words(int(levels.argmin())), self._step_in_words(int(levels.argmax()))

    def time_marks(self) -> dict[float, str]:
        """For a column of dates or durations, a few round values in its span, with their words."""
        if self._unit not in TIMES:
            return {}
        low, high = self.span
        halves = itertools.pairwise([low, (low + high) / 2, high])
        marks = [roundest(start, end, self._unit) for start, end in halves] if low < high else [low]
        return {mark: in_words(mark, self._unit) for mark in marks}

    def __repr__(self) -> str:
        return f"Effect({self.name!r}, importance {self.importance:.3g}, swing {self.swing:.3g}, {self.stumps} stumps)"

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
        written = [in_words(edge, self._unit) if self._unit in TIMES else f"{edge:.7g}" for edge in edges]
        if step == 0:
            return f"up to {written[0]}"
        return f"above {written[-1]}" if step == len(edges) else f"{written[step - 1]} to {written[step]}"

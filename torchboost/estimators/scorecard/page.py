"""The whole of a scorecard model on a page: its rules, how to add them up, and how to decide."""

import textwrap

import torch

from ...decisions.decision import BayesRule
from ...games.costs import zero_one
from ...runtime.text import aligned
from ..model import Model
from . import conditions
from .card import POINTS, Line, Scorecard, outputs_of_points

_WIDTH = 100
_ORDER = "The search put each column's categories in order of their mix of labels, and tried every cut of that order."


def page_of(model: Model, top: int | None) -> str:
    card = model.scorer
    assert isinstance(card, Scorecard)
    page = _TwoClasses(model, card) if len(model.labels.classes) == 2 else _SeveralClasses(model, card)
    parts = [page.opening(), page.table(top), *page.decision(), page.legend(), _about_the_search(card)]
    if type(model.decision) is not BayesRule:
        parts.append(model.decision.describe())
    return "\n\n".join(parts)


class _Page:
    def __init__(self, model: Model, card: Scorecard) -> None:
        self.model = model
        self.card = card
        self.labels = [_named(label) for label in model.costs.choices(model.labels.classes).tolist()]
        self.seen = [self.labels[index] for index in model.labels.present.tolist()]
        self.whole_mass = float(card.all_masses.sum())

    def header(self) -> list[str]:
        raise NotImplementedError

    def figures(self, line: Line) -> list[str]:
        raise NotImplementedError

    def table(self, top: int | None) -> str:
        """Write the rules, with a line for each condition. The start is a rule that always holds."""
        start = Line([], self.card.start.long().tolist(), self.card.all_masses.tolist())
        rows = [[*self.header(), "rule"], [*self.figures(start), "always"]]
        for line in self.card.lines[:top]:
            first, *others = conditions.in_words(line.tests, self.card.binning)
            rows.append([*self.figures(line), first])
            rows += [[*[""] * len(self.header()), f"and {condition}"] for condition in others]
        if hidden := self.card.rounds - len(self.card.lines[:top]):
            return f"{_aligned(rows)}\n... and {_counted(hidden, 'more ')}, which the total needs too."
        return _aligned(rows)

    def coverage(self, line: Line) -> str:
        return f"{sum(line.masses) / self.whole_mass:.1%}"

    def explained(self, rate: str) -> str:
        return _paragraph(
            f'"Rows" is the share of the training rows where a rule holds, and {rate}.',
            'A blank cell passes "is blank", "is not" a category, "is none of", and a test that ends in "or blank".',
            "It fails every other test.",
        )


class _TwoClasses(_Page):
    """Points count toward the positive class."""

    def __init__(self, model: Model, card: Scorecard) -> None:
        super().__init__(model, card)
        self._index = model.labels.positive
        self._sign = 1 if self._index else -1
        self._positive = self.labels[self._index]

    def opening(self) -> str:
        return _paragraph(f"A scorecard for {self._positive}. Add up the points of every rule that holds.")

    def header(self) -> list[str]:
        return ["points", "rows", self._positive]

    def figures(self, line: Line) -> list[str]:
        rate = line.masses[self._index] / sum(line.masses)
        return [f"{self._sign * line.points[0]:+}", self.coverage(line), f"{rate:.1%}"]

    def decision(self) -> list[str]:
        """Say how to decide, by putting every total that could occur to the model's own decision."""
        points = self._sign * self.card.forest.leaves
        start = int(self._sign * self.card.start)
        lowest = start + int(points.clamp(max=0).sum())
        highest = start + int(points.clamp(min=0).sum())
        totals = torch.arange(lowest, highest + 1, dtype=torch.float64)
        decided = self.model.decision.predict(outputs_of_points(self._sign * totals[:, None]))
        choices, lengths = decided.unique_consecutive(return_counts=True)
        names = [self.labels[choice] for choice in choices.tolist()]
        firsts = (lowest + lengths.cumsum(0) - lengths).tolist()
        if len(names) == 1:
            rule = f"Predict {names[0]}, whatever the total."
        else:
            steps = [f"{name} if the total is at least {first}" for name, first in zip(names[1:], firsts[1:])]
            rule = f"Predict {', or else '.join(reversed(steps))}, and otherwise {names[0]}."
        return [f"{rule}\nThe probability of {self._positive} is 1 / (1 + exp(-total / {POINTS}))."]

    def legend(self) -> str:
        return self.explained(f"the next column is the share of those that are {self._positive}")


class _SeveralClasses(_Page):
    def opening(self) -> str:
        return _paragraph("A scorecard. For each class, add up its points from every rule that holds.")

    def header(self) -> list[str]:
        return [*self.seen, "rows", "commonest"]

    def figures(self, line: Line) -> list[str]:
        points = line.points if len(line.points) > 1 else [0, *line.points]
        most = max(line.masses)
        commonest = f"{self.seen[line.masses.index(most)]} {most / sum(line.masses):.1%}"
        return [*(f"{own:+}" if own else "0" for own in points), self.coverage(line), commonest]

    def decision(self) -> list[str]:
        decision = self.model.decision
        assert isinstance(decision, BayesRule)
        probabilities = (
            f"A class's probability is its exp(total / {POINTS}), over the sum of that for all classes."
        )
        if torch.equal(decision.costs, decision.costs.abs().max() * zero_one(len(self.labels))):
            return [
                f"Predict the class with the highest total, or the first of them in a tie.\n{probabilities}"
            ]
        rule = (
            "In each line below, multiply every cost by the probability of its class, and add them up. Predict "
            "the line with the lowest sum, or the first of them in a tie."
        )
        costs = decision.costs[:, self.model.labels.present].tolist()
        rows = [[*(f"{cost:.12g}" for cost in own), label] for own, label in zip(costs, self.labels)]
        return [_paragraph(probabilities, rule), _aligned([[*self.seen, "predict"], *rows])]

    def legend(self) -> str:
        return self.explained('"commonest" is the largest class among those, with its share')


def _about_the_search(card: Scorecard) -> str:
    searched, penalty, objective, gap = card.quality
    return _paragraph(
        f"{searched:,} rules were searched, and the card has {_counted(card.rounds)}.",
        *([_ORDER] if card.binning.categories else []),
        f"Its penalised log loss on the training rows is {objective:.5f}, at a penalty of {penalty:.3g}.",
        f"A card of any length from those rules could lower that by at most the gap, which is {gap:.2g}.",
    )


def _named(label: object) -> str:
    """Write a label so that a number does not pass for one of the figures."""
    return repr(label) if isinstance(label, str | bool) else f"y={label}"


def _paragraph(*sentences: str) -> str:
    return textwrap.fill(" ".join(sentences), _WIDTH, break_on_hyphens=False, break_long_words=False)


def _aligned(rows: list[list[str]]) -> str:
    """Figures to the right, and the last column, which is text, to the left."""
    figures = aligned(row[:-1] for row in rows)
    margin = "\n" + " " * (len(figures[0]) + 2)
    return "\n".join(f"{line}  " + row[-1].replace("\n", margin) for line, row in zip(figures, rows))


def _counted(rules: int, kind: str = "") -> str:
    return f"{rules:,} {kind}rule{'' if rules == 1 else 's'}"

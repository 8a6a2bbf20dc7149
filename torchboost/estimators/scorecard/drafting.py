"""From a vote of rules to a scorecard: weights become points, and rules that hold on the same rows become one."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from ...boosting.forest.rows import BinnedRows
from ...boosting.models.vote import Vote
from ...boosting.vote.log_loss import mean_log_loss
from ...forest.binning import Binning
from ...forest.trees import Forest, Test
from ...hypotheses.basis import outputs_of
from ...hypotheses.forest_voters import Rule, RuleVoters
from ...hypotheses.limbs import BASE, Limbs
from ...runtime.sampling import hash31
from ...runtime.shards import Shards
from .card import POINTS, Line, Quality, Scorecard, outputs_of_points, spread_of_points

_ENTRIES = 2**20  # pairs of a rule and a row that are tested at a time


class _Cover(NamedTuple):
    """The training rows where a rule holds."""

    mark: int  # a hash of them, which adds up over rows
    masses: Tensor  # [k]


def as_scorecard(
    vote: Vote, rows: BinnedRows, fitted_bins: Tensor, shards: Shards, searched: int
) -> Scorecard:
    """Round a vote to a card. It was fitted on `fitted_bins`, which may be cross-fitted, of the training `rows`."""
    voters = vote.voters
    assert isinstance(voters, RuleVoters)
    classes = len(vote.intercept)
    draft = _Draft(voters.binning, rows, classes, shards)
    rules = [voters.rule(voter) for voter in vote.hypotheses.tolist()]
    covers = draft.covers([rule.tests for rule in rules])
    for rule, cover, weight in zip(rules, covers, vote.weights.tolist()):
        draft.add(rule, cover, weight)

    lines = draft.lines()
    depth = voters.forest.depth
    points = torch.tensor([line.points for line in lines], dtype=torch.float64).view(-1, draft.outputs)
    forest = Forest.of_paths([line.tests for line in lines], points, depth)
    in_leaves = shards.sum(forest.rows_in_leaves(rows.bins)).cpu()
    card = Scorecard(
        binning=voters.binning,
        start=draft.start(vote.intercept.cpu()),
        forest=Forest.from_leaves(forest.splits, forest.leaves, in_leaves),
        masses=torch.tensor([line.masses for line in lines], dtype=torch.float64).view(-1, classes),
        all_masses=draft.everyone.masses,
        quality=Quality(searched, float(vote.penalty), float(vote.objective), float(vote.gap)),
    )

    # Rounding has made another vote of the same class, so the lower bound stands, and the gap is measured again.
    scores = outputs_of_points(card.in_points.of_bins(fitted_bins)).scores
    loss = mean_log_loss(scores.T.contiguous(), rows.labels, rows.weights.double(), shards)
    objective = loss + card.quality.penalty * draft.weight
    gap = max(objective - float(vote.objective - vote.gap), 0.0)
    return dataclasses.replace(card, quality=card.quality._replace(objective=objective, gap=gap))


class _Draft:
    """A card in the making. Scores here are in points, for each of the k labels."""

    def __init__(self, binning: Binning, rows: BinnedRows, classes: int, shards: Shards) -> None:
        self.outputs = outputs_of(classes)
        self.weight = 0.0  # of the voters, once rounded
        self._binning = binning
        self._bins = rows.bins
        self._shards = shards
        device = rows.bins.device
        marks = hash31(shards.before(len(rows.labels)) + torch.arange(len(rows.labels), device=device), 0)
        weights = (rows.labels == torch.arange(classes, device=device)[:, None]) * rows.weights.double()
        self._weights = Limbs.of(weights, 3, shards)
        # These are whole numbers of 19 bits at most, so a product in float64 adds them exactly.
        self._digits = torch.cat([torch.stack([marks // BASE, marks % BASE]), self._weights.digits]).double()
        self._has_blanks = (shards.sum((rows.bins == 0).sum(1)) > 0).tolist()
        (self.everyone,) = self.covers([[]])

        self._labels = torch.eye(classes, dtype=torch.float64)
        self._mean = torch.zeros(classes, dtype=torch.float64)  # of the voters' scores, before rounding
        self._rules: dict[int, tuple[Sequence[Test], _Cover]] = {}  # these two are keyed by the cover's mark
        self.scores: dict[int, Tensor] = {}

    def covers(self, paths: Sequence[Sequence[Test]]) -> list[_Cover]:
        """Return where all the tests of each path hold. Each becomes a tree that gives the label 1 there."""
        if not paths:
            return []
        ones = torch.ones(len(paths), 1, dtype=torch.float64)
        trees = Forest.of_paths(paths, ones, depth=max(1, *map(len, paths)))
        step = max(1, _ENTRIES // max(1, self._bins.shape[1]))
        holds = (trees[first : first + step].labels(self._bins) for first in range(0, len(trees), step))
        sums = self._shards.sum(torch.cat([self._digits @ some.double().T for some in holds], 1))
        masses = self._weights.combined(sums[2:]).T.cpu().contiguous()
        return [
            _Cover(high * BASE + low, own) for (high, low), own in zip(sums[:2].T.long().tolist(), masses)
        ]

    def add(self, rule: Rule, cover: _Cover, weight: float) -> None:
        tests, inside, outside = rule
        swing = self._labels[inside] - self._labels[outside]
        self._mean += POINTS * weight * (self._labels[outside] + self._share(cover) * swing)

        step = 0.5 if self.outputs == 1 else 1  # of two labels, one gains what the other loses
        points = step * round(POINTS * weight / step)
        self.weight += points / POINTS
        opposite = self.everyone.mark - cover.mark
        if opposite in self.scores:
            self.scores[opposite] -= points * swing
        elif cover.mark in self.scores:
            self.scores[cover.mark] += points * swing
        elif len(tests) == 1 and self._share(cover) > 0.5:  # fewer rows have to add its opposite
            turned = [Test(tests[0].split, not tests[0].right)]
            self._open(turned, self.covers([turned])[0], -points * swing)
        elif cover.mark and opposite:
            self._open(tests, cover, points * swing)

    def lines(self) -> list[Line]:
        """Return the rules that have any points, those whose points vary most first."""
        lines = [
            Line(tests, self._for_the_card(self.scores[mark]).long().tolist(), cover.masses.tolist())
            for mark, (tests, cover) in self._rules.items()
        ]
        whole_mass = float(self.everyone.masses.sum())
        return sorted(
            (line for line in lines if any(line.points)), key=lambda line: -spread_of_points(line, whole_mass)
        )

    def start(self, intercept: Tensor) -> Tensor:
        """Return the starting points that keep the mean score where the vote has it."""
        start = POINTS * intercept + self._mean
        for mark, (_, cover) in self._rules.items():
            start -= self._share(cover) * self.scores[mark]
        if self.outputs > 1:
            start -= start.max().clone()
        return self._for_the_card(start).round() + 0.0

    def _open(self, tests: Sequence[Test], cover: _Cover, scores: Tensor) -> None:
        self._rules[cover.mark] = [self._plainly(test) for test in tests], cover
        self.scores[cover.mark] = scores

    def _plainly(self, test: Test) -> Test:
        """Return the test, with blanks on the side that takes the fewest words if training saw none in its column."""
        split = test.split
        if self._has_blanks[split.feature]:
            return test
        passes = False
        if categories := self._binning.categories.get(split.feature):  # "is none of" passes a blank
            on_the_left = int(self._binning.edges[split.feature, split.threshold - 1]) + 1
            listed = len(categories) - on_the_left if test.right else on_the_left
            passes = 2 * listed > len(categories)
        return Test(split._replace(missing_right=int(passes == test.right)), test.right)

    def _share(self, cover: _Cover) -> float:
        return float(cover.masses.sum() / self.everyone.masses.sum())

    def _for_the_card(self, scores: Tensor) -> Tensor:
        return scores[1:] - scores[:1] if self.outputs == 1 else scores

"""The whole of a scorecard model on a page: its rules, how to add them up, and how to decide."""

import textwrap

import torch

from ...games.costs import zero_one
from ...runtime.text import aligned
from ..model import Model
from . import conditions
from .card import POINTS, Line, Scorecard, outputs_of_points

_WIDTH = 100
_ORDER = "The search put each column's categories in order of their mix of labels, and tried every cut of that order."


def page_of(model: Model, top: int | None) -> str:
    """Return the page of a model whose scorer is a scorecard, with its first `top` rules, or with all."""
    card = model.scorer
    assert isinstance(card, Scorecard)
    labels = [_named(label) for label in model.costs.choices(model.labels.classes).tolist()]
    seen = [labels[index] for index in model.labels.present.tolist()]
    is_binary = len(model.labels.classes) == 2
    if is_binary:
        positive = labels[model.labels.positive]
        opening = f"A scorecard for {positive}. Add up the points of every rule that holds."
        header = ["points", "rows", positive]
        decision = _decision_by_total(model, card, labels)
        last_figure = f"the next column is the share of those that are {positive}"
    else:
        opening = "A scorecard. For each class, add up its points from every rule that holds."
        header = [*seen, "rows", "commonest"]
        decision = _decision_by_class(model, labels, seen)
        last_figure = '"commonest" is the largest class among those, with its share'

    def figures(line: Line) -> list[str]:
        mass = sum(line.masses)
        coverage = f"{mass / float(card.all_masses.sum()):.1%}"
        if is_binary:
            rate = line.masses[model.labels.positive] / mass
            return [f"{_sign(model) * line.points[0]:+}", coverage, f"{rate:.1%}"]
        points = line.points if len(line.points) > 1 else [0, *line.points]
        most = max(line.masses)
        commonest = f"{seen[line.masses.index(most)]} {most / mass:.1%}"
        return [*(f"{own:+}" if own else "0" for own in points), coverage, commonest]

    start = Line([], card.start.long().tolist(), card.all_masses.tolist())
    rows = [[*header, "rule"], [*figures(start), "always"]]
    shown = card.lines[:top]
    for line in shown:
        first, *others = conditions.in_words(line.tests, card.binning)
        rows.append([*figures(line), first])
        rows += [[*[""] * len(header), f"and {condition}"] for condition in others]
    table = _aligned(rows)
    if hidden := card.rounds - len(shown):
        table += f"\n... and {_counted(hidden, 'more ')}, which the total needs too."

    legend = _paragraph(
        f'"Rows" is the share of the training rows where a rule holds, and {last_figure}.',
        'A blank cell passes "is blank", "is not" a category, "is none of", and a test that ends in "or blank".',
        "It fails every other test.",
    )
    searched, penalty, objective, gap = card.quality
    search = _paragraph(
        f"{searched:,} rules were searched, and the card has {_counted(card.rounds)}.",
        *([_ORDER] if card.binning.categories else []),
        f"Its penalised log loss on the training rows is {objective:.5f}, at a penalty of {penalty:.3g}.",
        f"A card of any length from those rules could lower that by at most the gap, which is {gap:.2g}.",
        "For a short card, that bound is loose.",
    )
    return "\n\n".join([_paragraph(opening), table, decision, legend, search, *model.decision.promises()])


def _sign(model: Model) -> int:
    """Return what turns the card's points, which are for the second class, into points for the positive one."""
    return 1 if model.labels.positive else -1


def _decision_by_total(model: Model, card: Scorecard, labels: list[str]) -> str:
    """Say how to decide for two classes, by putting every total that could occur to the model's own decision."""
    sign = _sign(model)
    points = sign * card.forest.leaves
    start = int(sign * card.start)
    lowest = start + int(points.clamp(max=0).sum())
    highest = start + int(points.clamp(min=0).sum())
    totals = torch.arange(lowest, highest + 1, dtype=torch.float64)
    outputs = outputs_of_points(sign * totals[:, None])
    positive = labels[model.labels.positive]
    formula = f"The probability of {positive} is 1 / (1 + exp(-total / {POINTS}))."
    if model.costs.columns:
        rule = _rule_by_row(model, positive)
        if cap := model.decision.cap:
            below = int((cap.decide(outputs.decision_function) != model.labels.positive).sum())
            joint = "or" if cap.protected == model.labels.positive else "and"
            rule = f"the total is at least {lowest + below}, {joint} {rule}"
        return f"{_paragraph(f'Predict {positive} if {rule}.')}\n{formula}"

    choices, lengths = model.decision.predict(outputs, model.costs.matrices).unique_consecutive(
        return_counts=True
    )
    names = [labels[choice] for choice in choices.tolist()]
    firsts = (lowest + lengths.cumsum(0) - lengths).tolist()
    if len(names) == 1:
        return f"Predict {names[0]}, whatever the total.\n{formula}"
    steps = [f"{name} if the total is at least {first}" for name, first in zip(names[1:], firsts[1:])]
    return f"Predict {', or else '.join(reversed(steps))}, and otherwise {names[0]}.\n{formula}"


def _rule_by_row(model: Model, label: str) -> str:
    """Say when the positive class, called `label`, is the cheaper one under costs that name columns."""
    matrix, columns = model.costs.matrices, model.costs.columns
    if model.costs.actions or matrix.diagonal().any():
        raise ValueError(
            "a card cannot show a column of costs beside profits or actions; pass fp_cost and fn_cost"
        )
    positive, negative = model.labels.positive, 1 - model.labels.positive
    fp, fn = (
        repr(columns[entry]) if entry in columns else f"{matrix[entry]:g}"
        for entry in ((positive, negative), (negative, positive))
    )
    return f"p x {fn} is above (1 - p) x {fp}, where p is the probability of {label}"


def _decision_by_class(model: Model, labels: list[str], seen: list[str]) -> str:
    """Say how to decide for several classes: by the highest total, or else by a table of costs."""
    matrix = model.costs.matrices if model.decision.tuned_costs is None else model.decision.tuned_costs
    probabilities = (
        f"A class's probability is its exp(total / {POINTS}), over the sum of that for all classes."
    )
    if torch.equal(matrix, matrix.abs().max() * zero_one(len(labels))):
        return f"Predict the class with the highest total, or the first of them in a tie.\n{probabilities}"
    rule = (
        "In each line below, multiply every cost by the probability of its class, and add them up. Predict "
        "the line with the lowest sum, or the first of them in a tie."
    )
    costs = matrix[:, model.labels.present].tolist()
    rows = [[*(f"{cost:.12g}" for cost in own), label] for own, label in zip(costs, labels)]
    return f"{_paragraph(probabilities, rule)}\n\n{_aligned([[*seen, 'predict'], *rows])}"


def _named(label: object) -> str:
    """Write a label so that a number does not pass for one of the figures."""
    return repr(label) if isinstance(label, str | bool) else f"y={label}"


def _paragraph(*sentences: str) -> str:
    return textwrap.fill(" ".join(sentences), _WIDTH, break_on_hyphens=False, break_long_words=False)


def _aligned(rows: list[list[str]]) -> str:
    """Return a table with its figures to the right, and its last column, which is text, to the left."""
    figures = aligned(row[:-1] for row in rows)
    margin = "\n" + " " * (len(figures[0]) + 2)
    return "\n".join(f"{line}  " + row[-1].replace("\n", margin) for line, row in zip(figures, rows))


def _counted(rules: int, kind: str = "") -> str:
    return f"{rules:,} {kind}rule{'' if rules == 1 else 's'}"

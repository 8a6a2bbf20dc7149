"""Pictures of a vote of stumps as an additive model."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ..boosting.vote.effects import Effect
from ..boosting.vote.result import Vote
from .style import BLUE, GREY

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_USUAL_FEATURES = 12
_COLUMNS = 3
_PANEL_INCHES = 4.2, 3.0
_MOST_CATEGORIES = 16  # beyond which the middle ones are left out
_LONGEST_NAME = 18


def shapes(
    model: Any, features: Sequence[str | int] | None = None, *, figure: "Figure | None" = None
) -> "list[Axes]":
    """Draw what each feature adds to the scores of a `Vote` of stumps, or of a classifier that holds one.

    `features` are names or positions. By default they are the 12 most important. Each gets a panel on `figure`, or
    on a new figure, and the panels are returned. A score of 0 is that of the mean training row.
    """
    vote = model if isinstance(model, Vote) else getattr(model, "vote_", None)
    if vote is None:
        raise ValueError("shapes needs a Vote of stumps, or a fitted BoostClassifier(algorithm='vote')")
    effects = vote.effects(features, pos_label=getattr(model, "pos_label", None))
    if features is None:
        effects = effects[:_USUAL_FEATURES]
    if not effects:
        raise ValueError(
            f"there is no shape to draw: {'no stump votes' if features is None else 'features is empty'}"
        )
    labels = effects[0].labels
    colours = [BLUE] if len(labels) == 1 else [f"C{label}" for label in range(len(labels))]

    if figure is None:
        from matplotlib import pyplot

        figure = pyplot.figure(layout="constrained")
    columns = min(_COLUMNS, len(effects)) if len(effects) != 4 else 2
    rows = math.ceil(len(effects) / columns)
    figure.set_size_inches(_PANEL_INCHES[0] * max(columns, 1.5), _PANEL_INCHES[1] * rows + 0.4)
    panels: list[Axes] = []
    for number, effect in enumerate(effects, 1):
        ax = figure.add_subplot(rows, columns, number, sharey=panels[0] if panels else None)
        draw = _draw_categories if effect.categories else _draw_steps
        draw(ax, effect, colours)
        ax.axhline(0, color=GREY, lw=0.5)
        ax.set_title(effect.name, parse_math=False)
        panels.append(ax)
    if len(labels) == 1:
        figure.supylabel(f"added to the log odds of {labels[0]!r}", size="medium", parse_math=False)
    else:
        figure.supylabel("added to each label's score", size="medium")
        marks = panels[0].lines[: len(labels)]
        for text in figure.legend(marks, labels, loc="outside upper center", ncols=min(len(labels), 8)).texts:
            text.set_parse_math(False)
    return panels


def _draw_steps(ax: "Axes", effect: Effect, colours: list[str]) -> None:
    """The steps span the training values, and the blank has a place of its own on their right."""
    from matplotlib.ticker import MaxNLocator

    first, last = effect.span
    margin = 0.05 * (last - first) or 0.5
    low, high = first - margin, last + margin
    corners = np.concatenate([[low], effect.edges.numpy().clip(low, high), [high]])
    for scores, colour in zip(effect.scores.T.numpy(), colours):
        ax.step(corners, np.append(scores, scores[-1]), where="post", color=colour)

    blank = high + 0.15 * (high - low)
    ax.scatter([blank] * len(colours), effect.blank.numpy(), c=colours, marker="D", s=20)
    ticks = [tick for tick in MaxNLocator(4).tick_values(low, high) if low <= tick <= high]
    marks = effect.time_marks() or {tick: f"{tick:.10g}" for tick in ticks}
    ax.set_xticks([*marks, blank], [*marks.values(), "blank"])


def _draw_categories(ax: "Axes", effect: Effect, colours: list[str]) -> None:
    assert effect.categories
    words = list(effect.categories)
    scores = effect.scores.numpy()[list(effect.categories.values())]
    order = np.argsort(scores[:, 0], kind="stable") if len(colours) == 1 else np.arange(len(words))
    scores = scores[order]
    names = [_shortened(words[index]) for index in order]
    if len(names) > _MOST_CATEGORIES:
        half = _MOST_CATEGORIES // 2 - 1
        scores = np.vstack([scores[:half], np.full(len(colours), np.nan), scores[-half:]])
        names = [*names[:half], f"({len(names) - 2 * half:,} more)", *names[-half:]]
    for own, colour in zip(scores.T, colours):
        ax.plot(own, "o", color=colour)
    ax.scatter([len(names)] * len(colours), effect.blank.numpy(), c=colours, marker="D", s=20)
    ax.set_xticks(
        range(len(names) + 1), [*names, "blank"], rotation=45, ha="right", size="small", parse_math=False
    )
    ax.set_xlim(-0.5, len(names) + 0.5)


def _shortened(word: str) -> str:
    return word if len(word) <= _LONGEST_NAME else f"{word[: _LONGEST_NAME - 1]}…"

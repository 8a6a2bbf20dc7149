"""Pictures of a vote of stumps as an additive model."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ..boosting.models.effects import Effect
from ..boosting.models.vote import Vote
from .style import BLUE, GREY

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_DEFAULT_FEATURES = 12
_COLUMNS = 3
_PANEL_INCHES = 4.2, 3.0
_MOST_CATEGORIES = 16  # beyond which the middle ones are left out
_LONGEST_NAME = 18
_LONGEST_TITLE = 36
_LETTERS_ALONG_AN_AXIS = 30


def shapes(
    model: Any, features: Sequence[str | int] | None = None, *, figure: "Figure | None" = None
) -> "list[Axes]":
    """Draw what each feature adds to the scores of a `Vote` of stumps, or of a classifier that holds one.

    `features` are names or positions. By default they are the 12 most important. Each gets a panel on `figure`, or
    on a new figure, and the panels are returned. A score of 0 is the mean over the training rows. Numbers are spaced by
    their bins, so equal widths hold about equally many rows.
    """
    vote = model if isinstance(model, Vote) else getattr(model, "vote_", None)
    if vote is None:
        raise ValueError("shapes needs a Vote of stumps, or a fitted BoostClassifier(algorithm='vote')")
    effects = vote.effects(features)
    if features is None:
        effects = effects[:_DEFAULT_FEATURES]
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
        ax.set_title(_shortened(effect.name, _LONGEST_TITLE), parse_math=False)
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
    """Draw a numeric feature. Each bin is one unit wide, and the blank has a mark of its own on their right."""
    bins = len(effect.cuts) + 1
    corners = [0, *(np.searchsorted(effect.cuts.numpy(), effect.edges.numpy()) + 1), bins]
    for scores, colour in zip(effect.scores.T.numpy(), colours):
        ax.step(corners, np.append(scores, scores[-1]), where="post", color=colour)
    blank = 1.18 * bins
    ax.scatter([blank] * len(colours), effect.blank.numpy(), c=colours, marker="D", s=20)

    for count in range(5, 0, -1):  # as many marks as have room
        ticks = sorted({round(bins * (mark + 0.5) / count) for mark in range(count)} - {0, bins})
        words = [effect.cut_in_words(tick - 1) for tick in ticks]
        if count * max(map(len, words), default=0) <= _LETTERS_ALONG_AN_AXIS:
            break
    ax.set_xticks([*ticks, blank], [*words, "blank"])


def _draw_categories(ax: "Axes", effect: Effect, colours: list[str]) -> None:
    assert effect.categories
    words = list(effect.categories)
    scores = effect.scores.numpy()[list(effect.categories.values())]
    order = np.argsort(scores[:, 0], kind="stable") if len(colours) == 1 else np.arange(len(words))
    scores = scores[order]
    names = [_shortened(words[index], _LONGEST_NAME) for index in order]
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


def _shortened(word: str, length: int) -> str:
    return word if len(word) <= length else f"{word[: length - 1]}…"

"""The picture of a game's bounds."""

from typing import TYPE_CHECKING

import numpy as np

from .style import BLUE, GREY, ORANGE, axes_or_new

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from ..boosting.game.result import BoostResult


def bounds(
    result: "BoostResult", member: int | tuple[int, ...] | None = None, *, ax: "Axes | None" = None
) -> "Axes":
    """Draw a game's bounds by round, for one `member` of the batch or, as shares of the threshold, for all."""
    ax = axes_or_new(ax)
    index = ... if member is None else member
    thresholds = result.threshold[index].cpu().numpy().reshape(-1, 1)
    rounds = result.rounds[index].reshape(-1).tolist()
    several = len(thresholds) > 1
    unit = thresholds if several else 1
    lowers = result.history.lower[index].cpu().numpy().reshape(len(thresholds), -1) / unit
    uppers = result.history.upper[index].cpu().numpy().reshape(len(thresholds), -1) / unit
    for game, count in enumerate(rounds):
        for curves, colour, name in (uppers, ORANGE, "upper"), (lowers, BLUE, "lower"):
            curve = curves[game, :count]
            marker = "o" if len(curve) == 1 else None
            label = None if game else name
            ax.step(
                np.arange(1, len(curve) + 1), curve, where="post", color=colour, marker=marker, label=label
            )
    level = 1 if several else thresholds.item()
    ax.axhline(level, color=GREY, ls="--", label="threshold")
    ax.set(xscale="log", ylim=(0, max(2.1 * level, 1.2 * uppers[:, -1].max())))
    ax.set(xlabel="round", ylabel="share of the threshold" if several else "the game's value")
    ax.legend()
    return ax

"""Pictures of what guessing achieves: the coins' region, and the ladder."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from ..games.coins import as_error_pairs, best_scalarization
from ..games.costs import as_costs
from ..games.thresholds import thresholds
from ..runtime.inputs import ArrayLike
from .style import BLUE, GREEN, GREY, ORANGE, axes_or_new

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_NAMED_RUNGS = 10


def coin_region(z: ArrayLike | None = None, *, ax: "Axes | None" = None) -> "Axes":
    """Draw the three zones of the (FP, FN) plane, with a guarantee `z` (a point or a region) and its best costs."""
    ax = axes_or_new(ax)
    fp = np.linspace(0, 1, 401) ** 2
    coins = (1 - np.sqrt(fp)) ** 2
    half_total = (0.5 - fp).clip(min=0)
    ax.fill_between(fp, coins, 1, color=GREY, alpha=0.2, lw=0, label="a coin attains it")
    ax.fill_between(fp, half_total, coins, color=ORANGE, alpha=0.3, lw=0, label="boostable with both bounds")
    ax.fill_between(fp, 0, half_total, color=BLUE, alpha=0.25, lw=0, label="boostable by total error")
    ax.plot(fp, coins, color="black", lw=1)
    for alpha in np.linspace(0.1, 0.9, 9):  # alpha * FP + (1 - alpha) * FN = alpha * (1 - alpha)
        ax.plot(
            [0, 1 - alpha], [alpha, 0], color=GREY, lw=0.4, label="tangent costs" if alpha == 0.1 else None
        )
    if z is not None:
        points = as_error_pairs(z).reshape(-1, 2).cpu()
        alpha, margin = map(float, best_scalarization(points))
        label = f"best costs: alpha {alpha:.3g}, margin {margin:.3g}"
        ax.plot([0, 1 - alpha], [alpha, 0], color=GREEN, lw=2, label=label)
        ax.plot(*points.T, "o", color="black", clip_on=False, label="guarantee")
    ax.set(xlim=(0, 1), ylim=(0, 1), aspect="equal")
    ax.set(xlabel="FP = P(predicted 1, true 0)", ylabel="FN = P(predicted 0, true 1)")
    ax.legend(loc="upper right")
    return ax


def ladder(
    costs: ArrayLike,
    z: float | None = None,
    *,
    labels: Sequence[object] | None = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """Draw the level to which a learner of each cost can be boosted, under one matrix of `costs [k, k]`.

    `z` marks one learner's cost, and `labels` are names for the k classes.
    """
    matrix = as_costs(costs).cpu()
    if matrix.ndim != 2:
        raise ValueError(f"costs has shape {list(matrix.shape)}; the plot takes one matrix")
    ax = axes_or_new(ax)
    found = thresholds(matrix)
    levels = found.levels.tolist()
    end = 1.15 * max(levels[-1], z or 0) or 1
    ax.plot([0, end], [0, end], ":", color=GREY, label="no boosting")
    ax.step([*levels, end], [*levels, levels[-1]], where="post", color=BLUE, label="after boosting")
    names = range(len(matrix)) if labels is None else labels
    for level in levels[1:] if len(levels) <= _MOST_NAMED_RUNGS else ():
        words = ", ".join(str(names[label]) for label in found.example(level))
        placing = {"xytext": (-5, 3), "textcoords": "offset points", "ha": "right"}
        ax.annotate("{" + words + "}", (level, level), fontsize=8, parse_math=False, **placing)  # type: ignore[arg-type]
    if z is not None:
        ax.plot([z], [float(found.floor(z))], "o", color=ORANGE, label=f"a learner of cost {z:.4g}")
    ax.set(xlabel="the weak learner's cost", ylabel="the level reached")
    ax.legend(loc="upper left")
    return ax

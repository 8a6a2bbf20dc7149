"""Plots. Each draws on `ax`, or on a new figure, and returns the axes."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from .games.coins import as_points, best_scalarization
from .games.costs import as_costs
from .games.thresholds import thresholds
from .runtime.inputs import ArrayLike, as_float64

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from .boosting.game.result import BoostResult
    from .estimator.classifier import BoostClassifier
    from .estimator.sweep import CostSweep

__all__ = ["bounds", "coin_region", "cost_curve", "frontier", "ladder", "trade_off"]

_BLUE, _ORANGE, _GREEN, _GREY = "#0072b2", "#d55e00", "#009e73", "#666666"


def coin_region(z: ArrayLike | None = None, *, ax: "Axes | None" = None) -> "Axes":
    """The three zones of the (FP, FN) plane, with a guarantee `z` (a point or a region) and its best costs."""
    ax, fp = _axes(ax), np.linspace(0, 1, 401) ** 2
    boundary, total = (1 - np.sqrt(fp)) ** 2, (0.5 - fp).clip(min=0)
    ax.fill_between(fp, boundary, 1, color=_GREY, alpha=0.2, lw=0, label="a coin attains it")
    ax.fill_between(fp, total, boundary, color=_ORANGE, alpha=0.3, lw=0, label="boostable with both bounds")
    ax.fill_between(fp, 0, total, color=_BLUE, alpha=0.25, lw=0, label="boostable by total error")
    ax.plot(fp, boundary, color="black", lw=1)
    for alpha in np.linspace(0.1, 0.9, 9):  # alpha * FP + (1 - alpha) * FN = alpha * (1 - alpha)
        ax.plot(
            [0, 1 - alpha], [alpha, 0], color=_GREY, lw=0.4, label="tangent costs" if alpha == 0.1 else None
        )
    if z is not None:
        points = as_points(z).reshape(-1, 2).cpu()
        alpha, margin = map(float, best_scalarization(points))
        ax.plot(
            [0, 1 - alpha],
            [alpha, 0],
            color=_GREEN,
            lw=2,
            label=f"best costs: alpha {alpha:.3g}, margin {margin:.3g}",
        )
        ax.plot(*points.T, "o", color="black", clip_on=False, label="guarantee")
    ax.set(
        xlim=(0, 1),
        ylim=(0, 1),
        aspect="equal",
        xlabel="FP = P(predicted 1, true 0)",
        ylabel="FN = P(predicted 0, true 1)",
    )
    ax.legend(loc="upper right")
    return ax


def ladder(
    costs: ArrayLike,
    z: float | None = None,
    *,
    labels: Sequence[object] | None = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """The level to which each learner's cost can be boosted, under one matrix of `costs`."""
    matrix = as_costs(costs).cpu()
    if matrix.ndim != 2:
        raise ValueError(f"costs has shape {list(matrix.shape)}; the plot takes one matrix")
    ax, rungs = _axes(ax), _rungs(matrix, range(len(matrix)) if labels is None else labels)
    levels = [level for level, _ in rungs]
    end = 1.15 * max(levels[-1], z or 0) or 1
    ax.plot([0, end], [0, end], ":", color=_GREY, label="no boosting")
    ax.step([*levels, end], [*levels, levels[-1]], where="post", color=_BLUE, label="after boosting")
    for level, words in rungs[1:] if len(rungs) <= 10 else ():
        ax.annotate(
            words,
            (level, level),
            (-5, 3),
            textcoords="offset points",
            ha="right",
            fontsize=8,
            parse_math=False,
        )
    if z is not None:
        ax.plot(
            [z], [float(thresholds(matrix).floor(z))], "o", color=_ORANGE, label=f"a learner of cost {z:.4g}"
        )
    ax.set(xlabel="the weak learner's cost", ylabel="the level reached")
    ax.legend(loc="upper left")
    return ax


def bounds(
    result: "BoostResult", member: int | tuple[int, ...] | None = None, *, ax: "Axes | None" = None
) -> "Axes":
    """The bounds closing round by round, for one `member` of the batch or, as shares of the threshold, for all."""
    ax, index = _axes(ax), ... if member is None else member
    lower, upper = (
        np.atleast_2d(part[index].cpu().numpy()).reshape(-1, part.shape[-1]) for part in result.history
    )
    threshold, rounds = (part[index].cpu().numpy().reshape(-1) for part in (result.threshold, result.rounds))
    scale = threshold if len(threshold) > 1 else np.ones(1)
    for i, count in enumerate(np.minimum(rounds, lower.shape[1])):
        for curve, colour, name in (upper, _ORANGE, "upper"), (lower, _BLUE, "lower"):
            ax.step(
                np.arange(1, count + 1),
                curve[i, :count] / scale[i],
                where="post",
                color=colour,
                marker="o" if count == 1 else None,
                label=None if i else name,
            )
    level = threshold[0] / scale[0]
    ax.axhline(level, color=_GREY, ls="--", label="threshold")
    top = max(2.1 * level, 1.2 * (upper[:, -1] / scale).max())
    ax.set(
        xscale="log",
        ylim=(0, top),
        xlabel="round",
        ylabel="share of the threshold" if len(threshold) > 1 else "the game's value",
    )
    ax.legend()
    return ax


def trade_off(costs: ArrayLike, confusion: ArrayLike, *, ax: "Axes | None" = None) -> "Axes":
    """False positives and negatives against the cost ratio, from `[B, 2, 2]` matrices indexed `[predicted, true]`."""
    prices, counts = as_costs(costs).cpu().numpy(), as_float64(confusion, "confusion").cpu().numpy()
    if prices.shape[-1] != 2 or counts.shape != prices.shape:
        raise ValueError(
            f"costs has shape {list(prices.shape)} and confusion {list(counts.shape)}; both must be [B, 2, 2]"
        )
    ax, (ratios, order) = _axes(ax), _ratios(prices, 1)
    ax.plot(
        ratios, counts[..., 1, 0].ravel()[order], "o-", color=_BLUE, clip_on=False, label="false positives"
    )
    ax.plot(
        ratios, counts[..., 0, 1].ravel()[order], "s-", color=_ORANGE, clip_on=False, label="false negatives"
    )
    _ratio_axis(ax)
    ax.set(ylabel="held-out rows", ylim=(0, None), title="Errors against the cost ratio")
    ax.yaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    ax.legend()
    return ax


def cost_curve(sweep: "CostSweep", *, positive: Any = None, ax: "Axes | None" = None) -> "Axes":
    """A two-class `BoostClassifier.sweep`: its cost as a share of the best constant's, against the cost ratio."""
    if len(sweep.classes) != 2:
        raise ValueError(f"a cost ratio needs two classes, but the sweep has {len(sweep.classes)}")
    ax, (ratios, order) = (
        _axes(ax),
        _ratios(sweep.costs, 1 if positive is None else sweep.classes.tolist().index(positive)),
    )
    constant = np.where(sweep.constant_cost > 0, sweep.constant_cost, np.nan).ravel()[order]
    ax.fill_between(
        ratios,
        *(sweep.interval.reshape(-1, 2)[order].T / constant),
        color=_BLUE,
        alpha=0.2,
        lw=0,
        label="interval",
    )
    ax.plot(ratios, sweep.cost.ravel()[order] / constant, color=_BLUE, label="model")
    ax.axhline(1, color=_GREY, ls="--", label="best constant prediction")
    _ratio_axis(ax)
    ax.set(
        ylabel="held-out cost, relative to the best constant",
        ylim=(0, min(2, ax.get_ylim()[1])),
        title="Cost against the cost ratio",
    )
    ax.legend()
    return ax


def frontier(model: "BoostClassifier", X: Any, y: Any, *, ax: "Axes | None" = None) -> "Axes":
    """The two error rates that each threshold gives on held-out rows, and the point that `predict` is at."""
    from .tables.targets import as_labels, positions

    scores = model.decision_function(X)
    if scores.ndim != 1:
        raise ValueError(f"the frontier needs two classes, but the model has {len(model.classes_)}")
    truth = positions(as_labels(y, len(scores)), model.classes_) == model._positive
    return _draw_frontier(
        model, scores, truth, model.predict(X) == model.classes_[model._positive], _axes(ax)
    )


def _draw_frontier(
    model: "BoostClassifier", scores: ndarray, truth: ndarray, flagged: ndarray, ax: "Axes"
) -> "Axes":
    from sklearn.metrics import roc_curve

    fpr, recall, _ = roc_curve(truth, scores if model._positive else -scores)
    ax.plot(fpr, 1 - recall, color=_BLUE, label="every threshold")
    ax.plot([0, 1], [1, 0], ":", color=_GREY, label="coins")
    if point := model.operating_point_:
        (ax.axvline if point.rate == "fpr" else ax.axhline)(
            point.limit, color=_GREEN, ls="--", label=f"limit {100 * point.limit:g}%"
        )
    chosen = flagged[~truth].mean(), 1 - flagged[truth].mean()
    ax.plot(
        *chosen, "o", color=_ORANGE, clip_on=False, label="chosen: FPR {:.1%}, FNR {:.1%}".format(*chosen)
    )
    ax.set(
        xlim=(0, 1),
        ylim=(0, 1),
        xlabel="false-positive rate",
        ylabel="false-negative rate",
        title="The error frontier",
    )
    ax.legend()
    return ax


def _rungs(costs: Tensor, labels: Sequence[object]) -> list[tuple[float, str]]:
    """Each level of the ladder, with the first set of labels that has it."""
    found = thresholds(costs)
    rung = (torch.searchsorted(found.levels, found.values[1:], right=True) - 1).clamp(min=0)
    first = (
        torch.zeros_like(found.levels)
        .long()
        .scatter_reduce_(0, rung, torch.arange(1, len(found.values)), "amin", include_self=False)
    )
    sets = ([str(label) for bit, label in enumerate(labels) if mask >> bit & 1] for mask in first.tolist())
    return [(level, "{" + ", ".join(names) + "}") for level, names in zip(found.levels.tolist(), sets)]


def _ratios(costs: ndarray, positive: int) -> tuple[ndarray, ndarray]:
    ratios = (costs[..., positive, 1 - positive] / costs[..., 1 - positive, positive]).ravel()
    return np.sort(ratios), np.argsort(ratios)


def _ratio_axis(ax: "Axes") -> None:
    ax.set_xscale("log", base=2)
    ax.xaxis.set_major_formatter(lambda ratio, _: f"{ratio:g}:1" if ratio >= 1 else f"1:{1 / ratio:g}")
    ax.set_xlabel("cost of a false positive : cost of a false negative")


def _axes(ax: "Axes | None") -> "Axes":
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.subplots(layout="constrained")[1]

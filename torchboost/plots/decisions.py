"""Pictures of decisions on held-out rows."""

import warnings
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy import ndarray

from ..games.costs import as_costs
from ..runtime.cautions import QualityWarning
from ..runtime.inputs import ArrayLike, as_float64
from .style import BLUE, GREEN, GREY, ORANGE, axes_or_new

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from ..decisions.report import CostSweep
    from ..estimators.base import BaseClassifier

_LONGEST_LABEL = 24  # on an axis
_LABELS_COUNTED = 12  # a larger confusion matrix has no room for its counts


def trade_off(
    costs: ArrayLike, confusion: ArrayLike, *, positive: int = 1, ax: "Axes | None" = None
) -> "Axes":
    """Draw the false positives and the false negatives against the cost ratio.

    `costs` and `confusion` are `[B, 2, 2]`, indexed `[predicted, true]`, and `positive` is 0 or 1.
    """
    matrices = as_costs(costs).cpu().numpy()
    counts = as_float64(confusion, "confusion").cpu().numpy()
    if matrices.shape[-1] != 2 or counts.shape != matrices.shape:
        raise ValueError(
            f"costs has shape {list(matrices.shape)} and confusion {list(counts.shape)}; both must be [B, 2, 2]"
        )
    if positive not in (0, 1):
        raise ValueError(f"positive is {positive!r}; expected 0 or 1, the index of the positive class")
    ax = axes_or_new(ax)
    ratios, order = _sorted_ratios(matrices, positive)
    false_positives = counts[..., positive, 1 - positive].ravel()[order]
    false_negatives = counts[..., 1 - positive, positive].ravel()[order]
    ax.plot(ratios, false_positives, "o-", color=BLUE, clip_on=False, label="false positives")
    ax.plot(ratios, false_negatives, "s-", color=ORANGE, clip_on=False, label="false negatives")
    _ratio_axis(ax, ratios)
    ax.set(ylabel="held-out rows", ylim=(0, None), title="Errors against the cost ratio")
    ax.yaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    ax.legend()
    return ax


def cost_curve(sweep: "CostSweep", *, positive: Any = None, ax: "Axes | None" = None) -> "Axes":
    """Draw the cost of a two-class sweep, as a share of the best constant's, against the cost ratio.

    `sweep` comes from a classifier's `sweep`. `positive` is a label, by default the classifier's `pos_label`.
    Where the costs are more than a ratio, as with more classes, profits or other actions, it draws bars instead.
    """
    ax = axes_or_new(ax)
    if sweep.costs.shape[-2] != 2 or sweep.costs.min() < 0 or sweep.costs.diagonal(0, -2, -1).any():
        numbers = np.arange(1, sweep.cost.size + 1)
        ax.bar(numbers - 0.2, sweep.cost.ravel(), 0.4, color=BLUE, label="model")
        ax.bar(numbers + 0.2, sweep.constant_cost.ravel(), 0.4, color=GREY, label="best constant prediction")
        ax.set(xlabel="cost matrix", ylabel="mean cost", xlim=(0, len(numbers) + 1), title="Held-out cost")
        ax.set_xticks(numbers[:: 1 + len(numbers) // 20])
        ax.legend()
        return ax

    ratios, order = _sorted_ratios(
        sweep.costs, sweep.positive if positive is None else sweep.classes.tolist().index(positive)
    )
    constant = np.where(sweep.constant_cost > 0, sweep.constant_cost, np.nan).ravel()[order]
    low, high = sweep.interval.reshape(-1, 2)[order].T / constant
    draw_interval = ax.fill_between if len(ratios) > 1 else ax.vlines
    width = 0 if len(ratios) > 1 else 8
    draw_interval(ratios, low, high, color=BLUE, alpha=0.2, lw=width, label="interval of the model's cost")
    ax.plot(ratios, sweep.cost.ravel()[order] / constant, ".-", color=BLUE, label="model")
    ax.axhline(1, color=GREY, ls="--", label="best constant prediction")
    _ratio_axis(ax, ratios)
    ax.set(ylim=(0, min(2, ax.get_ylim()[1])), title="Cost against the cost ratio")
    ax.set(ylabel="held-out cost, relative to the best constant")
    ax.legend()
    return ax


def confusion(sweep: "CostSweep", setting: int = 0, *, ax: "Axes | None" = None) -> "Axes":
    """Draw the confusion matrix of a sweep at the `setting` of that index, shaded by the share of each true label."""
    ax = axes_or_new(ax)
    counts = sweep.confusion.reshape(sweep.cost.size, -1, len(sweep.classes))[setting]
    shares = counts / np.maximum(counts.sum(0), 1)
    ax.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    names = [str(action)[:_LONGEST_LABEL] for action in sweep.actions.tolist()]
    labels = names[: len(sweep.classes)]
    ax.set_xticks(range(len(labels)), labels, rotation=45, ha="right", parse_math=False)
    ax.set_yticks(range(len(names)), names, parse_math=False)
    ax.set(xlabel="true label", ylabel="decision", title=f"Held-out rows at {sweep.settings[setting]}")
    if len(counts) <= _LABELS_COUNTED:
        for (row, column), count in np.ndenumerate(counts):
            colour = "white" if shares[row, column] > 0.5 else "black"
            ax.text(column, row, f"{count:,}", ha="center", va="center", color=colour)
    return ax


def frontier(model: "BaseClassifier", X: Any, y: Any, *, ax: "Axes | None" = None) -> "Axes":
    """Draw the two error rates that each threshold gives on held-out rows, and mark those of `predict`."""
    from sklearn.metrics import roc_curve

    from ..data.targets import as_labels, position, positions

    scores = model.decision_function(X)
    if scores.ndim != 1:
        raise ValueError(f"the frontier needs two classes, but the model has {len(model.classes_)}")
    ax = axes_or_new(ax)
    positive = 1 if model.pos_label is None else position(model.pos_label, model.classes_, "pos_label")
    is_positive = positions(as_labels(y, len(scores)), model.classes_) == positive
    fpr, recall, _ = roc_curve(is_positive, scores if positive else -scores)
    ax.plot(fpr, 1 - recall, color=BLUE, label="every threshold")
    ax.plot([0, 1], [1, 0], ":", color=GREY, label="coins")
    if point := model.operating_point_:
        draw_limit = ax.axvline if point.rate == "fpr" else ax.axhline
        draw_limit(point.limit, color=GREEN, ls="--", label=f"limit {100 * point.limit:g}%")
    with warnings.catch_warnings(action="ignore", category=QualityWarning):  # the plot shows the coins
        counts = model.sweep(X, y).confusion
    flagged = counts[positive] / counts.sum(0)
    chosen_fpr = flagged[1 - positive]
    chosen_fnr = 1 - flagged[positive]
    label = f"chosen: FPR {chosen_fpr:.1%}, FNR {chosen_fnr:.1%}"
    ax.plot(chosen_fpr, chosen_fnr, "o", color=ORANGE, clip_on=False, label=label)
    ax.set(xlim=(0, 1), ylim=(0, 1), title="The error frontier")
    ax.set(xlabel="false-positive rate", ylabel="false-negative rate")
    ax.legend()
    return ax


def _sorted_ratios(costs: ndarray, positive: int) -> tuple[ndarray, ndarray]:
    """Return the cost of a false positive over that of a false negative, ascending, and the order that sorts them."""
    ratios = (costs[..., positive, 1 - positive] / costs[..., 1 - positive, positive]).ravel()
    return np.sort(ratios), np.argsort(ratios)


def _ratio_axis(ax: "Axes", ratios: ndarray) -> None:
    from ..decisions.report import format_cost  # on use, since it loads SciPy

    ax.set_xscale("log", base=2)
    if len(ratios) <= 5:
        ax.set_xticks(ratios[(ratios > 0) & np.isfinite(ratios)])
    ax.xaxis.set_major_formatter(
        lambda ratio, _: f"{format_cost(ratio)}:1" if ratio >= 1 else f"1:{format_cost(1 / ratio)}"
    )
    ax.set_xlabel("cost of a false positive : cost of a false negative")

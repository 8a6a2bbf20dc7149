"""Limits on the error of several classes at once: tuned on some held-out rows, and checked on others."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy import ndarray
from scipy import stats
from torch import Tensor

from ..boosting.limits import meet_limits
from ..games.costs import class_errors, priced
from ..hypotheses.learner import WeakLearner
from ..hypotheses.pool import Pool
from .sweep import confusion_of, rate_bound

_BISECTIONS = 8


@dataclass(frozen=True)
class ClassLimits:
    """How the limited classes, `labels`, fared under `predict` on `rows` held-out rows of each.

    The limits are `met` if every `error` is within its `limit`, and `certified` if every `bound` is too;
    the bounds hold together with the classifier's confidence. They are `infeasible` if, on the tuning rows,
    the sum of the errors weighted by `alpha` was above that of the limits by at least `excess` for every
    decision rule tried, the constants included: no mixture of those rules can meet them.
    """

    labels: list[Any]
    limit: list[float]
    error: list[float]
    bound: list[float]
    rows: list[int]
    met: bool
    certified: bool
    infeasible: bool
    alpha: list[float]
    excess: float

    def __str__(self) -> str:
        lines = [
            f"{label!r}: error {error:.1%} on {rows} held-out rows (at most {bound:.1%}), limit "
            f"{100 * limit:g}%: {'met' if error <= limit else 'unmet'}"
            for label, error, rows, bound, limit in zip(
                self.labels, self.error, self.rows, self.bound, self.limit
            )
        ]
        if self.infeasible:
            weights = ", ".join(f"{weight:.3g}" for weight in self.alpha)
            lines.append(
                f"The limits are infeasible for this model: weighted by ({weights}), the errors of "
                f"every rule tried exceed them by {self.excess:.3g} or more."
            )
        return "\n".join(lines)


def decide(costs: Tensor, chances: Tensor) -> Tensor:
    return priced(costs.to(chances.device), chances).argmin(-1)


def fit_limits(
    tuning: tuple[Tensor, Tensor],
    checking: tuple[Tensor, Tensor],
    limits: dict[int, float],
    costs: Tensor,
    classes: ndarray,
    confidence: float,
) -> tuple[Tensor, ClassLimits]:
    """The cost matrix whose Bayes rule best keeps the limits, from (probabilities, labels) of two sets of rows."""
    chances, truth = tuning
    count, limited = len(classes), list(limits)
    wanted, sizes = chances.new_tensor(list(limits.values())), truth.bincount(minlength=count).double()
    # Aim below each limit by the noise of the two samples, or half the rules that just meet it would fail.
    aimed = (
        (wanted - stats.norm.ppf(confidence) * (2 * wanted * (1 - wanted) / sizes[limited]).sqrt())
        .clamp(min=0)
        .minimum(wanted)
    )
    objectives = torch.cat([class_errors(count)[limited], (costs * sizes / sizes.sum())[None]])
    tried = [costs, *(1 - torch.eye(count).double())[:, :, None].expand(-1, -1, count)]  # and each constant

    def bayes(X: Tensor, y: Tensor, q: Tensor, weighted: Tensor) -> Callable[[Tensor], Tensor]:
        tried.append(weighted)
        return lambda X: decide(weighted, X)

    for target in (aimed, wanted):
        low, high = 0.0, float(costs.max())
        for step in range(_BISECTIONS + 1):  # on the mean cost, as one more objective
            budget = (low + high) / 2 if step else high
            met = meet_limits(
                WeakLearner(bayes, chances),
                truth,
                objectives,
                [*target, budget],
                within_class=True,
                rounds=200,
                progress=False,
            ).met
            if not (met or step):
                break
            low, high = (low, budget) if met else (budget, high)

    # `predict` is deterministic, so take the best single rule, not a mixture.
    decisions = torch.stack([decide(matrix, chances).byte() for matrix in tried])
    rates = torch.stack([confusion_of(row, truth, count) for row in decisions]) / sizes.clamp(min=1)
    achieved = torch.einsum("tly,rly->tr", rates, objectives)
    over = [(achieved[:, :-1] - target).amax(1).clamp(min=0).numpy().round(12) for target in (aimed, wanted)]
    chosen = tried[np.lexsort([achieved[:, -1].numpy(), *over])[0]]
    proof = meet_limits(Pool(decisions), truth, objectives[:-1], wanted, within_class=True, progress=False)

    confusion = confusion_of(decide(chosen, checking[0]), checking[1], count).numpy()
    rows = confusion.sum(0)[limited]
    wrong = rows - confusion.diagonal()[limited]
    error, bound = wrong / rows, rate_bound(wrong, rows, (1 - confidence) / len(limited))
    return chosen.contiguous(), ClassLimits(
        labels=classes[limited].tolist(),
        limit=wanted.tolist(),
        error=error.tolist(),
        bound=bound.tolist(),
        rows=rows.tolist(),
        met=bool((error <= wanted.numpy()).all()),
        certified=bool((bound <= wanted.numpy()).all()),
        infeasible=bool(proof.infeasible),
        alpha=proof.alpha.tolist(),
        excess=float(proof.excess),
    )

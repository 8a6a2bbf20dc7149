"""What `fit_vote` returns."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor

from torchboost_kernels.vote.step import GRID

from ...forest.binning import Binning
from ...forest.trees import Forest
from ...games.costs import as_costs, cheapest_labels, require_some_cost
from ...hypotheses.forest_voters import ForestVoters
from ...hypotheses.voters import restored_voters
from ...runtime import files
from ...runtime.inputs import ArrayLike, Coding
from ..vote.log_loss import softmax
from .effects import Effect
from .shapes import Shape, shape_of
from .weighted import WeightedVoters

_FIGURES = "hypotheses", "weights", "intercept", "penalty", "objective", "gap"


def on_grid(weights: Tensor) -> Tensor:
    """Round weights so finely that nothing is lost, and so that every sum of them is exact."""
    return (weights * GRID).round() / GRID


@dataclass(frozen=True, repr=False, eq=False)
class Vote(WeightedVoters):
    """A weighted vote that gives probabilities, and so decides for any costs.

    A label's score is its intercept plus the weights of the voters that give it, and the probabilities are the
    softmax of the scores. `X` below is a table of features or, for a pool, its hypotheses' predictions `[H, n]`
    on the new points, which may be a `Pool`. Results are on the device of `X`.

    Attributes:
        hypotheses: The voters' ids `[m]`, heaviest first.
        weights: Their weights `[m]`, all above 0.
        intercept: `[k]`. It is -inf for a label that no training row has.
        penalty: The cost of a unit of weight, as given or as cross-validation chose it.
        objective: The mean log loss on the training rows, plus `penalty * weights.sum()`.
        gap: No vote of the class has an objective below `objective - gap`. It is inf if the search is not exact.
        converged: Whether the penalty was settled, and the fit then met `tol` or reached `max_voters`. It is False if
            the rounds ran out, Ctrl-C came or the fit stalled first.

    >>> from torchboost import Stumps, fit_vote
    >>> X, y = [[0]] * 50 + [[1]] * 50, [0] * 45 + [1] * 5 + [0] * 20 + [1] * 30
    >>> fit_vote(Stumps(X), y, penalty=1e-4).predict_proba([[0], [1]]).round(decimals=1).tolist()
    [[0.9, 0.1], [0.4, 0.6]]
    """

    hypotheses: Tensor
    weights: Tensor
    intercept: Tensor
    penalty: Tensor
    objective: Tensor
    gap: Tensor
    names: list[object] | None = None  # of the labels, if a classifier knows them
    positive: int = 1  # of two labels, the one that effects are about
    converged: bool = True

    kind = "vote"

    def scores(self, X: Any) -> Tensor:
        """Return each label's score `[n, k]`, whose softmax is the probabilities."""
        tally = self.voters.tally(X, self.hypotheses[None], self.weights[None], len(self.intercept))[0]
        return tally + self.intercept.to(tally.device)

    def predict_proba(self, X: Any) -> Tensor:
        """Return the probabilities `[n, k]` of the labels, which do not depend on the costs."""
        probabilities, _ = softmax(self.scores(X).T)
        return probabilities.T.contiguous()

    def predict(self, X: Any, costs: ArrayLike | None = None) -> Tensor:
        """Return the label `[..., n]` of least expected cost for each matrix in `costs [..., k, k]`.

        By default the costs are those given to `fit_vote`. Labels are coded as in training; ties go to the lowest.
        """
        matrices = self.costs if costs is None else require_some_cost(as_costs(costs))
        if matrices.shape[-1] != len(self.intercept):
            raise ValueError(
                f"costs has shape {list(matrices.shape)}, but the vote has {len(self.intercept)} classes"
            )
        probabilities = self.predict_proba(X)
        flat = matrices.to(probabilities.device).reshape(-1, *matrices.shape[-2:])
        step = max(1, 2**22 // max(1, probabilities.numel()))
        decisions = torch.cat([cheapest_labels(some, probabilities) for some in flat.split(step)])
        return self.coding.decode(decisions.view(*matrices.shape[:-2], len(probabilities)))

    def describe(self, *, top: int | None = None, labels: Sequence[object] | None = None) -> str:
        """List the `top` voters with their weights, and the intercepts. `labels` names the classes, in order."""
        names = self._label_names(self.names if labels is None else labels)
        starts = [
            f"{start:7.3f}  always {name} (the intercept)"
            for start, name in zip(self.intercept.tolist(), names)
            if start
        ]
        return "\n".join([*self._listing(self.hypotheses, self.weights, names, top, "7.3f"), *starts])

    @property
    def has_shapes(self) -> bool:
        """Whether it is a vote of stumps, whose scores are a sum over the features."""
        return isinstance(self.voters, ForestVoters) and self.voters.forest.depth == 1

    def shapes(self) -> dict[str | int, Shape]:
        """Return each feature's step function in a vote of stumps, by its name or else its position.

        The scores are the intercept plus one row of each shape. Categories count as their codes.

        >>> from torchboost import Stumps, fit_vote
        >>> X, y = [[20]] * 50 + [[40]] * 50, [0] * 45 + [1] * 5 + [0] * 20 + [1] * 30
        >>> edges, scores, blank = fit_vote(Stumps(X, feature_names=["age"]), y, penalty=0.05).shapes()["age"]
        >>> edges.tolist(), scores.argmax(1).tolist()
        ([30.0], [0, 1])
        """
        binning = self._binning()
        names = binning.names
        keys: Sequence[str | int] = (
            names if names and len(set(names)) == len(names) else range(len(binning.edges))
        )
        return {key: shape for key, (shape, _) in zip(keys, self._by_feature())}

    def effects(self, features: Sequence[str | int] | None = None) -> list[Effect]:
        """Return the shapes of `features` in a vote of stumps, as a person reads them.

        By default they are all that vote, the most important first. With two labels the scores are the log odds of
        the second, or of a classifier's `pos_label`.
        """
        binning = self._binning()
        labels = self._label_names(self.names)
        effects = [
            Effect.of(shape, stumps, binning, feature, labels, self.positive)
            for feature, (shape, stumps) in enumerate(self._by_feature())
        ]
        if features is None:
            return sorted(
                (effect for effect in effects if effect.stumps), key=lambda effect: -effect.importance
            )
        chosen = [features] if isinstance(features, str | int) else features
        return [effects[binning.index_of(feature, "features")] for feature in chosen]

    def __repr__(self) -> str:
        gap = f", gap {self.gap:.2g}" if self.gap.isfinite() else ""
        unfinished = "" if self.converged else ", not converged"
        return (
            f"Vote({len(self.weights)} voters, {len(self.intercept)} classes, penalty {self.penalty:.3g}, "
            f"objective {self.objective:.6g}{gap}{unfinished})"
        )

    def _binning(self) -> Binning:
        if not isinstance(self.voters, ForestVoters) or not self.has_shapes:
            raise ValueError(
                "only a vote of stumps has shapes, since only its scores are a sum over the features"
            )
        return self.voters.binning

    def _by_feature(self) -> Iterator[tuple[Shape, Forest]]:
        """Yield each feature's shape, and its stumps."""
        assert isinstance(self.voters, ForestVoters)
        binning = self.voters.binning
        stumps = self.voters.trees(self.hypotheses).to("cpu")
        weights = self.weights.cpu()
        for feature in range(len(binning.edges)):
            own = stumps.features[:, 0] == feature
            yield shape_of(stumps[own], weights[own], len(self.intercept), binning, feature), stumps[own]

    def saved(self) -> files.Saved:
        fields, tensors = super().saved()
        names = self.names and [str(name) for name in self.names]
        fields |= {"label_names": names, "positive": self.positive, "converged": self.converged}
        return files.Saved(fields, tensors | {name: getattr(self, name) for name in _FIGURES})

    @classmethod
    def restored(cls, fields: dict[str, Any], tensors: dict[str, Tensor]) -> Self:
        return cls(
            **{name: tensors[name] for name in _FIGURES},
            names=fields["label_names"],
            positive=fields["positive"],
            converged=fields["converged"],
            voters=restored_voters(fields, tensors),
            costs=tensors["costs"],
            coding=Coding.restored(fields),
        )

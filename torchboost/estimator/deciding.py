"""What every classifier does with its probabilities: decides by costs or limits, and measures what that costs."""

import dataclasses
import warnings
from abc import abstractmethod
from typing import Any, Self

import narwhals as nw
import numpy as np
import torch
from numpy import ndarray
from sklearn.base import BaseEstimator, ClassifierMixin
from torch import Tensor
from torch.distributed import ProcessGroup

from ..games.costs import cheapest_labels
from ..runtime.inputs import require_number
from ..runtime.shards import ALONE, Shards
from ..tables import targets
from ..tables.columns import Table
from ..tables.groups import Groups
from . import operating, sweeping
from .class_limits import ClassLimits
from .costs import Prices, prices_of, with_one_price
from .decision import BayesRule, CertifiedThreshold, Decision, TunedWeights, plain_decision
from .error_limits import cheapest_threshold, given_rates, has_costs
from .model import Model
from .scorers import Outputs
from .sweep import CostSweep


class Decider(ClassifierMixin, BaseEstimator):
    """Wherever a method takes `costs`, `fp_cost` or `fn_cost`, they replace the model's own, and its limits."""

    confidence: float
    _model: Model

    def predict(self, X: Any, costs: Any = None, *, fp_cost: Any = None, fn_cost: Any = None) -> ndarray:
        """The label or action of least expected cost, or the label that the error limits call for.

        `costs` may be `[n, k, k]`, a matrix for each row, and `fp_cost` and `fn_cost` may be `[n]`. One of those
        two alone leaves the rest of the model's costs as they are.
        """
        outputs = self._outputs(X)
        targets.require_rows_in_step(X, fp_cost=fp_cost, fn_cost=fn_cost)
        decided, prices = self._decide(outputs, self._prices(costs, fp_cost, fn_cost))
        return prices.choices(self.classes_)[decided.cpu().numpy()]

    def predict_proba(self, X: Any) -> ndarray:
        """Probabilities `[n, k]`, which costs do not distort."""
        return self._outputs(X).chances.cpu().numpy()

    def decision_function(self, X: Any) -> ndarray:
        """Scores `[n, k]` or, for two classes, `[n]`: the log odds of the second."""
        return self._outputs(X).decision_function.cpu().numpy()

    def mean_cost(
        self,
        X: Any,
        y: Any,
        costs: Any = None,
        sample_weight: Any = None,
        *,
        fp_cost: Any = None,
        fn_cost: Any = None,
    ) -> float:
        """What `predict`, given the same costs, pays for a row on average. A profit is a negative cost."""
        outputs = self._outputs(X)
        truth = self._places(y, outputs)
        targets.require_rows_in_step(X, y=y, sample_weight=sample_weight, fp_cost=fp_cost, fn_cost=fn_cost)
        decided, prices = self._decide(outputs, self._prices(costs, fp_cost, fn_cost))
        matrices = prices.matrices.expand(len(truth), -1, -1).numpy()
        paid = matrices[np.arange(len(truth)), decided.cpu().numpy(), truth]
        weights = targets.as_weights(sample_weight, len(truth))
        if not weights.any():
            raise ValueError("sample_weight is zero in every row; at least one weight must be non-zero")
        return float(np.average(paid, weights=weights))

    def sweep(
        self,
        X: Any,
        y: Any,
        costs: Any = None,
        *,
        fp_cost: Any = None,
        fn_cost: Any = None,
        by: Any = None,
        group: ProcessGroup | None = None,
    ) -> CostSweep:
        """What the decisions cost on held-out rows, for each of a batch of settings. Print it for a table.

        The settings are `costs [..., k, k]`, a list of mappings or frames, or lists for `fp_cost` and `fn_cost`.
        Without any it measures `predict` itself. `by` is the name of a column of X, or a value for each row, and
        adds a sweep for each value. It warns about settings at which the best constant decision does as well.
        """
        shards = Shards(group)
        with shards.together():
            outputs = self._outputs(X, may_be_empty=shards.count > 1)
            truth = torch.from_numpy(self._places(y, outputs))
            targets.require_rows_in_step(X, y=y, by=by)
            prices = self._prices(costs, fp_cost, fn_cost)
            if prices is not None:
                self._require_probabilities()
            values = None if by is None else _values_to_sweep_by(X, by, len(truth))
        result = sweeping.sweep(self._fitted(), outputs, truth, prices, values, self.confidence, shards)
        if result.cost.shape == (len(truth),) and len(truth) > 1:
            warnings.warn(
                f"there are as many settings as rows, {len(truth)}, and each was applied to every row. If they are "
                "costs for each row, use mean_cost",
                stacklevel=2,
            )
        if losing := int((~result.beats_constant).sum()):
            where = f" at {losing} of the {result.cost.size} cost settings" if result.cost.size > 1 else ""
            warnings.warn(f"the model does not beat the best constant prediction{where}", stacklevel=2)
        return result

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy of `predict`, as in scikit-learn. An action that is not a class counts as wrong."""
        targets.require_rows_in_step(X, y=y, sample_weight=sample_weight)
        if not self._fitted().actions:
            return super().score(X, targets.plain(y), targets.plain(sample_weight))
        is_right = self.predict(X).astype(object) == np.asarray(targets.plain(y), object)
        return float(np.average(is_right, weights=targets.plain(sample_weight)))

    def certify(
        self,
        X: Any,
        y: Any,
        *,
        max_fpr: float | None = None,
        max_fnr: float | None = None,
        groups: Any = None,
    ) -> Self:
        """Set `operating_point_` on rows that you kept out of training, for one of the two rates.

        With `groups`, it uses one random row of each class from each group.
        """
        model = self._fitted()
        outputs = self._outputs(X)
        if (max_fpr is None) == (max_fnr is None) or len(self.classes_) != 2 or model.actions:
            raise ValueError(
                "certify takes either max_fpr or max_fnr, and needs two classes and no other actions"
            )
        (rate,) = given_rates(max_fpr, max_fnr, model.labels)
        confidence = require_number(self.confidence, "confidence", 0, 1)
        truth = self._places(y, outputs)
        targets.require_rows_in_step(X, y=y, groups=groups)
        used = torch.ones(len(truth), dtype=torch.bool)
        if groups is not None:
            used = Groups.of(groups, len(truth), ALONE).one_of_each(torch.from_numpy(truth), used, seed=0)
        point = operating.certify(
            outputs.decision_function.cpu()[used].numpy(),
            truth[used.numpy()],
            rate,
            confidence,
            cheapest=cheapest_threshold(model) if has_costs(vars(self)) else None,
            grouped=groups is not None,
        )
        self._decide_by(CertifiedThreshold(point))
        return self

    @property
    def operating_point_(self) -> operating.OperatingPoint | None:
        """With `max_fpr` or `max_fnr`, or after `certify`, the threshold and what it guarantees."""
        decision = self._fitted().decision
        return decision.point if isinstance(decision, CertifiedThreshold) else None

    @operating_point_.setter
    def operating_point_(self, point: operating.OperatingPoint | None) -> None:
        if point is not None:
            self._decide_by(CertifiedThreshold(point))
        elif self.operating_point_ is not None:
            self._decide_by(plain_decision(self._model.scorer, self._model.costs))

    @property
    def class_limits_(self) -> ClassLimits | None:
        """With `max_class_error`, how the limits fared on held-out rows."""
        decision = self._fitted().decision
        return decision.limits if isinstance(decision, TunedWeights) else None

    @abstractmethod
    def _fitted(self) -> Model:
        """Or it raises `NotFittedError`."""

    @abstractmethod
    def _outputs(self, X: Any, *, may_be_empty: bool = False) -> Outputs: ...

    def _adopt(self, model: Model) -> None:
        self._model = model
        self.classes_ = model.labels.classes
        self.actions_ = Prices(model.costs, model.actions).choices(self.classes_)
        self.costs_ = model.costs.numpy()
        self.n_training_rows_ = model.training_rows

    def _decide_by(self, decision: Decision) -> None:
        self._model = dataclasses.replace(self._fitted(), decision=decision)

    def _prices(self, costs: Any, fp_cost: Any, fn_cost: Any) -> Prices | None:
        if costs is None and fp_cost is None and fn_cost is None:
            return None
        labels = self._fitted().labels
        if costs is None and (fp_cost is None or fn_cost is None):
            return with_one_price(self._fitted().prices, labels.classes, labels.positive, fp_cost, fn_cost)
        return prices_of(costs, labels.classes, labels.positive, fp_cost, fn_cost)

    def _decide(self, outputs: Outputs, prices: Prices | None) -> tuple[Tensor, Prices]:
        """Each row's place among the choices of the prices that apply."""
        model = self._fitted()
        if prices is None:
            return model.decision.predict(outputs), Prices(model.costs, model.actions)
        self._require_probabilities()
        matrices = prices.for_rows(len(outputs.chances)).matrices
        if matrices.ndim == 2:
            return BayesRule(matrices).predict(outputs), prices
        return cheapest_labels(matrices, outputs.chances[:, None])[:, 0], prices

    def _require_probabilities(self) -> None:
        if not self._fitted().scorer.gives_probabilities:
            raise ValueError(
                "this model's votes are not calibrated, since it comes from a format 1 file or an interrupted "
                "fit, so it cannot decide for other costs; fit it again"
            )

    def _places(self, y: Any, outputs: Outputs) -> ndarray:
        return targets.positions(targets.as_labels(y, len(outputs.chances)), self.classes_)


def _values_to_sweep_by(X: Any, by: Any, rows: int) -> ndarray:
    if isinstance(by, str) and isinstance(X, Table):
        X = dict(zip(X.names or (), X.columns))
    if isinstance(by, str):
        frame = nw.from_native(X, eager_only=True, pass_through=True)
        names = list(X) if isinstance(X, dict) else getattr(frame, "columns", [])
        if by not in names:
            raise ValueError(
                f"by is {by!r}, which is not a column of X; pass a name, or a value for each row"
            )
        by = frame[by]
    values = np.asarray(by.to_list() if hasattr(by, "to_list") else targets.plain(by), object)
    if values.shape != (rows,):
        raise ValueError(f"by has shape {values.shape}; expected ({rows},), a value for each row")
    return values

"""What every classifier does with its probabilities: decides by costs or limits, and measures what that costs."""

import operator
from abc import abstractmethod
from typing import Any, Self

import narwhals as nw
import numpy as np
import torch
from numpy import ndarray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted
from torch import Tensor
from torch.distributed import ProcessGroup

from ..data import targets
from ..data.columns import Table
from ..data.groups import Groups
from ..runtime.cautions import DataWarning, QualityWarning, warn
from ..runtime.shards import ALONE, Shards
from ..decisions import operating_point as operating
from ..decisions import sweep as sweeping
from . import visible
from ..decisions.class_limits import ClassLimits
from ..decisions.costs import Prices, with_one_price
from ..decisions.decision import CertifiedThreshold, TunedWeights
from .error_limits import ErrorLimits
from .model import Model
from .repeats import groups_of_copies
from .scorers import Outputs
from ..decisions.report import CostSweep


class Decider(ClassifierMixin, BaseEstimator):
    """Wherever a method takes `costs`, `fp_cost` or `fn_cost`, they replace the model's own.

    They cannot break its error limits: `max_fpr` or `max_fnr` stays as a cap, and a model with limits on several
    classes refuses them. `drop_limits=True` decides by costs alone.
    """

    confidence: float
    _model: Model  # as `fit` or `certify` left it
    _settings: dict[str, Any]  # the values of `visible.SETTINGS` by which that model decides

    def predict(
        self,
        X: Any,
        costs: Any = None,
        *,
        fp_cost: Any = None,
        fn_cost: Any = None,
        drop_limits: bool = False,
    ) -> ndarray:
        """The label or action of least expected cost, within the error limits unless you `drop_limits`.

        `costs` may be `[n, k, k]`, a matrix for each row, and `fp_cost` and `fn_cost` may be `[n]`. One of those
        two alone leaves the rest of the model's costs as they are.
        """
        model, prices = self._model_and_prices(costs, fp_cost, fn_cost, drop_limits)
        model.require_sound_limits()
        outputs = self._outputs(X)
        targets.require_rows_in_step(X, fp_cost=fp_cost, fn_cost=fn_cost)
        decided = _decided(model, outputs, prices)
        return (prices or model.prices).choices(self.classes_)[decided.cpu().numpy()]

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
        drop_limits: bool = False,
    ) -> float:
        """What `predict`, given the same costs, pays for a row on average. A profit is a negative cost."""
        model, prices = self._model_and_prices(costs, fp_cost, fn_cost, drop_limits, y)
        outputs = self._outputs(X)
        truth = self._places(y, outputs)
        targets.require_rows_in_step(X, y=y, sample_weight=sample_weight, fp_cost=fp_cost, fn_cost=fn_cost)
        decided = _decided(model, outputs, prices)
        matrices = (prices or model.prices).matrices.expand(len(truth), -1, -1).numpy()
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
        drop_limits: bool = False,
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
            model, prices = self._model_and_prices(costs, fp_cost, fn_cost, drop_limits, y)
            _refuse_costs_of_rows(len(truth), fp_cost=fp_cost, fn_cost=fn_cost)
            values = None if by is None else _values_to_sweep_by(X, by, len(truth))
        result = sweeping.sweep(model, outputs, truth, prices, values, self.confidence, shards)
        if result.cost.shape == (len(truth),) and len(truth) > 1:
            advice = "If they are costs for each row, use mean_cost"
            warn(DataWarning(f"each of {len(truth)} settings was applied to as many rows. {advice}"))
        if losing := int((~result.beats_constant).sum()):
            where = f" at {losing} of the {result.cost.size} cost settings" if result.cost.size > 1 else ""
            warn(QualityWarning(f"the model does not beat the best constant prediction{where}"))
        return result

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy of `predict`, as in scikit-learn. An action that is not a class counts as wrong."""
        targets.require_rows_in_step(X, y=y, sample_weight=sample_weight)
        if not self._current().actions:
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

        That rate becomes the model's only limit, in `get_params` too. By default it is the one that is there already.
        With `groups`, it uses one random row of each class from each group.
        """
        settings = vars(self).copy()
        if max_fpr is not None or max_fnr is not None:
            settings |= {"max_fpr": max_fpr, "max_fnr": max_fnr, "max_class_error": None}
        model = visible.model_under(settings | visible.NO_LIMITS, self._fitted(), self._settings)
        limits = ErrorLimits.of(settings, model.labels, model.prices)
        if limits.rate is None:
            raise ValueError("certify takes either max_fpr or max_fnr, and no other limit beside it")

        outputs = self._outputs(X)
        truth = torch.from_numpy(self._places(y, outputs))
        targets.require_rows_in_step(X, y=y, groups=groups)
        used = torch.ones(len(truth), dtype=torch.bool)
        together = None if groups is None else Groups.of(groups, len(truth), ALONE)
        if groups is None and (table := self._as_table(X)) is not None:
            together = groups_of_copies(table, truth, used, ALONE)
        if together is not None:
            used = together.one_of_each(truth, used, seed=0)
        point = operating.certify(
            outputs.decision_function.cpu()[used].numpy(),
            truth[used].numpy(),
            limits.rate,
            limits.confidence,
            cheapest=limits.cheapest(model),
            grouped=together is not None,
        )
        self._adopt_with_its_limits(model.deciding_by(CertifiedThreshold(point)))
        return self

    @property
    def costs_(self) -> ndarray:
        """The costs as a matrix, with a row for each of `actions_` and a column for each of `classes_`."""
        return self._current().costs.numpy()

    @property
    def actions_(self) -> ndarray:
        """What `predict` may return: the classes, and then any other actions."""
        return self._current().prices.choices(self.classes_)

    @property
    def operating_point_(self) -> operating.OperatingPoint | None:
        """With `max_fpr` or `max_fnr`, or after `certify`, the threshold and what it guarantees."""
        decision = self._current().decision
        return decision.point if isinstance(decision, CertifiedThreshold) else None

    @property
    def class_limits_(self) -> ClassLimits | None:
        """With `max_class_error`, how the limits fared on held-out rows."""
        decision = self._current().decision
        return decision.limits if isinstance(decision, TunedWeights) else None

    def __getstate__(self) -> dict[str, Any]:
        """A pickle keeps no identity of floats or text, so it notes only the settings that have changed."""
        state = vars(self).copy()
        if "_settings" in state:
            state["_settings"] = {name: old for name, old in self._settings.items() if old is not state[name]}
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        if "_settings" in state:
            self._settings = {name: state[name] for name in visible.SETTINGS} | self._settings
        elif state.get("_model") is not state.get(
            "_implied"
        ):  # before format 3, `certify` left the settings alone
            self._adopt_with_its_limits(self._model)

    @abstractmethod
    def _outputs(self, X: Any, *, may_be_empty: bool = False) -> Outputs: ...

    @abstractmethod
    def _as_table(self, X: Any) -> Table | Tensor | None:
        """The rows of X, in which to look for copies, or None if they are no table."""

    def _fitted(self) -> Model:
        """The model as it was fitted, which gives the probabilities. Or it raises `NotFittedError`."""
        if "_model" not in vars(self):
            check_is_fitted(self)
        return self._model

    def _current(self) -> Model:
        """The model that decides as the settings now say."""
        model = self._fitted()
        if all(map(operator.is_, self._settings.values(), map(vars(self).get, self._settings))):
            return model
        return visible.model_under(vars(self), model, self._settings)

    def _adopt(self, model: Model) -> None:
        self._model = model
        self.classes_ = model.labels.classes
        self.n_training_rows_ = model.training_rows
        self._settings = {name: vars(self)[name] for name in visible.SETTINGS}

    def _adopt_with_its_limits(self, model: Model) -> None:
        """Adopt a model that `fit` did not just make, and show its limits among the settings."""
        self.__dict__.update(visible.limits_of(model.decision, vars(self)))
        self._adopt(model)

    def _model_and_prices(
        self, costs: Any, fp_cost: Any, fn_cost: Any, drop_limits: bool, y: Any = None
    ) -> tuple[Model, Prices | None]:
        """The model for one call, and the costs that the call gave it, which it has been found to take."""
        if drop_limits:
            model = visible.model_under(vars(self) | visible.NO_LIMITS, self._fitted(), self._settings)
        else:
            model = self._current()
        if costs is None and fp_cost is None and fn_cost is None:
            return model, None
        labels = model.labels
        if costs is None and (fp_cost is None or fn_cost is None):
            prices = with_one_price(model.prices, labels.classes, labels.positive, fp_cost, fn_cost)
        else:
            prices = labels.prices(costs, fp_cost, fn_cost, y)
        model.require_open_to(prices)
        return model, prices

    def _priced_model(self, costs: Any, fp_cost: Any, fn_cost: Any, drop_limits: bool) -> Model:
        """The model for a call that takes one matrix of costs."""
        model, prices = self._model_and_prices(costs, fp_cost, fn_cost, drop_limits)
        return model if prices is None else model.priced(prices)

    def _places(self, y: Any, outputs: Outputs) -> ndarray:
        return targets.positions(targets.as_labels(y, len(outputs.chances)), self.classes_)


def _decided(model: Model, outputs: Outputs, prices: Prices | None) -> Tensor:
    """Each row's place among the choices of the `prices`, or of the model's own."""
    if prices is None:
        return model.decision.predict(outputs)
    matrices = prices.for_rows(len(outputs.chances)).matrices
    if matrices.ndim == 2:
        return model.decision.predict_under(matrices, outputs)
    return model.decision.predict_under(matrices, Outputs(*(part[:, None] for part in outputs)))[:, 0]


def _refuse_costs_of_rows(rows: int, **costs: Any) -> None:
    """A sweep would take a column of costs for as many settings."""
    for name, given in costs.items():
        is_column = isinstance(nw.from_native(given, series_only=True, pass_through=True), nw.Series)
        shape = tuple(getattr(given, "shape", ()))
        if shape[-1:] == (rows,) and (is_column or len(shape) > 1) and rows > 1:
            raise ValueError(
                f"{name} has a cost for each of the {rows:,} rows, but a sweep applies each setting to every row. "
                "Pass it to mean_cost or predict, or pass a list of settings"
            )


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

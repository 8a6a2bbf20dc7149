"""What the scikit-learn classifiers share: everything but their settings and how they train."""

import dataclasses
import inspect
import warnings
from typing import Any, ClassVar, Self

import numpy as np
import torch
from numpy import ndarray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted, validate_data
from torch import Tensor
from torch.distributed import ProcessGroup

from ..boosting.driver import Interrupted
from ..games.costs import cheapest_labels
from ..runtime import files
from ..runtime.devices import device_of
from ..runtime.inputs import require_number
from ..runtime.pickling import Public
from ..runtime.shards import Shards
from ..runtime.sums import ordered_sum
from ..tables import targets
from ..tables.columns import Table, as_table, is_mapping
from . import fitting, old_pickles, operating, parameters
from .class_limits import ClassLimits
from .costs import cost_matrices
from .decision import CertifiedThreshold, Decision, TunedWeights, plain_decision
from .error_limits import given_rates
from .model import Model
from .scorers import Outputs
from .settings import Running
from .sweep import CostSweep, bayes_confusions, confusion_of, summarize


class Classifier(ClassifierMixin, BaseEstimator):
    """A subclass takes the settings below, and some of its own, and says how to train with them."""

    confidence: float
    device: str | torch.device
    _model: Model

    _kind: ClassVar[str]  # of its model files

    @staticmethod
    def _trainer(params: dict[str, Any], running: Running) -> fitting.Trainer:
        """It checks the subclass's own settings first."""
        raise NotImplementedError

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        group: ProcessGroup | None = None,
        checkpoint: files.PathLike | None = None,
    ) -> Self:
        """Fit on an array, a tensor, a data frame or a mapping from names to columns.

        With a process `group`, each rank passes its own rows and all get the same model. `checkpoint` is a
        file from which the same call resumes.
        """
        fitted = fitting.fit(
            self._own_params(), self._trainer, X, y, sample_weight, Shards(group), checkpoint
        )
        self._adopt(fitted.model)
        if fitted.interrupted:
            raise Interrupted(self)
        return self

    def predict(self, X: Any, costs: Any = None) -> ndarray:
        """The label of least expected cost, or the one that the error limits call for.

        `costs` takes the place of both. It may also be `[n, k, k]`, a matrix for each row.
        """
        outputs = self._outputs(X)
        if costs is None:
            return self.classes_[self._model.decision.predict(outputs).cpu().numpy()]
        matrices = cost_matrices(costs, self.classes_)
        chances = self._probabilities(outputs)
        if matrices.ndim == 2:
            return self.classes_[cheapest_labels(matrices, chances).cpu().numpy()]
        if matrices.shape[:-2] != (len(chances),):
            raise ValueError(
                f"costs has shape {list(matrices.shape)}; expected one matrix, or one for each of the "
                f"{len(chances)} rows"
            )
        return self.classes_[cheapest_labels(matrices, chances[:, None])[:, 0].cpu().numpy()]

    def predict_proba(self, X: Any) -> ndarray:
        """Probabilities `[n, k]`, which costs do not distort."""
        return self._outputs(X).chances.cpu().numpy()

    def decision_function(self, X: Any) -> ndarray:
        """Scores `[n, k]` or, for two classes, `[n]`: the log odds of the second."""
        return self._outputs(X).decision_function.cpu().numpy()

    def sweep(self, X: Any, y: Any, costs: Any = None, *, group: ProcessGroup | None = None) -> CostSweep:
        """What the decisions for each of `costs [..., k, k]` (or a list of mappings) cost on held-out rows.

        Without `costs` it measures `predict` itself, under `costs_`. It warns about settings at which the
        best constant prediction does as well.
        """
        shards = Shards(group)
        with shards.together():
            outputs = self._outputs(X, may_be_empty=shards.count > 1)
            truth = torch.from_numpy(self._places(y, outputs))
            if costs is None:
                matrices = self._model.costs
                confusion = confusion_of(self._model.decision.predict(outputs), truth, len(self.classes_))
            else:
                matrices = cost_matrices(costs, self.classes_)
                confusion = bayes_confusions(matrices, self._probabilities(outputs), truth)
        confusion = shards.sum(confusion)
        if not confusion.any():
            raise ValueError("X has no rows on any rank")
        result = summarize(self.classes_, matrices.numpy(), confusion.cpu().numpy(), self.confidence)
        if losing := int((~result.beats_constant).sum()):
            warnings.warn(
                f"the model does not beat the best constant prediction at {losing} of "
                f"{result.cost.size} cost setting(s)",
                stacklevel=2,
            )
        return result

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy of `predict`, as in scikit-learn. Tensors may be on any device."""
        return super().score(X, targets.plain(y), targets.plain(sample_weight))

    def certify(self, X: Any, y: Any, *, max_fpr: float | None = None, max_fnr: float | None = None) -> Self:
        """Set `operating_point_` on rows that you kept out of training, for one of the two rates."""
        outputs = self._outputs(X)
        if (max_fpr is None) == (max_fnr is None) or len(self.classes_) != 2:
            raise ValueError("certify takes either max_fpr or max_fnr, and needs two classes")
        (rate,) = given_rates(max_fpr, max_fnr, self._model.labels)
        confidence = require_number(self.confidence, "confidence", 0, 1)
        scores = outputs.decision_function.cpu().numpy()
        point = operating.certify(scores, self._places(y, outputs), rate, confidence)
        self._decide_by(CertifiedThreshold(point))
        return self

    def save(self, path: files.PathLike) -> None:
        """Write one file for `torchboost.load`, with the bins, categories, labels, costs and threshold."""
        fields, tensors = self._fitted().saved()
        fields["settings"] = parameters.as_json(self.get_params())
        files.write(path, files.Content(self._kind, fields, tensors))

    @property
    def feature_importances_(self) -> ndarray:
        """Each feature's share of the gain of all the splits (in a vote, of its weight)."""
        gains = self._fitted().scorer.gains
        return (gains / ordered_sum(gains).clamp(min=1e-300)).numpy()

    @property
    def is_categorical_(self) -> ndarray:
        """Whether each feature holds categories."""
        return np.isin(np.arange(self.n_features_in_), list(self._fitted().scorer.columns.text))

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

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def __reduce__(self) -> Any:
        if type(self) is self._public_class():
            return Public(type(self).__name__), (), self.__getstate__()
        return super().__reduce__()

    def __getstate__(self) -> dict[str, Any]:
        state = self.__dict__.copy()
        if "_model" in state:
            state["_model"] = files.as_bytes(files.Content(self._kind, *self._model.saved()))
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        defaults = inspect.signature(
            self._public_class()
        ).parameters  # an old pickle lacks the newer settings
        state = {name: parameter.default for name, parameter in defaults.items()} | state
        if isinstance(state.get("_model"), bytes):
            content = files.from_bytes(state["_model"], "the pickle")
            state["_model"] = Model.restored(content.fields, content.tensors)
        elif "_model" in state:
            state["_model"] = old_pickles.take_model(state)
        self.__dict__.update(state)

    @classmethod
    def _restored(cls, fields: dict[str, Any], tensors: dict[str, Tensor]) -> Self:
        classifier = cls(**parameters.from_json(fields["settings"]))
        classifier._adopt(Model.restored(fields, tensors))
        return classifier

    def _adopt(self, model: Model) -> None:
        columns = model.scorer.columns
        self._model = model
        self.classes_ = model.labels.classes
        self.costs_ = model.costs.numpy()
        self.n_iter_ = model.scorer.rounds
        self.n_features_in_ = columns.size
        self.__dict__.pop("feature_names_in_", None)
        if columns.names:
            self.feature_names_in_ = np.array(columns.names, object)

    def _own_params(self) -> dict[str, Any]:
        """A subclass may have other parameters, so these are read as attributes."""
        return {name: getattr(self, name) for name in self._public_class()._get_param_names()}

    @classmethod
    def _public_class(cls) -> type["Classifier"]:
        """The class of ours that this is, or that a user's class derives from."""
        return next(parent for parent in cls.__mro__ if "_kind" in vars(parent))

    def _decide_by(self, decision: Decision) -> None:
        self._model = dataclasses.replace(self._fitted(), decision=decision)

    def _fitted(self) -> Model:
        check_is_fitted(self)
        return self._model

    def _outputs(self, X: Any, *, may_be_empty: bool = False) -> Outputs:
        model = self._fitted()
        table = as_table(X, model.scorer.columns.text)
        if not (len(table) or may_be_empty):
            raise ValueError("X has no rows")
        self._require_same_columns(X, table)
        return model.outputs(table, device_of(self.device, table))

    def _require_same_columns(self, X: Any, table: Table | Tensor) -> None:
        """It gives scikit-learn's own messages, except about a mapping's names, which scikit-learn cannot read."""
        names = table.names if isinstance(table, Table) else None
        fitted_names = self._model.scorer.columns.names
        if names and fitted_names and self._model.scorer.picks_columns:
            return
        if is_mapping(X) and fitted_names:
            if names != list(fitted_names):
                raise ValueError(f"X has the columns {names}; expected {list(fitted_names)}, in that order")
            return
        is_named_frame = names and not is_mapping(X)
        checked = X if is_named_frame else np.empty((0, table.shape[1]))
        validate_data(self, checked, reset=False, skip_check_array=True)

    def _probabilities(self, outputs: Outputs) -> Tensor:
        if not self._model.scorer.gives_probabilities:
            raise ValueError(
                "this model's votes are not calibrated, since it comes from a format 1 file or an interrupted "
                "fit, so it cannot decide for other costs; fit it again"
            )
        return outputs.chances

    def _places(self, y: Any, outputs: Outputs) -> ndarray:
        return targets.positions(targets.as_labels(y, len(outputs.chances)), self.classes_)

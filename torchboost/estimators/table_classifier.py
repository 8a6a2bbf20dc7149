"""What the classifiers that torchboost trains share: everything but their settings and how they train."""

import inspect
from typing import Any, ClassVar, Self

import numpy as np
import torch
from numpy import ndarray
from sklearn.utils.validation import validate_data
from torch import Tensor
from torch.distributed import ProcessGroup

from ..boosting.driver import Interrupted
from ..data.cells import Sheet
from ..data.columns import Table, read_by
from ..data.frames import as_sheet, frame_names, is_frame
from ..data.schema import Schema
from ..forest.additive import FEW_ROWS
from ..runtime import files
from ..runtime.devices import device_of
from ..runtime.pickling import Public
from ..runtime.shards import Shards
from ..runtime.sums import ordered_sum
from . import fitting, parameters
from .base import Decider
from .model import Model
from .onnx import graph
from .scorers import BinnedScorer, Outputs, OwnScorer
from .training.settings import Running

_CPU = torch.device("cpu")


class Classifier(Decider):
    """A subclass takes the settings below, and some of its own, and says how to train with them."""

    device: str | torch.device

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
        X_val: Any = None,
        y_val: Any = None,
        groups: Any = None,
        groups_val: Any = None,
        group: ProcessGroup | None = None,
        checkpoint: files.PathLike | None = None,
    ) -> Self:
        """Fit on an array, a tensor, a data frame, a mapping from names to columns, or rows that are dicts.

        Args:
            X_val, y_val: Your own held-out rows. If there are error limits, they are set on these, which then
                play no other part. Otherwise training stops early, or chooses its penalty, on them.
            groups: Each row's group, such as its customer. Every split keeps a group on one side.
            groups_val: Those of `X_val`, which error limits need if there are `groups`.
            group: A process group. Each rank passes its own rows, and all get the same model.
            checkpoint: A file from which the same call resumes.
        """
        given = fitting.Given(X, y, sample_weight, X_val, y_val, groups, groups_val)
        fitted = fitting.fit(self._own_params(), self._trainer, given, Shards(group), checkpoint)
        self._adopt(fitted.model)
        if fitted.interrupted:
            raise Interrupted(self)
        return self

    def contributions(self, X: Any) -> ndarray:
        """Exact SHAP values `[n, d + 1]`, or `[n, k, d + 1]` for more than two classes.

        The last of each row is the base, the mean score of the training rows. A row adds up to `decision_function`.
        """
        scorer = self._scorer
        if not isinstance(scorer, BinnedScorer):
            raise ValueError(
                "a vote of a table's own columns has no contributions; see vote_, or `torchboost describe`"
            )
        features = scorer.features(self._table(X), warn=True)
        values = scorer.additive.contributions(scorer.binning.apply(features.cpu()))
        if len(self.classes_) == 2:
            return values[:, 0].numpy()
        every = values.new_zeros(len(values), len(self.classes_), values.shape[2])
        every[..., -1] = -torch.inf  # for a class that training never saw
        present = self._model.labels.present
        every[:, present] = values if len(present) > 2 else torch.cat([torch.zeros_like(values), values], 1)
        return every.numpy()

    def to_onnx(
        self,
        path: files.PathLike,
        costs: Any = None,
        *,
        fp_cost: Any = None,
        fn_cost: Any = None,
        drop_limits: bool = False,
    ) -> list[str]:
        """Write the whole path from the raw columns to the decision, for a runtime that has no torch.

        There is an input `[n, 1]` for each column, by its name or as "x0", "x1", ... It is string for categories,
        and otherwise double, with NaN for a blank and times in seconds. The outputs are "label" and "probabilities",
        so a column of either name gets "_input" after it. The label is that of `predict`, given the same arguments.

        Returns the names of the inputs, in the order of the columns.
        """
        model = self._priced_model(costs, fp_cost, fn_cost, drop_limits)
        model.require_sound_limits()
        return graph.write(model, path)

    def save(self, path: files.PathLike) -> None:
        """Write one file for `torchboost.load`, with the bins, categories, labels, costs and threshold."""
        fields, tensors = self._current().saved()
        fields["settings"] = parameters.as_json(self.get_params())
        files.write(path, files.Content(self._kind, fields, tensors))

    @property
    def feature_importances_(self) -> ndarray:
        """Each feature's share of the gain of all the splits (in a vote, of its weight)."""
        gains = self._scorer.gains
        return (gains / ordered_sum(gains).clamp(min=1e-300)).numpy()

    @property
    def gives_probabilities_(self) -> bool:
        """False for a game of format 1 or an interrupted one, whose `predict_proba` gives shares of the vote."""
        return self._scorer.gives_probabilities

    @property
    def is_categorical_(self) -> ndarray:
        """Whether each feature holds categories."""
        return np.isin(np.arange(self.n_features_in_), list(self.schema_.categories))

    @property
    def schema_(self) -> Schema:
        """How a table is read. Print it, or see its `kinds`."""
        return self._scorer.schema

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def __reduce__(self) -> Any:
        if type(self) is self._public_class():
            return Public(type(self).__name__), (), self.__getstate__()
        return super().__reduce__()

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        if "_model" in state:
            state["_model"] = files.as_bytes(files.Content(self._kind, *self._model.saved()))
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        # An old pickle lacks the newer settings.
        defaults = inspect.signature(self._public_class()).parameters
        state = {name: parameter.default for name, parameter in defaults.items()} | state
        if "_model" in state:
            content = files.from_bytes(state["_model"], "the pickle")
            state["_model"] = Model.restored(content.fields, content.tensors)
        super().__setstate__(state)

    @classmethod
    def restored(cls, fields: dict[str, Any], tensors: dict[str, Tensor]) -> Self:
        classifier = cls(**parameters.from_json(fields["settings"]))
        classifier._adopt_with_its_limits(Model.restored(fields, tensors))
        return classifier

    def _adopt(self, model: Model) -> None:
        super()._adopt(model)
        schema = self.schema_
        self.n_iter_ = self._scorer.rounds
        self.n_features_in_ = len(schema.columns)
        self.__dict__.pop("feature_names_in_", None)
        if schema.names:
            self.feature_names_in_ = np.array(schema.names, object)

    def _own_params(self) -> dict[str, Any]:
        """A subclass may have other parameters, so these are read as attributes."""
        return {name: getattr(self, name) for name in self._public_class()._get_param_names()}

    @classmethod
    def _public_class(cls) -> type["Classifier"]:
        """The class of ours that this is, or that a user's class derives from."""
        return next(parent for parent in cls.__mro__ if "_kind" in vars(parent))

    @property
    def _scorer(self) -> OwnScorer:
        scorer = self._fitted().scorer
        assert isinstance(scorer, OwnScorer)
        return scorer

    def _outputs(self, X: Any, *, may_be_empty: bool = False) -> Outputs:
        table = self._table(X, may_be_empty=may_be_empty)
        is_few = table.shape[0] <= FEW_ROWS and isinstance(X, ndarray) and self.device in ("auto", "cpu")
        return self._model.outputs(table, _CPU if is_few else device_of(self.device, table))

    def _table(self, X: Any, *, may_be_empty: bool = False) -> Table | Tensor:
        table = self._checked(X) if isinstance(X, Table) else self._read(X)
        if not (table.shape[0] or may_be_empty):
            raise ValueError("X has no rows")
        return table

    def _as_table(self, X: Any) -> Table | Tensor:
        return self._table(X)

    def _checked(self, table: Table) -> Table:
        self._scorer.require_fitting(table)
        if table.unread:
            table.require_read(self._needed_columns())
        return table

    def _needed_columns(self) -> list[int]:
        """Their places."""
        if self._needs_only_its_voters() and self.n_iter_:
            return np.flatnonzero(self.feature_importances_).tolist()
        return list(range(self.n_features_in_))

    def _needs_only_its_voters(self) -> bool:
        return self._scorer.picked is not None

    def _read(self, X: Any) -> Table | Tensor:
        scorer = self._scorer
        schema = scorer.schema
        given = as_sheet(X, schema.names)
        if isinstance(given, Sheet) and given.names and schema.names and scorer.picked is not None:
            given = given.picked(schema.names, scorer.picked)
        self._check_as_scikit_learn_does(X, given)
        return read_by(schema, given)

    def _check_as_scikit_learn_does(self, X: Any, given: Sheet | Tensor) -> None:
        """Its users know its messages. It reads only a frame's names, and only if they are all text."""
        names = given.names if isinstance(given, Sheet) else None
        width = given.shape[1]
        if names == self.schema_.names and width == self.n_features_in_:
            return
        if not names:
            validate_data(self, np.empty((0, width)), reset=False, skip_check_array=True)
        elif is_frame(X) and names == frame_names(X) and all(map(str.isascii, names)):
            validate_data(self, X, reset=False, skip_check_array=True)

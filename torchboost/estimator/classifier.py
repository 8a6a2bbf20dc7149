"""The scikit-learn classifier."""

import math
import warnings
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import torch
from numpy import ndarray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted, validate_data
from torch import Tensor
from torch.distributed import ProcessGroup

from ..boosting.driver import Interrupted
from ..boosting.game.result import BoostResult
from ..runtime.checkpoint import fingerprint
from ..runtime.devices import device_of
from ..runtime.files import PathLike
from ..runtime.inputs import require_number
from ..runtime.shards import Shards
from ..runtime.sums import ordered_sum
from ..tables import targets
from ..tables.columns import Table, as_table
from ..tables.encoding import Encoder
from . import operating, saving, training
from .class_limits import ClassLimits, decide, fit_limits
from .costs import cost_matrices, one_matrix
from .models import GameModel, LogisticModel
from .sweep import CostSweep, confusion_of, summarize

_HOLDOUT, _LARGEST_HOLDOUT = 0.25, 0.6


class BoostClassifier(ClassifierMixin, BaseEstimator):
    """Boosted trees with honest probabilities, a cost matrix, and error limits that hold on new data.

    Args:
        costs: A matrix `[predicted, true]` in the order of `classes_`, or `{(predicted, true): cost}`, in
            which other mistakes cost 1. It shapes the decisions, not the probabilities.
        max_fpr, max_fnr: A rate that holds on new rows with probability `confidence`; see `operating_point_`.
        max_class_error: `{label: rate}`, tuned and then checked on held-out rows; see `class_limits_`.
            Giving both `max_fpr` and `max_fnr` means the same.
        holdout: The share of rows kept out of training for those limits. By default it is a quarter, or
            up to 60% if the confidence needs that.
        pos_label: The positive class; by default the second of `classes_`.
        classes: All the labels, for when a fold may lack some.
        algorithm: "hedge" plays the pure game, on stumps unless `max_depth` is given; see `certificate_`.
        max_iter, early_stopping: At most this many trees, fewer if a held-out fifth stops improving.
        max_depth, learning_rate, l2_regularization, min_samples_leaf, max_features: By default 4, 0.1, 30,
            20 and half; with more than two classes, depth 8 and a penalty of 3; stumps have no penalty.
            Weights count as rows.
        random_state: Seeds the held-out rows and the sampled columns. None is the same as 0.
        device: "auto", "cpu" or "cuda". Results are NumPy arrays wherever the work runs.
        verbose: Whether to show a progress bar. By default it shows on a terminal.

    >>> X, y = [[0]] * 100, ["good"] * 70 + ["bad"] * 30
    >>> BoostClassifier(costs={("good", "bad"): 5}).fit(X, y).predict([[0]])
    array(['bad'], dtype='<U4')
    """

    _model: LogisticModel | GameModel
    _decision_costs: Tensor | None  # None leaves the decision to the operating point or the game
    operating_point_: operating.OperatingPoint | None
    class_limits_: ClassLimits | None

    def __init__(
        self,
        costs: Any = None,
        *,
        max_fpr: float | None = None,
        max_fnr: float | None = None,
        max_class_error: Mapping[Any, float] | None = None,
        confidence: float = 0.95,
        holdout: float | None = None,
        pos_label: Any = None,
        classes: Any = None,
        algorithm: str = "logistic",
        max_iter: int = 1000,
        early_stopping: bool = True,
        max_depth: int | None = None,
        learning_rate: float | None = None,
        l2_regularization: float | None = None,
        min_samples_leaf: float | None = None,
        max_features: float = 0.5,
        random_state: Any = None,
        device: str | torch.device = "auto",
        verbose: bool | None = None,
    ) -> None:
        self.costs = costs
        self.max_fpr = max_fpr
        self.max_fnr = max_fnr
        self.max_class_error = max_class_error
        self.confidence = confidence
        self.holdout = holdout
        self.pos_label = pos_label
        self.classes = classes
        self.algorithm = algorithm
        self.max_iter = max_iter
        self.early_stopping = early_stopping
        self.max_depth = max_depth
        self.learning_rate = learning_rate
        self.l2_regularization = l2_regularization
        self.min_samples_leaf = min_samples_leaf
        self.max_features = max_features
        self.random_state = random_state
        self.device = device
        self.verbose = verbose

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        group: ProcessGroup | None = None,
        checkpoint: PathLike | None = None,
    ) -> Self:
        """Fit on an array, a tensor or a data frame.

        With a process `group`, each rank passes its own rows and all get the same model. `checkpoint` is a
        file from which the same call resumes.
        """
        shards = Shards(group)
        with shards.together():
            seed, device, table = training.check_settings(self), device_of(self.device, X), as_table(X)
            if not len(table):
                raise ValueError("X has no rows")
            labels, weights = targets.as_labels(y, len(table)), targets.as_weights(sample_weight, len(table))
        names = table.names if isinstance(table, Table) else None
        settings = (
            saving.settings_of(self) | {"device": None, "verbose": None, "random_state": seed}
            if group
            else None
        )
        shards.require_same(
            (table.shape[1], names, fingerprint(settings)[:12]),
            "number of columns, names, and settings (by checksum)",
        )
        seen = targets.seen_classes(labels[weights > 0], shards)
        classes = seen if self.classes is None else np.unique(targets.plain(self.classes))
        present, costs = torch.from_numpy(targets.positions(seen, classes)), one_matrix(self.costs, classes)
        positive = 1 if self.pos_label is None else targets.position(self.pos_label, classes, "pos_label")
        codes = torch.from_numpy(targets.positions(np.where(weights > 0, labels, seen[0]), seen)).byte()
        data = training.Data(table, codes, torch.from_numpy(weights), len(seen), shards)
        limits = self._limits(classes, positive, present)
        held = data.hold_out(self._held_counts(data.counts(), limits, present, positive), seed)

        if self.algorithm == "hedge":
            model, interrupted = training.fit_game(
                self, data.without(held), costs[present][:, present], device, checkpoint
            )
        else:
            model, interrupted = training.fit_logistic(self, data.without(held), seed, device, checkpoint)  # type: ignore[assignment]
        self._adopt(model, classes, present, costs, positive)
        if limits:
            self._set_limits(data, held, limits, seed)
        if interrupted:
            raise Interrupted(self)
        return self

    def predict(self, X: Any, costs: Any = None) -> ndarray:
        """The label of least expected cost, or the one that the error limits call for.

        `costs` takes the place of both. It may also be `[n, k, k]`, a matrix for each row.
        """
        features = self._features(X)
        if costs is None:
            return self.classes_[self._decide(features).cpu().numpy()]
        matrices, chances = (
            cost_matrices(costs, self.classes_).to(features.device),
            self._bayes_chances(features),
        )
        if matrices.shape[:-2] not in ((), (len(chances),)):
            raise ValueError(
                f"costs has shape {list(matrices.shape)}; expected one matrix, or one for each of the "
                f"{len(chances)} rows"
            )
        decisions = (
            decide(matrices, chances) if matrices.ndim == 2 else decide(matrices, chances[:, None])[:, 0]
        )
        return self.classes_[decisions.cpu().numpy()]

    def predict_proba(self, X: Any) -> ndarray:
        """Probabilities `[n, k]`, which costs do not distort. With "hedge" they are only shares of the vote."""
        return self._chances(self._features(X)).cpu().numpy()

    def decision_function(self, X: Any) -> ndarray:
        """Scores `[n, k]` or, for two classes, `[n]`: the log odds of the second."""
        return self._scores(self._features(X)).cpu().numpy()

    def sweep(self, X: Any, y: Any, costs: Any = None, *, group: ProcessGroup | None = None) -> CostSweep:
        """What the decisions for each of `costs [..., k, k]` (or a list of mappings) cost on held-out rows.

        Without `costs` it measures `predict` itself, under `costs_`. It warns about settings at which the
        best constant prediction does as well.
        """
        shards = Shards(group)
        with shards.together():
            features, count = self._features(X), len(self.classes_)
            truth = torch.from_numpy(targets.positions(targets.as_labels(y, len(features)), self.classes_))
            matrices = torch.from_numpy(self.costs_) if costs is None else cost_matrices(costs, self.classes_)
            if costs is None:
                confusion = confusion_of(self._decide(features), truth, count)
            else:
                chances, step = self._bayes_chances(features), max(1, 2**22 // (count * len(truth) + 1))
                parts = matrices.reshape(-1, count, count).split(step)
                confusion = torch.cat(
                    [confusion_of(decide(part, chances), truth, count) for part in parts]
                ).view(matrices.shape)
        result = summarize(
            self.classes_, matrices.numpy(), shards.sum(confusion).cpu().numpy(), self.confidence
        )
        if losing := int((~result.beats_constant).sum()):
            warnings.warn(
                f"the model does not beat the best constant prediction at {losing} of "
                f"{result.cost.size} cost setting(s)",
                stacklevel=2,
            )
        return result

    def certify(self, X: Any, y: Any, *, max_fpr: float | None = None, max_fnr: float | None = None) -> Self:
        """Set `operating_point_` on rows that you kept out of training, for one of the two rates."""
        features = self._features(X)
        if (max_fpr is None) == (max_fnr is None) or len(self.classes_) != 2:
            raise ValueError("certify takes either max_fpr or max_fnr, and needs two classes")
        rate, protected = ("fpr", 1 - self._positive) if max_fnr is None else ("fnr", self._positive)
        require_number(self.confidence, "confidence", 0, 1)
        limit = require_number(max_fpr if max_fnr is None else max_fnr, f"max_{rate}", 0, 1)
        truth = targets.positions(targets.as_labels(y, len(features)), self.classes_)
        self.operating_point_ = operating.certify(
            self._scores(features).cpu().numpy(), truth, protected, rate, limit, self.confidence
        )
        self._decision_costs = self.class_limits_ = None
        return self

    def save(self, path: PathLike) -> None:
        """Write one file for `torchboost.load`, with the bins, categories, labels, costs and threshold."""
        check_is_fitted(self)
        saving.save(self, path)

    @property
    def feature_importances_(self) -> ndarray:
        """Each feature's share of the gain of all the splits (with "hedge", of their votes)."""
        check_is_fitted(self)
        gains = self._model.gains
        return (gains / ordered_sum(gains).clamp(min=1e-300)).numpy()

    @property
    def certificate_(self) -> BoostResult | None:
        """With `algorithm="hedge"`, the game's result on the rows that it was trained on."""
        check_is_fitted(self)
        return self._model.result if isinstance(self._model, GameModel) else None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _adopt(
        self,
        model: LogisticModel | GameModel,
        classes: ndarray,
        present: Tensor,
        costs: Tensor,
        positive: int,
    ) -> None:
        self._model, self._present, self._positive = model, present, positive
        self.classes_, self.costs_, self.n_iter_ = classes, costs.numpy(), model.rounds
        self._decision_costs = None if isinstance(model, GameModel) else costs
        self.operating_point_ = self.class_limits_ = None
        self.n_features_in_ = len(model.binning.edges)
        self.__dict__.pop("feature_names_in_", None)
        if model.binning.names:
            self.feature_names_in_ = np.array(model.binning.names, object)

    def _limits(self, classes: ndarray, positive: int, present: Tensor) -> dict[int, float]:
        """The limit on the error of each class that has one."""
        if not isinstance(self.max_class_error, Mapping | None):
            raise ValueError(f"max_class_error is {self.max_class_error!r}; expected {{label: rate}}")
        limits = {
            targets.position(label, classes, "max_class_error"): require_number(
                rate, f"max_class_error[{label!r}]", 0, 1
            )
            for label, rate in (self.max_class_error or {}).items()
        }
        for name, protected in ("max_fpr", 1 - positive), ("max_fnr", positive):
            if (rate := getattr(self, name)) is not None:
                if len(classes) != 2:
                    raise ValueError(
                        f"{name} needs two classes, but y has {len(classes)}; use max_class_error"
                    )
                limits[protected] = min(limits.get(protected, 1), require_number(rate, name, 0, 1))
        if absent := [label for label in limits if label not in present]:
            raise ValueError(f"max_class_error limits {classes.tolist()[absent[0]]!r}, but y has no such row")
        return dict(sorted(limits.items()))

    def _single_rate(self, limits: dict[int, float], positive: int) -> tuple[int, str, float] | None:
        if len(limits) != 1 or self.max_class_error:
            return None
        ((protected, limit),) = limits.items()
        return protected, "fnr" if protected == positive else "fpr", limit

    def _held_counts(
        self, counts: list[int], limits: dict[int, float], present: Tensor, positive: int
    ) -> list[int]:
        """The same share of every class, so that the probabilities stay honest."""
        share = _HOLDOUT if self.holdout is None else require_number(self.holdout, "holdout", 0, 1)
        if not limits:
            return [0] * len(counts)
        if single := self._single_rate(limits, positive):
            protected, rate, limit = single
            needed, rows = operating.rows_needed(limit, self.confidence), counts[protected]
            if self.holdout is None:
                share = min(max(share, needed / rows), _LARGEST_HOLDOUT)
            if (spared := min(round(share * rows), rows - 1)) < needed:
                shortage = operating.shortage(rate, limit, self.confidence, spared)
                raise ValueError(
                    f"{shortage} ({share:.0%} of {rows}); add rows, raise holdout, or relax the limit or the confidence"
                )
        wanted = [min(round(share * count), count - 1) for count in counts]
        if short := [rows for label, rows in zip(present.tolist(), wanted) if label in limits and rows < 2]:
            raise ValueError(
                f"a class with a limit has {short[0]} held-out row(s), and needs one to tune on and one "
                "to check; add rows"
            )
        return wanted

    def _set_limits(self, data: training.Data, held: Tensor, limits: dict[int, float], seed: int) -> None:
        shards, rest = data.shards, data.without(~held)
        features, sizes = self._encoded(data.table[held.numpy()], warn=False), shards.share(int(held.sum()))
        truth = shards.join(self._present[data.labels[held].long()], sizes)
        if single := self._single_rate(limits, self._positive):
            scores = shards.join(self._scores(features), sizes).cpu().numpy()
            self.operating_point_, self._decision_costs = (
                operating.certify(scores, truth.numpy(), *single, self.confidence),
                None,
            )
            return
        chances = shards.join(self._chances(features).T, sizes).T.cpu()
        checked = (
            shards.join(
                rest.hold_out([math.ceil(count / 2) for count in rest.counts()], seed + 2)[held].long(), sizes
            )
            > 0
        )
        parts = (chances[~checked], truth[~checked]), (chances[checked], truth[checked])
        self._decision_costs, self.class_limits_ = fit_limits(
            *parts, limits, torch.from_numpy(self.costs_), self.classes_, self.confidence
        )
        if not self.class_limits_.met:
            warnings.warn(
                f"the error limits are not met on held-out rows:\n{self.class_limits_}", stacklevel=3
            )

    def _features(self, X: Any) -> Tensor:
        check_is_fitted(self)
        table = as_table(X, self._model.binning.categories)
        if not len(table) and not isinstance(X, Table):  # a command's rank may hold no test row
            raise ValueError("X has no rows")
        if not isinstance(X, Table):  # scikit-learn's own messages about names and widths
            validate_data(
                self,
                X if isinstance(table, Table) and table.names else np.empty((0, table.shape[1])),
                reset=False,
                skip_check_array=True,
            )
        return self._encoded(table)

    def _encoded(self, table: Table | Tensor, warn: bool = True) -> Tensor:
        return (
            Encoder(self._model.binning.categories)
            .transform(table, warn=warn)
            .to(device_of(self.device, table))
        )

    def _spread(self, values: Tensor, absent: float) -> Tensor:
        """Columns for the classes that training saw, among columns for all."""
        return values.new_full((len(values), len(self.classes_)), absent).index_copy_(
            1, self._present.to(values.device), values
        )

    def _chances(self, features: Tensor) -> Tensor:
        return self._spread(self._model.probabilities(features), 0)

    def _bayes_chances(self, features: Tensor) -> Tensor:
        if isinstance(self._model, GameModel):
            raise ValueError(
                "with algorithm='hedge' the votes are not probabilities, so other costs need another "
                "fit; torchboost.boost plays many at once"
            )
        return self._chances(features)

    def _scores(self, features: Tensor) -> Tensor:
        scores = self._spread(self._model.scores(features), -torch.inf)
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores

    def _decide(self, features: Tensor) -> Tensor:
        if self._decision_costs is not None:
            return decide(self._decision_costs, self._chances(features))
        scores = self._scores(features)
        if self.operating_point_ is not None:
            return torch.from_numpy(self.operating_point_.decide(scores.cpu().numpy()))
        return (scores > 0).long() if scores.ndim == 1 else scores.argmax(1)

"""From a classifier's parameters and a table to a fitted model."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from ..boosting.driver import Run
from ..data import targets
from ..data.columns import Table, stacked, training_table
from ..data.frames import frame_names, is_frame
from ..data.groups import Groups
from ..runtime.checkpoint import fingerprint
from ..runtime.files import PathLike
from ..runtime.shards import Shards
from . import parameters
from .training.data import Data
from ..decisions.decision import plain_decision
from .error_limits import ErrorLimits
from .model import Labels, Model, Stakes
from .repeats import with_copies_together
from .scorers import Trained
from .training.settings import Running

Trainer: TypeAlias = Callable[[Data, Stakes], Trained]


class Given(NamedTuple):
    """The arguments of `fit`."""

    X: Any
    y: Any
    sample_weight: Any
    X_val: Any
    y_val: Any
    groups: Any
    groups_val: Any

    def has_validation(self) -> bool:
        if (self.X_val is None) != (self.y_val is None):
            raise ValueError("X_val and y_val go together; pass both, or neither")
        if self.groups_val is not None and (self.X_val is None or self.groups is None):
            raise ValueError("groups_val needs both X_val and groups")
        return self.X_val is not None


class Fitted(NamedTuple):
    """After Ctrl-C the model is the work so far, with its error limits set all the same."""

    model: Model
    interrupted: bool


def fit(
    params: dict[str, Any],
    trainer_for: Callable[[dict[str, Any], Running], Trainer],
    given: Given,
    shards: Shards,
    checkpoint: PathLike | None,
) -> Fitted:
    with shards.together():
        running = Running.of(params, given.X, checkpoint)
        train = trainer_for(params, running)
        _refuse_ambiguous_positions(params.get("monotonic_cst"), given.X)
    table = training_table(given.X, shards, literal=params.get("algorithm") == "pool")
    with shards.together():
        rows = len(table)
        if not rows:
            raise ValueError("X has no rows")
        if given.has_validation():
            table = stacked(table, given.X_val)
    if shards.count > 1:
        _require_same_job(table, params | {"verbose": None, "random_state": running.seed}, given, shards)
    data, seen = as_data(table, rows, given, shards)
    labels = Labels.of(seen, params["classes"], params["pos_label"], given.y)
    prices = labels.prices(params["costs"], params["fp_cost"], params["fn_cost"]).one()
    limits = ErrorLimits.of(params, labels, prices)
    training, held = limits.split(with_copies_together(data, table), labels, running.seed)

    trained = train(training, Stakes.of(labels, prices.matrices))
    decision = plain_decision(trained.scorer, prices.matrices)
    model = Model(labels, prices.matrices, trained.scorer, decision, prices.actions, trained.rows)
    with Run(progress=False, shards=shards) as run:  # this puts off Ctrl-C, so that no model lacks its limits
        if held is not None:
            outputs = model.outputs(table[(held.weights > 0).numpy()], running.device, warn=False)
            model = model.deciding_by(limits.decision(model, held, outputs, running.seed))
    return Fitted(model, run.should_stop() or trained.interrupted)


def as_data(
    table: Any, rows: int, given: Given, shards: Shards, seen: ndarray | None = None
) -> tuple[Data, ndarray]:
    """The `table` has the `rows` of X, and then those of X_val. The classes that are `seen` come back too."""
    more_rows = len(table) - rows
    with shards.together():
        targets.require_rows_in_step(
            given.X, y=given.y, sample_weight=given.sample_weight, groups=given.groups
        )
        targets.require_rows_in_step(given.X_val, "X_val", y_val=given.y_val, groups_val=given.groups_val)
        labels = targets.as_labels(given.y, rows)
        weights = targets.as_weights(given.sample_weight, rows)
        more_labels = (
            targets.as_labels(given.y_val, more_rows, "X_val", "y_val") if given.has_validation() else None
        )
    if seen is None:
        seen = targets.seen_classes(labels[weights > 0], shards)
    with shards.together():
        codes = targets.positions(np.where(weights > 0, labels, seen[0]), seen)
        if more_labels is not None:
            codes = np.append(codes, targets.positions(more_labels, seen, "y_val"))
            weights = np.append(weights, np.zeros(more_rows, np.float32))
    if more_labels is not None and not sum(shards.share(more_rows)):
        raise ValueError("X_val has no rows")
    data = Data(
        table=table,
        labels=torch.from_numpy(codes).byte(),
        weights=torch.from_numpy(weights),
        classes=len(seen),
        shards=shards,
        groups=None
        if given.groups is None
        else Groups.of(given.groups, rows, shards, more_rows, given.groups_val),
        validation=None if more_labels is None else torch.arange(len(codes)) >= rows,
    )
    return data, seen


def _refuse_ambiguous_positions(constraints: Any, X: Any) -> None:
    if not hasattr(constraints, "items") or not is_frame(X):
        return
    names = frame_names(X)
    for key, _ in constraints.items():
        if not isinstance(key, str) and key in names and names.index(key) != key:
            raise ValueError(
                f"monotonic_cst has the key {key!r}, which may be a position or the name of another column; name "
                "the columns of X with text"
            )


def _require_same_job(table: Table | Tensor, params: dict[str, Any], given: Given, shards: Shards) -> None:
    names = table.names if isinstance(table, Table) else None
    checksum = fingerprint(
        parameters.as_json(params), given.X_val is None, given.groups is None, given.groups_val is None
    )[:12]
    shards.require_same(
        (table.shape[1], names, checksum), "number of columns, names, and settings (by checksum)"
    )

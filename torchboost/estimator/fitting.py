"""From a classifier's parameters and a table to a fitted model."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import torch
from torch import Tensor

from ..boosting.driver import Run
from ..runtime.checkpoint import fingerprint
from ..runtime.files import PathLike
from ..runtime.inputs import MAX_CLASSES
from ..runtime.shards import Shards
from ..tables import targets
from ..tables.columns import Table, as_table
from ..tables.data import Data
from . import parameters
from .costs import one_matrix
from .decision import plain_decision
from .error_limits import ErrorLimits
from .model import Labels, Model, Stakes
from .scorers import Trained
from .settings import Running

Trainer: TypeAlias = Callable[[Data, Stakes], Trained]


class Fitted(NamedTuple):
    """After Ctrl-C the model is the work so far, with its error limits set all the same."""

    model: Model
    interrupted: bool


def fit(
    params: dict[str, Any],
    trainer_for: Callable[[dict[str, Any], Running], Trainer],
    X: Any,
    y: Any,
    sample_weight: Any,
    shards: Shards,
    checkpoint: PathLike | None,
) -> Fitted:
    with shards.together():
        running = Running.of(params, X, checkpoint)
        train = trainer_for(params, running)
        table = as_table(X)
        if not len(table):
            raise ValueError("X has no rows")
        given_labels = targets.as_labels(y, len(table))
        weights = targets.as_weights(sample_weight, len(table))
    if shards.count > 1:
        _require_same_job(table, params | {"verbose": None, "random_state": running.seed}, shards)

    seen = targets.seen_classes(given_labels[weights > 0], shards)
    labels = _labels(params, seen)
    codes = targets.positions(np.where(weights > 0, given_labels, seen[0]), seen)
    data = Data(table, torch.from_numpy(codes).byte(), torch.from_numpy(weights), len(seen), shards)
    costs = one_matrix(params["costs"], labels.classes)
    limits = ErrorLimits.of(params, labels)
    held = data.hold_out(limits.held_counts(data.counts(), labels), running.seed)

    trained = train(data.without(held), Stakes.of(labels, costs))
    model = Model(labels, costs, trained.scorer, plain_decision(trained.scorer, costs))
    with Run(progress=False, shards=shards) as run:  # this puts off Ctrl-C, so that no model lacks its limits
        if limits.by_class:
            kept = limits.decision(model, data, held, running.seed, running.device)
            model = dataclasses.replace(model, decision=kept)
    return Fitted(model, run.should_stop() or trained.interrupted)


def _labels(params: dict[str, Any], seen: np.ndarray) -> Labels:
    given = params["classes"]
    classes = seen if given is None else np.unique(targets.plain(given))
    if len(classes) > MAX_CLASSES:
        raise ValueError(f"classes has {len(classes):,} labels, and the limit is {MAX_CLASSES}")
    present = torch.from_numpy(targets.positions(seen, classes))
    if params["pos_label"] is None:
        return Labels(classes, present, positive=1)
    return Labels(classes, present, targets.position(params["pos_label"], classes, "pos_label"))


def _require_same_job(table: Table | Tensor, params: dict[str, Any], shards: Shards) -> None:
    names = table.names if isinstance(table, Table) else None
    checksum = fingerprint(parameters.as_json(params))[:12]
    shards.require_same(
        (table.shape[1], names, checksum), "number of columns, names, and settings (by checksum)"
    )

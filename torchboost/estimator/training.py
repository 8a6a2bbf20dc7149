"""From a table to a fitted model: which rows are used for what, the default recipe, and the run itself."""

import dataclasses
import math
import numbers
import warnings
from dataclasses import dataclass
from typing import TYPE_CHECKING

import torch
from sklearn.utils import check_random_state
from torch import Tensor

from ..boosting.driver import Interrupted, Run
from ..boosting.forest_player import ForestPlayer, Recipe, Rows
from ..boosting.game.boost import boost
from ..hypotheses.binned import BinnedTable
from ..hypotheses.stumps import Stumps
from ..hypotheses.trees import Trees
from ..runtime import memory
from ..runtime.checkpoint import Checkpoint, fingerprint
from ..runtime.files import PathLike
from ..runtime.inputs import require_integer, require_number
from ..runtime.sampling import class_counts, hold_out
from ..runtime.shards import Shards
from ..runtime.sums import exact_sum
from ..tables.columns import Table
from ..tables.encoding import Encoder
from ..trees.binning import MAX_BINS, Binning, digest
from ..trees.grower import MAX_DEPTH, Grower
from .models import GameModel, LogisticModel

if TYPE_CHECKING:
    from .classifier import BoostClassifier

_VALIDATION = 0.2
_LEAST_TOTAL, _LEAST_CLASS = 200, 5  # with less weight than this, no rows are spared for early stopping


@dataclass(frozen=True)
class Data:
    """This rank's rows. Labels are 0..classes-1, and rows of weight 0 play no part."""

    table: Table | Tensor
    labels: Tensor
    weights: Tensor
    classes: int
    shards: Shards

    def without(self, rows: Tensor) -> "Data":
        return dataclasses.replace(self, weights=self.weights * ~rows)

    def counts(self) -> list[int]:
        return class_counts(self.labels, self.weights > 0, self.classes, self.shards)

    def masses(self) -> Tensor:
        return torch.stack(
            [
                exact_sum(self.weights.double() * (self.labels == label), self.shards)
                for label in range(self.classes)
            ]
        )

    def hold_out(self, wanted: list[int], seed: int) -> Tensor:
        return hold_out(self.labels, self.weights > 0, wanted, seed, self.shards)

    def binned(self, device: torch.device) -> tuple[Binning, Tensor]:
        """Bin every row, by categories and edges that are learnt from those with weight."""
        encoder = Encoder.fit(self.table, self.labels, self.weights, self.classes, self.shards)
        features = encoder.transform(self.table, warn=False)
        names = self.table.names if isinstance(self.table, Table) else None
        binning = Binning.fit(features, MAX_BINS, self.shards, self.weights.to(features.device), names)
        binning = dataclasses.replace(binning, categories=encoder.categories)
        return binning, binning.apply(features, device)

    def rows(self, bins: Tensor, chosen: Tensor) -> Rows:
        if not chosen.all():
            bins = bins[:, chosen.to(bins.device)].contiguous()
        return Rows(bins, self.labels[chosen].to(bins.device), self.weights[chosen].to(bins.device))


def check_settings(model: "BoostClassifier") -> int:
    """Check the settings that shape training, and return the seed."""
    if model.algorithm not in ("logistic", "hedge"):
        raise ValueError(f"algorithm is {model.algorithm!r}; it must be 'logistic' or 'hedge'")
    if model.early_stopping not in (True, False):
        raise ValueError(f"early_stopping is {model.early_stopping!r}; it must be True or False")
    require_integer(model.max_iter, "max_iter", 1)
    require_number(model.confidence, "confidence", 0, 1)
    if model.max_features != 1:
        require_number(model.max_features, "max_features", 0, 1)
    if model.max_depth is not None:
        require_integer(model.max_depth, "max_depth", 1, MAX_DEPTH)
    for name in "learning_rate", "l2_regularization", "min_samples_leaf":
        if getattr(model, name) is not None:
            require_number(getattr(model, name), name, 0, closed=name != "learning_rate")
    if model.random_state is None or isinstance(model.random_state, numbers.Integral):
        return require_integer(model.random_state or 0, "random_state", 0, 2**32 - 1)
    return int(check_random_state(model.random_state).randint(2**31))


def fit_logistic(
    model: "BoostClassifier", data: Data, seed: int, device: torch.device, checkpoint: PathLike | None
) -> tuple[LogisticModel, bool]:
    """Also says whether Ctrl-C cut the run short."""
    masses, counts, shards = data.masses(), data.counts(), data.shards
    if (mean := float(masses.sum()) / sum(counts)) < 0.1:
        warnings.warn(
            f"sample weights count as rows, and these average {mean:.2g}, so the model will learn "
            "little; scale them to a mean of 1",
            stacklevel=3,
        )
    stopping = (
        model.early_stopping
        and masses.sum() >= _LEAST_TOTAL
        and min(float(masses.min()), *counts) >= _LEAST_CLASS
    )
    held = data.hold_out([round(count * _VALIDATION) * bool(stopping) for count in counts], seed + 1)
    training = data.without(held)
    binning, bins = training.binned(device)
    with shards.together():
        train, validation = data.rows(bins, training.weights > 0), data.rows(bins, held) if stopping else None
        require_rows(train, shards)
    recipe, prior = (
        _recipe(model, data.classes, len(bins), float(masses.sum()), seed),
        masses.log().to(device),
    )
    start = (prior[1:] - prior[:1]) if data.classes == 2 else prior - prior.logsumexp(0)
    job = ""
    if checkpoint is not None:
        marks = data.labels.to(device) + 256 * (
            data.weights.view(torch.int32).to(device).long() * 2 + held.to(device)
        )
        job = fingerprint(recipe, binning.edges, digest(bins, marks, shards))
    del bins
    with shards.together():
        grower = Grower(train.bins, binning.width, recipe.depth, len(start), 1, 1, shards)
        advice = "lower max_depth or max_features"
        memory.require(
            grower.scratch(recipe.features),
            memory.budget(None, device),
            f"a tree of depth {recipe.depth}",
            advice,
        )
    log = Checkpoint(checkpoint, job, device, shards)
    with Run(rounds=model.max_iter, progress=model.verbose, checkpoint=log, shards=shards) as run:
        log.follow_format_1("trees")
        player = ForestPlayer(
            train, validation, width=binning.width, start=start, recipe=recipe, shards=shards, memo=run.memo
        )
        fitted = LogisticModel(binning, start.cpu(), *run.play(player, model.max_iter))
    return fitted, run.should_stop()


def fit_game(
    model: "BoostClassifier", data: Data, costs: Tensor, device: torch.device, checkpoint: PathLike | None
) -> tuple[GameModel, bool]:
    hypotheses, labels = game_class(data, model.max_depth or 1, device)
    try:
        result, interrupted = (
            boost(
                hypotheses,
                labels,
                costs,
                rounds=model.max_iter,
                checkpoint=checkpoint,
                progress=model.verbose,
            ),
            False,
        )
    except Interrupted as stop:
        result, interrupted = stop.result, True
    fields, tensors = GameModel(result).saved()
    return GameModel.restored(fields, {name: tensor.cpu() for name, tensor in tensors.items()}), interrupted


def game_class(data: Data, depth: int, device: torch.device) -> tuple[Stumps | Trees, Tensor]:
    """Stumps or trees on the rows that have weight, and those rows' labels."""
    binning, bins = data.binned(device)
    with data.shards.together():
        rows = require_rows(data.rows(bins, data.weights > 0), data.shards)
    table = BinnedTable(binning, rows.bins, data.shards)
    return Stumps._on(table) if depth == 1 else Trees._on(table, depth), rows.labels


def require_rows(rows: Rows, shards: Shards) -> Rows:
    if not len(rows.labels):
        raise ValueError(f"rank {shards.rank} is left with no row to train on; use fewer ranks")
    return rows


def _recipe(model: "BoostClassifier", classes: int, features: int, total: float, seed: int) -> Recipe:
    def given(value: float | None, default: float) -> float:
        return float(default if value is None else value)

    binary = classes == 2
    return Recipe(
        depth=int(model.max_depth or (4 if binary else 8)),
        step=given(model.learning_rate, 0.1),
        penalty=given(
            model.l2_regularization, 0 if model.max_depth == 1 else 30 if binary else 3
        ),  # stumps need none
        least_leaf=given(
            model.min_samples_leaf, min(20, total / (5 * classes))
        ),  # a tiny table must still split
        features=max(min(features, 8), math.ceil(features * model.max_features)),
        seed=seed,
    )

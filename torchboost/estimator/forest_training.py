"""`algorithm="logistic"`: which rows are held out for early stopping, the default recipe, and the run."""

import math
import warnings

import torch
from torch import Tensor

from ..boosting.driver import Run
from ..boosting.forest_player import ForestPlayer, Recipe, memory_needed
from ..runtime import memory
from ..runtime.checkpoint import Checkpoint, fingerprint
from ..tables.data import Data
from ..trees.binning import Binning, digest
from .model import Stakes
from .rows import chosen_rows
from .scorers import ForestScorer, Trained
from .settings import Settings

_VALIDATION = 0.2
_LEAST_TOTAL = 200
_LEAST_CLASS = 5


def fit_forest(settings: Settings, data: Data, stakes: Stakes) -> Trained:
    masses = data.masses()
    counts = data.counts()
    _warn_of_light_weights(float(masses.sum()) / sum(counts))
    stopping = settings.early_stopping and _can_spare_rows(data)
    held = data.hold_out(
        [round(count * _VALIDATION) if stopping else 0 for count in counts], settings.seed + 1
    )
    training = data.without(held)
    training.require_rows()

    binning, bins = training.binned(settings.device, settings.bins)
    recipe = _recipe(settings, data.classes, len(bins), float(masses.sum()))
    with data.shards.together():
        needed = memory_needed(bins.shape, binning.width, data.classes, recipe)
        available = memory.budget(None, settings.device)
        memory.require(
            needed, available, f"a tree of depth {recipe.depth}", "lower max_depth or max_features"
        )
    job = "" if settings.checkpoint is None else _job(recipe, binning, bins, data, held)
    train = chosen_rows(data, bins, training.weights > 0)
    validation = chosen_rows(data, bins, held) if stopping else None
    del bins

    log_prior = masses.log().to(settings.device)
    start = log_prior[1:] - log_prior[:1] if data.classes == 2 else log_prior - log_prior.logsumexp(0)
    checkpoint = Checkpoint(settings.checkpoint, job, settings.device, data.shards)
    with Run(
        rounds=settings.max_iter, progress=settings.progress, checkpoint=checkpoint, shards=data.shards
    ) as run:
        player = ForestPlayer(
            train,
            validation,
            width=binning.width,
            start=start,
            recipe=recipe,
            shards=data.shards,
            memo=run.memo,
        )
        fitted = run.play(player, settings.max_iter, stretch="trees")
    return Trained(ForestScorer(binning, start.cpu(), fitted.forest, fitted.gains), run.should_stop())


def _can_spare_rows(data: Data) -> bool:
    """Whether there is enough weight, in all and in each class, to hold some rows out of training."""
    masses = data.masses()
    return float(masses.sum()) >= _LEAST_TOTAL and min(float(masses.min()), *data.counts()) >= _LEAST_CLASS


def _warn_of_light_weights(mean: float) -> None:
    if mean < 0.1:
        warnings.warn(
            f"sample weights count as rows, and these average {mean:.2g}, so the model will learn "
            "little; scale them to a mean of 1",
            stacklevel=4,
        )


def _recipe(settings: Settings, classes: int, features: int, total_weight: float) -> Recipe:
    def given(value: float | None, default: float) -> float:
        return float(default if value is None else value)

    depth = settings.max_depth or (4 if classes == 2 else 8)
    penalty = 30 if classes == 2 else 3
    least_leaf = min(20, total_weight / (5 * classes))  # a tiny table must still split
    return Recipe(
        depth=depth,
        step=given(settings.learning_rate, 0.1),
        penalty=given(settings.l2_regularization, 0 if depth == 1 else penalty),  # stumps need none
        least_leaf=given(settings.min_samples_leaf, least_leaf),
        features=max(min(features, 8), math.ceil(features * settings.max_features)),
        seed=settings.seed,
    )


def _job(recipe: Recipe, binning: Binning, bins: Tensor, data: Data, held: Tensor) -> str:
    weight_bits = data.weights.view(torch.int32).long()
    marks = data.labels + 256 * (2 * weight_bits + held)
    return fingerprint(recipe, binning.edges, digest(bins, marks.to(bins.device), data.shards))

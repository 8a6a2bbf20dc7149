"""How many forests `algorithm="logistic"` grows, and of what trees."""

import math
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ...boosting.forest.player import Recipe
from ...decisions.labels import Labels
from ...forest.binning import Binning
from ...forest.monotone import monotone_directions
from .settings import Settings

_FOLDS = 5
_MOST_BAG_ROWS = 50_000
_MOST_BAG_CELLS = 5_000_000  # rows x features x scores
_MOST_BAG_CLASSES = 10
_DEPTHS = {50_000: 4, 500_000: 6, math.inf: 8}  # of one forest for two classes, up to each number of rows


class Family(NamedTuple):
    name: str
    depth: int
    step: float
    penalty: float
    least_leaf: float = 20
    is_random: bool = False


FAMILIES = (
    Family("shallow trees", depth=2, step=0.05, penalty=3),
    Family("deep trees", depth=6, step=0.05, penalty=10),
    Family("random trees", depth=6, step=0.05, penalty=1, least_leaf=2, is_random=True),
)


class Size(NamedTuple):
    """The size of the training data, on all ranks."""

    rows: int
    weight: float
    features: int
    classes: int


def folds_of_a_bag(settings: Settings, size: Size) -> int:
    """Return the number of folds of the bag, or 1 for a single forest."""
    if settings.bags is not None:
        return settings.bags
    if not settings.early_stopping or settings.max_depth or settings.min_samples_leaf is not None:
        return 1
    cells = size.rows * size.features * (1 if size.classes == 2 else size.classes)
    is_small = size.rows <= _MOST_BAG_ROWS and cells <= _MOST_BAG_CELLS and size.classes <= _MOST_BAG_CLASSES
    return _FOLDS if is_small else 1


def single_family(settings: Settings, size: Size) -> Family:
    usual_depth = next(depth for rows, depth in _DEPTHS.items() if size.rows <= rows)
    depth = settings.max_depth or (usual_depth if size.classes == 2 else 8)
    penalty = 30 if size.classes == 2 else 3
    return Family("tree", depth, step=0.1, penalty=0 if depth == 1 else penalty)  # stumps need no penalty


def families_of_a_bag(settings: Settings, size: Size) -> tuple[Family, ...]:
    if settings.max_depth:
        return (single_family(settings, size),)
    if size.classes == 2:
        return FAMILIES
    return tuple(family._replace(step=2 * family.step) for family in FAMILIES)


def recipe_of(
    family: Family, settings: Settings, size: Size, signs: Tensor | None, draws: Tensor | None
) -> Recipe:
    def given(value: float | None, default: float) -> float:
        return float(default if value is None else value)

    least_leaf = min(family.least_leaf, size.weight / (5 * size.classes))  # a tiny table must still split
    return Recipe(
        depth=family.depth,
        step=given(settings.learning_rate, family.step),
        penalty=given(settings.l2_regularization, family.penalty),
        least_leaf=given(settings.min_samples_leaf, least_leaf),
        features=max(min(size.features, 8), math.ceil(size.features * settings.max_features)),
        seed=settings.seed,
        name=family.name,
        draws=draws if family.is_random else None,
        signs=signs,
    )


def thresholds_to_draw(binning: Binning, bins: Tensor) -> Tensor:
    """Return `Recipe.draws`. The threshold 0, which parts blanks from the rest, is drawn only where there are any."""
    first = (bins.amin(1) > 0).long().cpu()
    last = (binning.edges < torch.inf).sum(1)
    return torch.stack([first, (last + 1 - first).clamp(min=1)], 1)


def monotone_signs(constraints: Any, binning: Binning, labels: Labels) -> Tensor | None:
    """Return `monotonic_cst` as `Recipe.signs`, which are about the second class."""
    signs = monotone_directions(constraints, binning, "monotonic_cst")
    if not signs.any():
        return None
    if len(labels.seen) != 2:
        raise ValueError(f"monotonic_cst needs two classes, but y has {len(labels.seen)}")
    return signs * (1 if labels.positive_among_seen else -1)

"""Learners that ignore the features. Whatever they can promise, no booster can improve."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from ...games.coins import as_error_pairs
from ...games.costs import as_objectives, class_errors
from ...games.solve import solve_game
from ...runtime.inputs import ArrayLike, as_codes, as_float64, as_tensor
from .predictors import row_count

Fit = Callable[[Any, ArrayLike, ArrayLike, ArrayLike], Callable[[Any], Tensor]]


def die_learner(objectives: ArrayLike | None = None, z: ArrayLike | None = None) -> Fit:
    """Return a function for `WeakLearner` that rolls the same die on every point.

    By default the die is the game's optimal one, which never costs more than V(costs). Given
    `objectives [r, k, k]` and limits `z [r]`, it is the die that exceeds the limits least under the round's
    label distribution, which keeps within them whenever a die attains `z`.

    >>> from torchboost import WeakLearner, boost
    >>> boost(WeakLearner(die_learner(), [[0], [1], [2]]), [0, 1, 2], rounds=5).upper
    tensor(0.6667, dtype=torch.float64)
    """
    if (objectives is None) != (z is None):
        raise ValueError("pass objectives and z together, or neither")
    excess = None
    if objectives is not None:
        matrices, limits = as_objectives(objectives, z, "z", torch.device("cpu"))
        if limits.ndim != 1:
            raise ValueError(f"z has shape {list(limits.shape)}; expected one guarantee, [{len(matrices)}]")
        excess = matrices - limits[:, None, None]

    def fit(X: Any, y: ArrayLike, q: ArrayLike, costs: ArrayLike) -> Callable[[Any], Tensor]:
        if excess is None:
            game = as_float64(costs, "costs")
        else:
            labels = as_codes(as_tensor(y, "y"), "y").labels.cpu()
            game = (excess @ labels.bincount(as_float64(q, "q").cpu(), minlength=excess.shape[-1])).T
        die = solve_game(game).row
        return lambda X: die.expand(row_count(X), -1)

    return fit


def coin_learner(z: ArrayLike | None = None) -> Fit:
    """Return `die_learner` for two labels: it costs V(costs), or keeps within `z = (FP, FN)` if a coin can.

    >>> from torchboost import WeakLearner, boost
    >>> boost(WeakLearner(coin_learner(), [[0], [1]]), [0, 1], rounds=5).upper
    tensor(0.5000, dtype=torch.float64)
    """
    return die_learner() if z is None else die_learner(class_errors(2), as_error_pairs(z))

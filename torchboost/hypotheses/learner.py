"""Outside learners as the oracle. Nothing that they promise is trusted: every answer is measured."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..games.costs import priced
from ..runtime.inputs import ArrayLike, Coding, as_codes, as_tensor, member, require_integer, require_number
from .base import Hypotheses, Oracle, Task

Predictor = Callable[[Any], Tensor]
"""Maps features to float64 dice `[n, k]`."""

ALLOWANCE = 1e-6  # a guarantee may be exceeded by this share of the largest cost, as float32 arithmetic does


class WeakLearnerError(RuntimeError):
    """A learner raised, returned nonsense or broke its guarantee.

    `round` counts from 1. `result` is what the call would have returned after the rounds before it, and
    `ensemble` is that result's; both are None if there were no such rounds.
    """

    def __init__(self, message: str, round: int = 0) -> None:
        super().__init__(message)
        self.round = round
        self.result: Any = None

    @property
    def ensemble(self) -> Any:
        return None if self.result is None else self.result.ensemble


class WeakLearner(Hypotheses):
    """A scikit-learn classifier, or a function `fit(X, y, q, costs) -> predict`, on the features `X`.

    The function gets `X` as given here, the labels as given to the booster, a distribution `q [N]` and
    `costs [k, k]`: tensors if `X` is one, and NumPy arrays otherwise. `predict(X)` returns labels `[n]` or
    dice `[n, k]`, and must answer alike each time.

    A classifier is cloned and fitted with sample weights or, if it takes none or `resample` is set, on a
    sample drawn with `seed`. `guarantee` is the expected cost that the learner promises under every q.

    >>> from sklearn.tree import DecisionTreeClassifier
    >>> from torchboost import boost
    >>> learner = WeakLearner(DecisionTreeClassifier(max_depth=1), [[0], [1], [2], [3]])
    >>> boost(learner, [0, 1, 1, 0]).boostable
    tensor(True)
    """

    _costly = True

    def __init__(
        self, learner: Any, X: Any, *, guarantee: float | None = None, resample: bool = False, seed: int = 0
    ) -> None:
        self._is_classifier = hasattr(learner, "fit") and hasattr(learner, "predict")
        if inspect.isclass(learner) or not (self._is_classifier or callable(learner)):
            raise TypeError(
                f"learner is {learner!r}; expected a classifier instance or a function fit(X, y, q, costs)"
            )
        self._learner, self._X, self._resample = learner, X, resample
        self._guarantee = (
            None if guarantee is None else require_number(guarantee, "guarantee", 0, closed=True)
        )
        self._seed = require_integer(seed, "seed", 0, 2**32 - 1)
        self._points = row_count(X)
        self._device = X.device if isinstance(X, Tensor) else torch.device("cpu")
        if not self._points:
            raise ValueError("X has no rows")

    def __repr__(self) -> str:
        return f"WeakLearner({self._learner!r}, {self._points} rows)"

    def _oracle(self, task: Task, working_set: bool) -> "LearnerOracle":
        return LearnerOracle(self, task)

    def _scratch(self, classes: int, working_set: bool) -> tuple[int, int]:
        return 0, (16 * classes + 32) * self._points

    def _digest(self, task: Task) -> tuple[object, ...]:
        raise ValueError(
            "a run with a WeakLearner cannot have a checkpoint, because outside learners cannot be saved"
        )

    def _fit(self, task: Task, q: Tensor, costs: Tensor, generator: np.random.Generator) -> Predictor:
        if self._is_classifier:
            return _fit_classifier(self._learner, self._X, task.labels, q, costs, self._resample, generator)
        arguments = task.coding.decode(task.labels).clone(), q.clone(), costs.clone()
        predict = self._learner(
            self._X, *(arguments if isinstance(self._X, Tensor) else [part.numpy() for part in arguments])
        )
        if not callable(predict):
            raise TypeError(f"it returned a {type(predict).__name__}, not a function predict(X)")
        coding, classes = task.coding, task.classes
        return lambda X: _as_dice(predict(X), row_count(X), classes, coding)


class LearnerOracle(Oracle):
    signed = False

    def __init__(self, source: WeakLearner, task: Task) -> None:
        self.source, self.task = source, task
        self.calls = self.round = 0
        self._predictors: list[Predictor] = []
        self._generators: dict[int, np.random.Generator] = {}
        self._rounds: dict[int, int] = {}

    def respond(self, weights: Tensor, thorough: bool) -> tuple[Tensor, Tensor, None]:
        first, answers = len(self._predictors), []
        for problem, own in zip(self.problems.tolist(), weights):
            self.round = self._rounds[problem] = self._rounds.get(problem, 0) + 1
            predictor, dice = self.answer(problem, own.double() / own.sum(), self.task.costs[problem])
            if not self._predictors:
                self._first_dice = dice
            elif len(self._predictors) == 1 and not self._answers_alike():
                cause = "changed an earlier predictor's answers; each call must fit a fresh model"
                raise self.failure(problem, cause)
            self._predictors.append(predictor)
            answers.append(dice)
        return torch.arange(first, len(self._predictors), device=weights.device), torch.stack(answers), None

    def _answers_alike(self) -> bool:
        """A learner that refits one shared model would otherwise earn a certificate that its ensemble lacks."""
        return torch.allclose(
            self._predictors[0](self.source._X).to(self._first_dice), self._first_dice, atol=1e-5
        )

    def cheapest(self, costs: Tensor) -> tuple[Tensor, Tensor, bool]:
        self.task = replace(self.task, costs=costs, batch=torch.Size())
        return super().cheapest(costs)

    def answer(self, problem: int, q: Tensor, costs: Tensor) -> tuple[Predictor, Tensor]:
        """The round's hypothesis, and its dice on the training points."""
        predictor, dice = self.call(problem, q, costs)
        loss, promised = float((self.confusion(q, dice) * costs).sum()), self.source._guarantee
        if promised is not None and loss > promised + ALLOWANCE * float(costs.max()):
            raise self.failure(
                problem, f"broke its guarantee: it promised a cost of {promised:g} and had {loss:.6g}"
            )
        return predictor, dice

    def call(self, problem: int, q: Tensor, costs: Tensor) -> tuple[Predictor, Tensor]:
        self.calls += 1
        generator = self._generators.setdefault(problem, np.random.default_rng(self.source._seed))
        try:
            predictor = self.source._fit(self.task, q, costs, generator)
            return predictor, predictor(self.source._X).to(q.device)
        except Exception as error:
            raise self.failure(problem, f"failed with {type(error).__name__}: {error}") from error

    def confusion(self, q: Tensor, dice: Tensor) -> Tensor:
        """The joint probabilities `[predicted, true]`."""
        return (
            dice.new_zeros(self.task.costs.shape[1:])
            .index_add_(0, self.task.labels.long(), q[:, None] * dice)
            .T
        )

    def failure(self, problem: int, cause: str) -> WeakLearnerError:
        where = member(np.unravel_index(problem, self.task.batch)) if self.task.batch else ""
        return WeakLearnerError(f"in round {self.round}{where} the weak learner {cause}", self.round)

    def voters(self, ids: Tensor) -> "LearnerVoters":
        return LearnerVoters({index: self._predictors[index] for index in ids.tolist()})


@dataclass(frozen=True)
class LearnerVoters:
    predictors: dict[int, Predictor]

    def tally(self, X: Any, ids: Tensor, counts: Tensor, classes: int) -> Tensor:
        device = X.device if isinstance(X, Tensor) else "cpu"
        votes = torch.zeros(len(ids), row_count(X), classes, dtype=torch.float64, device=device)
        for own, indices, shares in zip(votes, ids.tolist(), counts.tolist()):
            for index, count in zip(indices, shares):
                if count and len(own):
                    own += count * self.predictors[index](X).to(device)
        return votes

    def describe(self, index: int, labels: list[str]) -> str:
        return f"the learner's answer {index}"

    def saved(self) -> tuple[dict[str, Any], dict[str, Tensor]]:
        raise ValueError(
            "this ensemble holds outside learners (WeakLearner), which cannot be saved: a model file holds "
            "only data, never code. Keep the learners yourself, and boost their predictions as a Pool"
        )


def row_count(X: Any) -> int:
    return X.shape[0] if hasattr(X, "shape") else len(X)


def _as_dice(output: ArrayLike, rows: int, classes: int, coding: Coding) -> Tensor:
    given = as_tensor(output, "its prediction")
    if given.shape == (rows, classes):
        dice = given.double()
        if not ((dice >= 0).all() and ((dice.sum(1) - 1).abs() <= 1e-4).all()):
            raise ValueError("its dice are not distributions: each row must be non-negative and add up to 1")
        return dice / dice.sum(1, keepdim=True)
    if given.shape != (rows,):
        raise ValueError(
            f"its prediction has shape {list(given.shape)}; expected labels [{rows}] or dice [{rows}, {classes}]"
        )
    codes, low, high = as_codes(given, "its prediction") if rows else (given, 0, 0)
    if high >= classes or (low < 0 and coding.kind != "sign"):
        raise ValueError(
            f"it predicted the label {high if high >= classes else low}, which is not one of y's {classes} classes"
        )
    return torch.nn.functional.one_hot(codes.long(), classes).double()


def _fit_classifier(
    template: Any,
    X: Any,
    labels: Tensor,
    q: Tensor,
    costs: Tensor,
    resample: bool,
    generator: np.random.Generator,
) -> Predictor:
    """Weigh each point by the mean cost of its errors. If its errors differ in cost, use probabilities too."""
    from sklearn.base import clone
    from sklearn.utils import _safe_indexing
    from sklearn.utils.validation import has_fit_parameter

    def plain(features: Any) -> Any:
        return features.detach().cpu().numpy() if isinstance(features, Tensor) else features

    classes, costs, truth = len(costs), costs.cpu(), labels.cpu().long().numpy()
    stakes = costs.sum(0) / (classes - 1)
    weights = q.cpu().numpy() * stakes.numpy()[truth]
    weights = weights / weights.sum() if weights.any() else q.cpu().numpy()
    model = clone(template)
    unseeded = [
        name for name, value in model.get_params().items() if name.endswith("random_state") and value is None
    ]
    model.set_params(**{name: int(generator.integers(2**31)) for name in unseeded})
    weighted = not resample and has_fit_parameter(model, "sample_weight")
    rows = np.flatnonzero(weights) if weighted else generator.choice(len(truth), len(truth), p=weights)
    if (truth[rows] == (only := int(truth[rows[0]]))).all():  # many classifiers refuse a single class
        return lambda X: _as_dice(torch.full((row_count(X),), only), row_count(X), classes, Coding())
    if weighted:
        model.fit(plain(X), truth, sample_weight=weights * len(truth))
    else:
        model.fit(_safe_indexing(plain(X), rows), truth[rows])
    relative = costs / torch.where(stakes > 0, stakes, 1)
    uneven = bool((relative > 1 + 1e-9).any()) and hasattr(model, "predict_proba")

    def predict(X: Any) -> Tensor:
        if uneven:
            labels = priced(
                relative[:, model.classes_],
                as_tensor(model.predict_proba(plain(X)), "its probabilities").double(),
            ).argmin(1)
        else:
            labels = model.predict(plain(X))
        return _as_dice(labels, row_count(X), classes, Coding())

    return predict

"""The classifier in a model file."""

import dataclasses
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from ..runtime import files
from .class_limits import ClassLimits
from .models import GameModel, LogisticModel
from .operating import OperatingPoint

if TYPE_CHECKING:
    from .classifier import BoostClassifier

_MODELS: dict[str, type[LogisticModel] | type[GameModel]] = {"logistic": LogisticModel, "hedge": GameModel}


def settings_of(model: "BoostClassifier") -> dict[str, Any]:
    """The parameters as JSON values. The device belongs to the machine, and a generator cannot be written."""
    settings = model.get_params() | {"device": "auto"}
    if isinstance(model.random_state, np.random.RandomState):
        settings["random_state"] = None
    return {name: _to_json(value) for name, value in settings.items()}


def save(model: "BoostClassifier", path: files.PathLike) -> None:
    fields, tensors = model._model.saved()
    reports = {"operating_point": model.operating_point_, "class_limits": model.class_limits_}
    fields = {
        "algorithm": "hedge" if isinstance(model._model, GameModel) else "logistic",
        "model": fields,
        "settings": settings_of(model),
        "classes": _to_json(model.classes_),
        "classes_dtype": model.classes_.dtype.str,
        "positive": model._positive,
        **{name: report and dataclasses.asdict(report) for name, report in reports.items()},
    }
    tensors |= {"classifier.present": model._present, "classifier.costs": torch.from_numpy(model.costs_)}
    if model._decision_costs is not None:
        tensors["classifier.decision_costs"] = model._decision_costs
    files.write(path, files.Content("classifier", fields, tensors))


def restore(fields: dict[str, Any], tensors: dict[str, Tensor]) -> "BoostClassifier":
    from .classifier import BoostClassifier

    model = BoostClassifier(**{name: _from_json(value) for name, value in fields["settings"].items()})
    fitted = _MODELS[fields["algorithm"]].restored(fields["model"], tensors)
    classes = np.array(fields["classes"], fields["classes_dtype"])
    model._adopt(
        fitted, classes, tensors["classifier.present"], tensors["classifier.costs"], fields["positive"]
    )
    model._decision_costs = tensors.get("classifier.decision_costs")
    model.operating_point_ = fields["operating_point"] and OperatingPoint(**fields["operating_point"])
    model.class_limits_ = fields["class_limits"] and ClassLimits(**fields["class_limits"])
    return model


def _to_json(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {"items": [[_to_json(key), _to_json(item)] for key, item in value.items()]}
    if isinstance(value, list | tuple | range):
        return [_to_json(item) for item in value]
    if isinstance(value, Tensor | np.generic) or hasattr(value, "__array__"):
        return _to_json(value.tolist() if isinstance(value, Tensor) else np.asarray(value).tolist())
    if not isinstance(value, str | int | float | None):
        raise ValueError(
            f"{value!r} cannot go into a model file; labels and settings must be text, numbers or booleans"
        )
    return value


def _from_json(value: Any) -> Any:
    if isinstance(value, dict):
        return {tuple(key) if isinstance(key, list) else key: item for key, item in value["items"]}
    return value

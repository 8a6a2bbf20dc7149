"""An estimator's parameters as JSON values, and back."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from torch import Tensor

from ..decisions.costs import by_label


def as_json(params: dict[str, Any]) -> dict[str, Any]:
    """Return the parameters as JSON values. The device and a random generator revert to their defaults."""
    params = params | {"device": "auto"}
    if isinstance(params["random_state"], np.random.RandomState):
        params["random_state"] = None
    if (labelled := by_label(params["costs"])) is not None:
        params["costs"] = labelled
    return {name: as_plain(value) for name, value in params.items()}


def from_json(values: dict[str, Any]) -> dict[str, Any]:
    return {name: _mapping(value) if isinstance(value, dict) else value for name, value in values.items()}


def as_plain(value: Any) -> Any:
    if isinstance(value, Mapping):  # JSON's keys are only text
        return {"items": [[as_plain(key), as_plain(item)] for key, item in value.items()]}
    if isinstance(value, list | tuple | range):
        return [as_plain(item) for item in value]
    if isinstance(value, Tensor):
        return value.tolist()
    if hasattr(value, "__array__"):
        return as_plain(np.asarray(value).tolist())
    if not isinstance(value, str | int | float | None):
        raise ValueError(
            f"{value!r} cannot go into a model file; labels and settings must be text, numbers or booleans"
        )
    return value


def _mapping(value: dict[str, Any]) -> dict[Any, Any]:
    return {
        tuple(key) if isinstance(key, list) else key: _mapping(item) if isinstance(item, dict) else item
        for key, item in value["items"]
    }

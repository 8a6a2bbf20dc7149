"""Opens model files of every kind."""

from typing import Any

from ..boosting.ensemble import Ensemble
from ..runtime import files


def load(path: files.PathLike) -> Any:
    """The `Ensemble` or `BoostClassifier` that was saved at `path`, on whatever device. No code is run."""
    kind, fields, tensors = files.read(path)
    if kind not in ("ensemble", "classifier"):
        raise ValueError(f"{path} is a {kind}, not a model")
    with files.damage_reported(path):
        if kind == "ensemble":
            return Ensemble._restored(fields, tensors)
        from .saving import restore

        return restore(fields, tensors)

"""Opens model files of every kind."""

from typing import Any

from ..boosting.ensemble import Ensemble
from ..runtime import files


def load(path: files.PathLike) -> Any:
    """The `Ensemble` or `BoostClassifier` that was saved at `path`, on whatever device. No code is run."""
    content = files.read(path)
    kind = content.kind
    if kind not in ("ensemble", "classifier"):
        raise ValueError(f"{path} is a {kind}, not a model")
    with files.damage_reported(path):
        if kind == "ensemble":
            return Ensemble._restored(content.fields, content.tensors)
        from .saving import restore

        return restore(content.fields, content.tensors)

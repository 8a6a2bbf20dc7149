"""Opens model files of every kind."""

from typing import Any

from ..boosting.ensemble import Ensemble
from ..boosting.vote.result import Vote
from ..runtime import files


def load(path: files.PathLike) -> Any:
    """The `Ensemble`, `Vote` or `BoostClassifier` that was saved at `path`, on the CPU. No code is run."""
    content = files.read(path)
    if content.kind not in ("ensemble", "vote", "classifier"):
        raise ValueError(f"{path} is a {content.kind}, not a model")
    with files.damage_reported(path):
        if content.kind == "ensemble":
            return Ensemble._restored(content.fields, content.tensors)
        if content.kind == "vote":
            return Vote._restored(content.fields, content.tensors)
        from .classifier import BoostClassifier  # scikit-learn is slow to import

        return BoostClassifier._restored(content.fields, content.tensors)

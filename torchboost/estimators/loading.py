"""Opens model files of every kind, and the pickles that hold them."""

from typing import Any

import torch

from ..boosting.game.result import BoostResult
from ..boosting.models.ensemble import Ensemble
from ..boosting.models.vote import Vote
from ..runtime import files

_KINDS: dict[str, Any] = {model.kind: model for model in (Ensemble, Vote, BoostResult)}


def load(path: files.PathLike) -> Any:
    """Return the `Ensemble`, `Vote` or classifier that was saved at `path`, on the CPU. No code is run."""
    content = files.read(path)
    if content.kind == "classifier":
        from .boost_classifier import BoostClassifier  # scikit-learn is slow to import

        model: Any = BoostClassifier
    elif content.kind == "rule classifier":
        from .rule_classifier import RuleClassifier

        model = RuleClassifier
    elif content.kind in _KINDS:
        model = _KINDS[content.kind]
    else:
        raise ValueError(f"{path} is a {content.kind}, not a model")
    with files.damage_reported(path):
        return model.restored(content.fields, content.tensors)


def _unpickle(packed: bytes, device: str) -> Any:
    """Open a pickled model. Pickles call this as `torchboost._unpickle`, so that name and these arguments stay."""
    content = files.from_bytes(packed, "the pickle")
    home = torch.device(device)
    if home.type == "cuda" and (home.index or 0) >= torch.cuda.device_count():
        home = torch.device("cpu")
    tensors = {name: tensor.to(home) for name, tensor in content.tensors.items()}
    return _KINDS[content.kind].restored(content.fields, tensors)

"""`torchboost describe`: a saved model in words."""

import argparse

from .. import BoostClassifier, load
from .report import Report


def run(options: argparse.Namespace) -> Report:
    model = load(options.model)
    if isinstance(model, BoostClassifier):
        model = model.vote_
    if model is None:
        raise ValueError(
            f"{options.model} holds boosted trees or a calibrated game, which are too many to read; for a model "
            "that fits on a page, use `torchboost fit --max-rules 10`"
        )
    words = model.describe()
    return Report({"description": words}, [words])

"""What `predict` and `export` share: a saved classifier, and the costs at which it decides."""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING, Any

import numpy as np

import torchboost as tb

from . import costs
from .report import Report

if TYPE_CHECKING:
    from .hypothesis_class import Classifier


def load(path: str) -> Classifier:
    model = tb.load(path)
    if not isinstance(model, tb.BoostClassifier | tb.RuleClassifier):
        raise ValueError(
            f"{path} holds a vote from torchboost.boost or fit_vote, which knows no table's columns and labels; "
            "open it with torchboost.load in Python"
        )
    return model


def positive_index(model: Classifier) -> int:
    return 1 if model.pos_label is None else model.classes_.tolist().index(model.pos_label)


def new_costs(options: argparse.Namespace, model: Classifier) -> dict[str, Any]:
    """Return the arguments for the costs that the flags give. A flag that names a column counts as 1 here."""
    return costs.one_from_flags(options, model.classes_.tolist(), dict.fromkeys(costs.columns(options), 1.0))


def choices(model: Classifier, given: dict[str, Any]) -> list[Any]:
    """Return what the model may decide at the `given` costs. --fp and --fn together replace its other actions too."""
    if given and None not in given.values():
        return list(given.get("costs", model.classes_.tolist()))
    return model.actions_.tolist()


def report_decision_rule(
    report: Report, model: Classifier, given: dict[str, Any], options: argparse.Namespace
) -> None:
    """Say which costs and error limits the decisions follow."""
    keeps_limits = not options.drop_limits and (model.operating_point_ or model.class_limits_)
    positive = positive_index(model)
    fp, fn = (positive, 1 - positive), (1 - positive, positive)
    if "costs" in given:
        (matrix,) = costs.as_array([given["costs"]])
    else:
        matrix = model.costs_.copy() if None in (options.fp, options.fn) else np.zeros((2, 2))
        for cell, cost in zip((fp, fn), given.values()):
            if cost is not None:
                matrix[cell] = cost
    if columns := costs.columns(options):
        words = {"--fp": f"{matrix[fp]:g}", "--fn": f"{matrix[fn]:g}"}
        words |= {flag: f"its row's {name!r}" for flag, name in columns.items()}
        report.say(f"A false positive costs {words['--fp']}, and a false negative {words['--fn']}.")
    elif given or not keeps_limits:
        report.say(*costs.in_words(matrix, choices(model, given)))
    if keeps_limits and given:
        report.say("The model's error limit caps these costs' decisions; with --drop-limits it would not.")
    elif keeps_limits:
        report.say("The decisions keep the model's error limits.")

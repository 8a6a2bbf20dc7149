"""What `predict` and `export` share: a saved classifier, and the costs at which it decides."""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING, Any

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


def positive_label(model: Classifier) -> Any:
    return model.classes_.tolist()[1] if model.pos_label is None else model.pos_label


def new_costs(options: argparse.Namespace, model: Classifier) -> costs.Costs | None:
    """Return the costs that the flags give, or None. --fp or --fn alone leaves the model's other costs as they are.

    A flag that names a column counts as 1 here; `costs.of_rows` has its numbers.
    """
    replaces_all = None not in (options.fp, options.fn)
    base = costs.zero_one(model.classes_.tolist()) if replaces_all else costs.of_model(model)
    return costs.one_from_flags(
        options, base, positive_label(model), dict.fromkeys(costs.columns(options), 1.0)
    )


def report_decision_rule(
    report: Report, model: Classifier, given: costs.Costs | None, options: argparse.Namespace
) -> None:
    """Say which costs and error limits the decisions follow."""
    keeps_limits = not options.drop_limits and (model.operating_point_ or model.class_limits_)
    if given and (columns := costs.columns(options)):
        positive = positive_label(model)
        (negative,) = given[positive].keys() - {positive}
        words = {"--fp": f"{given[positive][negative]:g}", "--fn": f"{given[negative][positive]:g}"}
        words |= {flag: f"its row's {name!r}" for flag, name in columns.items()}
        report.say(f"A false positive costs {words['--fp']}, and a false negative {words['--fn']}.")
    elif given or not keeps_limits:
        report.say(*costs.in_words(given or costs.of_model(model)))
    if keeps_limits and given:
        report.say("The model's error limit caps these costs' decisions; with --drop-limits it would not.")
    elif keeps_limits:
        report.say("The decisions keep the model's error limits.")

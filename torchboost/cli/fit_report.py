"""What `torchboost fit` says of its model, and of the test rows."""

import argparse
import dataclasses
from typing import Any

import numpy as np
from numpy import ndarray

from .. import BoostClassifier, RuleClassifier, Verdict
from . import columns_report
from .costs import MOST_SENTENCES, cost_columns, costs_in_words, oriented
from .report import Report, cost_in_words
from .sweep_tables import sweep_facts, tell_parts
from .tables import Labelled
from .hypothesis_class import Model

_TEST_FIGURES = "cost", "interval", "confusion", "error", "error_interval", "constant_cost", "beats_constant"


def describe(model: Model, table: Labelled, test_rows: int, options: argparse.Namespace) -> Report:
    labels = table.classes.tolist()
    importances = model.feature_importances_
    ranked = [
        (str(model.feature_names_in_[feature]), float(importances[feature]))
        for feature in np.argsort(-importances, kind="stable")
    ]
    point = model.operating_point_
    limits = model.class_limits_
    report = Report(
        {
            "model": options.output,
            "classes": labels,
            "actions": model.actions_,
            "positive": model.pos_label,
            "costs": model.costs_,
            "rounds": model.n_iter_,
            "training_rows": model.n_training_rows_,
            "operating_point": point and {name: fact for name, fact in vars(point).items() if name[0] != "_"},
            "class_limits": limits and dataclasses.asdict(limits),
            "importances": ranked,
        }
    )
    report.say(
        _size(model, table, test_rows, options),
        table.classes_in_words(),
        columns_report.split_in_words(options),
    )
    columns_report.tell(report, table)
    _tell_costs(report, model, options)
    if isinstance(model, BoostClassifier) and (game := model.certificate_):
        verdict = Verdict(int(game.verdict)).name
        figures = {"lower": game.lower, "upper": game.upper, "threshold": game.threshold}
        report.facts["certificate"] = {"verdict": verdict, **figures}
        report.say(
            f"The game on the training rows is {verdict}: its value lies between {game.lower:.4g} and "
            f"{game.upper:.4g}, and the threshold is {game.threshold:.4g}."
        )
    if isinstance(model, RuleClassifier):  # its page has the limits too
        report.facts["scorecard"] = model.describe()
        report.blocks.append(model.describe())
    else:
        if point:
            report.say(str(point))
        if limits:
            report.blocks.append(str(limits))
        if leading := [f"{name} ({share:.0%})" for name, share in ranked[:5] if share]:
            report.say(f"The features that matter most: {', '.join(leading)}.")
    if (point or limits) and options.time:
        report.say(
            "The limit was set on the latest rows before the test. It holds for later rows that are like those."
        )
    return report


def assess(report: Report, test: Any, confidence: float, options: argparse.Namespace) -> None:
    """`test` is the model's sweep of the test rows, at its own costs."""
    figures = {name: getattr(test, name) for name in _TEST_FIGURES}
    report.facts["test"] = {"rows": test.confusion.sum()} | sweep_facts(test) | figures
    report.say(
        f"On {test.confusion.sum():,} test rows the mean cost is {test.cost:.4g} ({100 * confidence:g}% "
        f"interval {test.interval[0]:.4g} to {test.interval[1]:.4g}).",
        f"Always predicting {test.constant_label.item()!r} costs {test.constant_cost:.4g}.",
        "These figures are not weighted: every row counts the same." if options.weight else "",
        "The interval takes the rows to be independent, so with groups it is too narrow."
        if options.group
        else "",
    )
    errors = ["-" if np.isnan(error) else f"{error:.1%}" for error in test.error]
    _matrix(report, "Test rows:", test.confusion, test.actions.tolist(), ["error", *errors])
    setting = "given"
    if len(test.classes) == 2:
        (rejection, miss), (alarm, hit) = oriented(test.costs, test.positive).tolist()
        setting = f"{cost_in_words(alarm - rejection)}:{cost_in_words(miss - hit)}"
    tell_parts(report, test, [setting], options.by)


def _size(model: Model, table: Labelled, test_rows: int, options: argparse.Namespace) -> str:
    noun = "rule" if isinstance(model, RuleClassifier) else "voter" if model.vote_ else "round"
    trained = model.n_training_rows_ or 0
    sentence = (
        f"{options.file}: {model.n_iter_} {noun}{'' if model.n_iter_ == 1 else 's'}, trained on {trained:,} rows x "
        f"{model.n_features_in_} features."
    )
    has_limits = model.operating_point_ or model.class_limits_
    uses = {
        "for the limits or to stop on" if has_limits else "to stop on": sum(table.data.counts())
        - trained
        - test_rows,
        "to test on": test_rows,
    }
    held = [f"{rows:,} {use}" for use, rows in uses.items() if rows]
    return f"{sentence} It held out {', and '.join(held)}." if held else sentence


def _tell_costs(report: Report, model: Model, options: argparse.Namespace) -> None:
    choices = model.actions_.tolist()
    sentences = costs_in_words(model.costs_, choices, more="The matrix below has the rest.")
    report.blocks.append("\n".join(sentences))
    if len(sentences) > MOST_SENTENCES:
        _matrix(report, "Costs:", model.costs_, choices)
    for flag, name in cost_columns(options).items():
        report.say(
            f"That is the mean of {name!r} where the error can be made. To decide by each row's own, pass {flag} to "
            "`predict` too.",
            f"{name!r} is also a feature, so --drop it if it is not known until afterwards."
            if name in model.feature_names_in_
            else "",
        )


def _matrix(report: Report, title: str, matrix: ndarray, choices: list[Any], *footer: list[str]) -> None:
    report.table(
        ["predicted \\ true", *choices[: matrix.shape[1]]],
        [*([choice, *row] for choice, row in zip(choices, matrix.tolist())), *footer],
        title,
    )

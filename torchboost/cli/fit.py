"""`torchboost fit`: a table in, a model and a report out."""

import argparse
import dataclasses
import warnings
from typing import Any

import numpy as np
from numpy import ndarray

from .. import BoostClassifier, RuleClassifier, Verdict, binary_costs, plots
from .cost_files import MOST_SENTENCES, costs_in_words, given_matrix, oriented
from .report import Report, plot_format, require_outputs, save_plot
from .tables import Labelled, find_label, ranks, read_labelled
from .voters import Model, Voters

_TEST_FIGURES = "cost", "interval", "confusion", "error", "error_interval", "constant_cost", "beats_constant"


def run(options: argparse.Namespace) -> Report:
    with ranks(options) as (shards, device):
        with shards.together():
            plot_format(options.plot)
            voters = _chosen_voters(options)
            if shards.rank == 0:
                require_outputs(
                    [options.output, options.plot, options.checkpoint], [options.file, options.costs]
                )
        table = read_labelled(options, shards)
        with shards.together():
            model = _classifier(options, voters, table, str(device))
        test = table.split(options.test_size, options.seed)
        test_rows = sum(shards.share(int(test.sum())))
        if options.plot and (len(table.classes) != 2 or not test_rows):
            raise ValueError("--plot needs two classes, and a --test-size above 0")
        weights = table.weights_without(test)
        model.fit(table.features, table.labels, weights, group=shards.group, checkpoint=options.checkpoint)
        with shards.together():
            if shards.rank == 0:
                model.save(options.output)

        report = _describe(model, table, options)
        if options.exact or options.pool:
            searched = voters.count_on(table, test, device)
            report.facts["hypotheses"] = searched
            report.say(f"The voters were chosen from {voters.counted(searched or 0)}.")
        X = table.features_of(test)
        y = table.labels[test.numpy()]
        if test_rows:
            _assess(report, model.sweep(X, y, group=shards.group), model.confidence)
        if options.plot:
            parts = shards.share((X, y))
            if shards.rank == 0:
                _plot(report, model, parts, table.positive, options.plot)
        report.say(f"The model is in {options.output}.")
        return report


def _chosen_voters(options: argparse.Namespace) -> Voters:
    voters = Voters.of(options)
    if voters.kind in ("rules", "pool"):
        chosen = "--pool" if voters.kind == "pool" else "a scorecard"
        for flag in "algorithm", "rounds":
            if getattr(options, flag) is not None:
                raise ValueError(f"--{flag} does not apply to {chosen}; leave it out")
    if options.exact and options.algorithm in (None, "logistic"):
        raise ValueError(
            "--exact needs --algorithm vote or --algorithm hedge; boosted trees are grown greedily"
        )
    return voters


def _classifier(options: argparse.Namespace, voters: Voters, table: Labelled, device: str) -> Model:
    labels = table.classes.tolist()
    limits = {
        labels[find_label(word, table.classes, "--max-error")]: rate for word, rate in options.max_error
    }
    costs = given_matrix(options, table.classes, table.positive)
    shared = {
        "max_fpr": options.max_fpr,
        "max_fnr": options.max_fnr,
        "max_class_error": limits or None,
        "confidence": options.confidence,
        "holdout": options.holdout,
        "pos_label": table.positive_label,
        "random_state": options.seed,
        "device": device,
    }
    if voters.kind in ("rules", "pool"):
        return voters.classifier(costs, **shared)
    return BoostClassifier(
        costs,
        algorithm=options.algorithm or "logistic",
        max_iter=1000 if options.rounds is None else options.rounds,
        max_depth=options.depth,
        exact=options.exact,
        bins=options.bins,
        **shared,
    )


def _counted(model: Model) -> str:
    if isinstance(model, RuleClassifier):
        return f"{model.n_iter_} rule{'' if model.n_iter_ == 1 else 's'}"
    return f"{model.n_iter_} {'voters' if model.vote_ else 'rounds'}"


def _describe(model: Model, table: Labelled, options: argparse.Namespace) -> Report:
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
            "positive": model.pos_label,
            "costs": model.costs_,
            "rounds": model.n_iter_,
            "operating_point": point and dataclasses.asdict(point),
            "class_limits": limits and dataclasses.asdict(limits),
            "importances": ranked,
        }
    )
    rows = sum(table.counts())
    report.say(
        f"{options.file}: {_counted(model)} on {rows:,} rows x {model.n_features_in_} features.",
        table.classes_in_words(),
    )
    sentences = costs_in_words(model.costs_, table.classes, more="The matrix below has the rest.")
    report.blocks.append("\n".join(sentences))
    if len(sentences) > MOST_SENTENCES:
        _matrix(report, "Costs:", model.costs_, labels)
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
        return report
    if point:
        report.say(str(point), "This threshold makes the decisions, not the costs.")
    if limits:
        report.blocks.append(str(limits))
    if leading := [f"{name} ({share:.0%})" for name, share in ranked[:5] if share]:
        report.say(f"The features that matter most: {', '.join(leading)}.")
    return report


def _assess(report: Report, test: Any, confidence: float) -> None:
    """`test` is the model's sweep of the test rows, at its own costs."""
    report.facts["test"] = {"rows": test.confusion.sum()} | {
        name: getattr(test, name) for name in _TEST_FIGURES
    }
    report.say(
        f"On {test.confusion.sum():,} test rows the mean cost is {test.cost:.4g} ({100 * confidence:g}% "
        f"interval {test.interval[0]:.4g} to {test.interval[1]:.4g}).",
        f"Always predicting {test.constant_label.item()!r} costs {test.constant_cost:.4g}.",
    )
    errors = ["-" if np.isnan(error) else f"{error:.1%}" for error in test.error]
    _matrix(report, "Test rows:", test.confusion, test.classes.tolist(), ["error", *errors])


def _matrix(report: Report, title: str, matrix: ndarray, labels: list[Any], *footer: list[str]) -> None:
    report.table(
        ["predicted \\ true", *labels],
        [*([label, *row] for label, row in zip(labels, matrix.tolist())), *footer],
        title,
    )


def _plot(report: Report, model: Model, parts: list[Any], positive: int, path: str) -> None:
    """`parts` has each rank's test rows and their labels."""
    X = {name: np.concatenate([features[name] for features, _ in parts]) for name in model.feature_names_in_}
    y = np.concatenate([labels for _, labels in parts])
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # the report has said them, or the plot shows them
        curve = model.sweep(X, y, oriented(binary_costs(1, np.geomspace(1 / 32, 32, 41)), positive))
        save_plot(
            report,
            path,
            lambda ax: plots.cost_curve(curve, positive=model.pos_label, ax=ax),
            lambda ax: plots.frontier(model, X, y, ax=ax),
        )

"""`torchboost fit`: a table in, a model and a report out."""

import argparse
import dataclasses
import warnings
from typing import Any

import numpy as np
from numpy import ndarray

from .. import plots
from ..estimator.classifier import BoostClassifier
from ..estimator.sweep import CostSweep
from ..games.costs import binary_costs
from ..games.verdict import in_words
from .cost_files import costs_in_words, given_costs, oriented
from .report import Report, plot_format, require_outputs, save_plot
from .tables import Labelled, find_label, ranks, read_labelled


def run(options: argparse.Namespace) -> Report:
    with ranks(options) as (shards, device):
        with shards.together():
            plot_format(options.plot)
            if shards.rank == 0:
                require_outputs(
                    [options.output, options.plot, options.checkpoint], [options.file, options.costs]
                )
        table = read_labelled(options, shards)
        with shards.together():
            model = _classifier(options, table, str(device))
        data, test = table.data, table.split(options.test_size, options.seed)
        labels, rows = table.classes[data.labels.numpy()], sum(shards.share(int(test.sum())))
        if options.plot and (len(table.classes) != 2 or not rows):
            raise ValueError("--plot needs two classes, and a --test-size above 0")
        model.fit(
            data.table, labels, data.without(test).weights, group=shards.group, checkpoint=options.checkpoint
        )
        with shards.together():
            if shards.rank == 0:
                model.save(options.output)

        report = _describe(model, table, options)
        X, y = data.table[test.numpy()], labels[test.numpy()]
        if rows:
            _assess(report, model.sweep(X, y, group=shards.group), model.confidence)
        if options.plot:
            _plot(report, model, X, y, table, options.plot)
        report.say(f"The model is in {options.output}.")
        return report


def _classifier(options: argparse.Namespace, table: Labelled, device: str) -> BoostClassifier:
    costs, labels = given_costs(options, table), table.classes.tolist()
    if costs is not None and len(costs) != 1:
        raise ValueError(f"{options.costs} holds {len(costs)} matrices, and fit takes one")
    return BoostClassifier(
        None if costs is None else costs[0].numpy(),
        max_fpr=options.max_fpr,
        max_fnr=options.max_fnr,
        max_class_error={
            labels[find_label(word, table.classes, "--max-error")]: rate for word, rate in options.max_error
        }
        or None,
        confidence=options.confidence,
        holdout=options.holdout,
        pos_label=labels[table.positive] if len(labels) == 2 else None,
        algorithm=options.algorithm,
        max_iter=options.rounds,
        max_depth=options.depth,
        random_state=options.seed,
        device=device,
    )


def _describe(model: BoostClassifier, table: Labelled, options: argparse.Namespace) -> Report:
    labels, importances = table.classes.tolist(), model.feature_importances_
    ranked = [
        (str(model.feature_names_in_[i]), float(importances[i]))
        for i in np.argsort(-importances, kind="stable")
    ]
    limits = {"operating_point": model.operating_point_, "class_limits": model.class_limits_}
    facts = {
        "model": options.output,
        "classes": labels,
        "positive": model.pos_label,
        "costs": model.costs_,
        "rounds": model.n_iter_,
    }
    report = Report(
        facts
        | {name: limit and dataclasses.asdict(limit) for name, limit in limits.items()}
        | {"importances": ranked}
    )
    report.say(
        f"{options.file}: {model.n_iter_} rounds on {sum(table.data.counts()):,} rows x "
        f"{model.n_features_in_} features.",
        f"Positive is {model.pos_label!r}." if len(labels) == 2 else f"The classes are {labels}.",
    )
    report.blocks.append("\n".join(sentences := costs_in_words(model.costs_, table.classes)))
    if len(sentences) > 6:
        _matrix(report, "Costs:", model.costs_, labels)
    if (certificate := model.certificate_) is not None:
        figures = {name: float(getattr(certificate, name)) for name in ("lower", "upper", "threshold")}
        report.facts["certificate"] = {"verdict": in_words(certificate.verdict)} | figures
        report.say(
            (
                "The game on the training rows is {verdict}: its value lies between {lower:.4g} and "
                "{upper:.4g}, and the threshold is {threshold:.4g}."
            ).format(**report.facts["certificate"])
        )
    if model.operating_point_:
        report.say(str(model.operating_point_), "This threshold makes the decisions, not the costs.")
    if model.class_limits_:
        report.blocks.append(str(model.class_limits_))
    if leading := [f"{name} ({share:.0%})" for name, share in ranked[:5] if share]:
        report.say(f"The features that matter most: {', '.join(leading)}.")
    return report


def _assess(report: Report, test: CostSweep, confidence: float) -> None:
    figures = {
        name: getattr(test, name)
        for name in (
            "cost",
            "interval",
            "confusion",
            "error",
            "error_interval",
            "constant_cost",
            "beats_constant",
        )
    }
    report.facts["test"] = {"rows": test.confusion.sum()} | figures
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


def _plot(report: Report, model: BoostClassifier, X: Any, y: ndarray, table: Labelled, path: str) -> None:
    shards, panels = table.data.shards, []
    scores, truth, flagged = (
        np.concatenate(shards.share(part))
        for part in (model.decision_function(X), y == model.pos_label, model.predict(X) == model.pos_label)
    )
    if model.algorithm == "logistic":
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "the model does not beat")  # the plot shows where
            curve = model.sweep(
                X,
                y,
                oriented(binary_costs(1, np.geomspace(1 / 32, 32, 41)), table.positive),
                group=shards.group,
            )
        panels.append(lambda ax: plots.cost_curve(curve, positive=model.pos_label, ax=ax))
    panels.append(lambda ax: plots._draw_frontier(model, scores, truth, flagged, ax))
    if shards.rank == 0:
        save_plot(report, path, *panels)

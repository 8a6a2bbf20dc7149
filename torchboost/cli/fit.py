"""`torchboost fit`: a table in, a model and a report out."""

import argparse
import warnings
from typing import Any

import numpy as np
from numpy import ndarray

from .. import BoostClassifier, DataWarning, TorchboostWarning, plots
from . import columns_report, fit_report
from .costs import cost_cells, cost_columns, costs_of_rows, given_matrix
from .ranks import ranks
from .report import Report, plot_format, require_outputs, save_plot
from .tables import Labelled, find_label, read_labelled
from .hypothesis_class import Model, Voters

_TO_STOP_ON = 0.2
_FOR_LIMITS = 0.25


def run(options: argparse.Namespace) -> Report:
    with ranks(options) as (shards, device):
        with shards.together():
            plot_format(options.plot)
            voters = _chosen_voters(options)
            if shards.rank == 0:
                require_outputs(
                    [options.output, options.plot, options.checkpoint], [options.file, options.costs]
                )
        table = read_labelled(options, shards, pool=options.pool)
        voters = voters.for_columns_of(table)
        columns_report.warn_of_suspects(table)
        means = _mean_costs(table, options)
        with shards.together():
            model = _classifier(options, voters, table, means, str(device))
        test = table.data.held_out(options.test_size, options.seed)
        test_rows = sum(shards.share(int(test.sum())))
        if options.plot and (len(table.classes) != 2 or not test_rows):
            raise ValueError("--plot needs two classes, and a --test-size above 0")
        if options.by and not test_rows:
            raise ValueError("--by is about the test rows, so it needs a --test-size above 0")
        _fit(model, table, test, options)
        with shards.together():
            if shards.rank == 0:
                model.save(options.output)

        report = fit_report.describe(model, table, test_rows, options)
        if options.exact or options.pool:
            searched = voters.count_on(table, test, device)
            report.facts["hypotheses"] = searched
            report.say(f"The voters were chosen from {voters.counted(searched or 0)}.")
        X = table.data.X[test]
        y = table.data.y[test]
        if test_rows:
            by = None if table.data.by is None else table.data.by[test]
            fit_report.assess(report, model.sweep(X, y, by=by, group=shards.group), model.confidence, options)
            _assess_otherwise(report, model, table, test, options)
        if options.plot:
            X, y = table.data.gathered(test)
            if shards.rank == 0:
                _plot(report, model, X, y, options.plot)
        report.say(f"The model is in {options.output}.")
        return report


def _chosen_voters(options: argparse.Namespace) -> Voters:
    voters = Voters.of(options)
    if voters.kind in ("rules", "pool"):
        chosen = "--pool" if voters.kind == "pool" else "a scorecard"
        for flag in "algorithm", "rounds", "bags":
            if getattr(options, flag) is not None:
                raise ValueError(f"--{flag} does not apply to {chosen}; leave it out")
    if options.exact and options.algorithm in (None, "logistic"):
        raise ValueError(
            "--exact needs --algorithm vote or --algorithm hedge; boosted trees are grown greedily"
        )
    return voters


def _mean_costs(table: Labelled, options: argparse.Namespace) -> dict[str, float]:
    """Of the columns that --fp and --fn name, over the rows on which that error can be made."""
    with table.shards.together():
        costs_of_rows(options, table.data)
    columns = cost_cells(table.data)
    is_positive = table.data.codes == table.positive
    counts = table.data.sample_weight > 0
    rows = {"--fp": counts & ~is_positive, "--fn": counts & is_positive}
    return {
        flag: float(np.concatenate(table.shards.share(columns[flag][rows[flag]])).mean())
        for flag in cost_columns(options)
    }


def _classifier(
    options: argparse.Namespace, voters: Voters, table: Labelled, means: dict[str, float], device: str
) -> Model:
    labels = table.classes.tolist()
    limits = {
        labels[find_label(word, table.classes, "--max-error")]: rate for word, rate in options.max_error
    }
    given = given_matrix(options, table.classes, table.positive, means)
    costs = given and given.by_label(0)
    shared = {
        "max_fpr": options.max_fpr,
        "max_fnr": options.max_fnr,
        "max_class_error": limits or None,
        "confidence": options.confidence,
        "holdout": None if options.time and _has_limits(options) else options.holdout,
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
        bags=options.bags or "auto",
        monotonic_cst=voters.monotone,
        **shared,
    )


def _has_limits(options: argparse.Namespace) -> bool:
    return options.max_fpr is not None or options.max_fnr is not None or bool(options.max_error)


def _fit(model: Model, table: Labelled, test: ndarray, options: argparse.Namespace) -> None:
    """With --time, the latest of the rows that are left are the model's own held-out ones."""
    own_split: dict[str, Any] = {}
    unused = test
    has_limits = _has_limits(options)
    if options.time and (has_limits or options.algorithm != "hedge"):
        share = (options.holdout or _FOR_LIMITS) if has_limits else _TO_STOP_ON
        latest = table.data.held_out(share, options.seed, without=test)
        own_split = {"X_val": table.data.X[latest], "y_val": table.data.y[latest]}
        if table.data.groups is not None:
            own_split["groups_val"] = table.data.groups[latest]
        unused = test | latest
    if options.time:
        _require_every_label(table, unused)
    model.fit(
        table.data.X,
        table.data.y,
        table.weights_without(unused),
        groups=table.data.groups,
        group=table.shards.group,
        checkpoint=options.checkpoint,
        **own_split,
    )


def _require_every_label(table: Labelled, held: ndarray) -> None:
    earlier = table.data.counts(~held)
    if 0 in earlier:
        raise ValueError(
            f"the label {table.classes.tolist()[earlier.index(0)]!r} occurs only in the latest rows, which --time "
            "holds out, so it cannot be learnt; leave out --time, or those rows"
        )


def _assess_otherwise(
    report: Report, model: Model, table: Labelled, test: ndarray, options: argparse.Namespace
) -> None:
    """The mean cost by the sample weights, and by each row's own costs, if there are any."""
    of_rows = costs_of_rows(options, table.data)
    own_costs = {name: cost[test] if isinstance(cost, np.ndarray) else cost for name, cost in of_rows.items()}
    measures: dict[str, tuple[str, dict[str, Any]]] = {}
    if options.weight:
        measures["weighted_cost"] = (
            f"Weighted by {options.weight!r}",
            {"sample_weight": table.data.sample_weight[test]},
        )
    if own_costs:
        words = "Decided and priced by each row's own costs, and not weighted"
        if model.class_limits_:
            words, own_costs["drop_limits"] = f"{words}, without the limits", True
        measures["cost_by_row"] = words, own_costs
    for key, (words, arguments) in measures.items():
        mass = float(arguments["sample_weight"].sum()) if "sample_weight" in arguments else int(test.sum())
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DataWarning)  # the sweep has given them
            cost = model.mean_cost(table.data.X[test], table.data.y[test], **arguments) if mass else 0
        paid, masses = zip(*table.shards.share((cost * mass, mass)))
        report.facts["test"][key] = sum(paid) / sum(masses)
        report.say(f"{words}, the mean cost is {report.facts['test'][key]:.4g}.")


def _plot(report: Report, model: Model, X: Any, y: ndarray, path: str) -> None:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", TorchboostWarning)  # the report has said them, or the plot shows them
        curve = model.sweep(X, y, fp_cost=1, fn_cost=np.geomspace(1 / 32, 32, 41), drop_limits=True)
        save_plot(
            report,
            path,
            lambda ax: plots.cost_curve(curve, ax=ax),
            lambda ax: plots.frontier(model, X, y, ax=ax),
        )

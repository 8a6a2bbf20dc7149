"""`torchboost predict`: a model and a table in, predictions out."""

import argparse
import csv
import re
import warnings
from collections.abc import Iterable, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy import ndarray

from .. import DataWarning, load
from ..runtime import files
from .costs import cost_columns, costs_in_words, costs_of_rows, new_costs, oriented, positive_of
from .report import Report, limits_in_words, require_outputs
from .tables import column_named, data_file
from .hypothesis_class import Model

_CONTRIBUTIONS_AT_A_TIME = 2**21


def run(options: argparse.Namespace) -> Report:
    require_outputs([options.output], [options.model, options.file, options.costs])
    model = _load(options.model).set_params(device=options.device)
    positive = positive_of(model)
    costs = new_costs(options, model)
    rows = data_file(options.file, options).rows_for(
        model, keep=options.keep, fp_cost=column_named(options, "--fp"), fn_cost=column_named(options, "--fn")
    )
    features = rows.X
    kept = [rows.kept[name] for name in options.keep]
    of_rows = costs_of_rows(options, rows)
    chances = model.predict_proba(features)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DataWarning)  # predict_proba has just given them
        predictions = model.predict(
            features,
            None if of_rows or not costs else costs.by_label(0),
            drop_limits=options.drop_limits,
            **of_rows,
        ).tolist()
        reasons = _reasons(model, features, chances, positive, options.reasons) if options.reasons else {}

    report = Report({"classes": model.classes_, "rows": len(predictions)})
    if options.json and not options.output:
        report.facts |= {
            "predictions": predictions,
            "probabilities": chances,
            "kept": list(zip(options.keep, kept)),
        }
        report.facts |= reasons
        return report
    prefix = "probability" if model.gives_probabilities_ else "votes"
    header = [*options.keep, "prediction", *(f"{prefix}_{label}" for label in model.classes_)]
    columns = [*kept, predictions, *map(_rounded, chances.T)]
    for rank in range(reasons["reasons"].shape[1] if reasons else 0):
        header += [f"reason_{rank + 1}", f"effect_{rank + 1}"]
        columns += [reasons["reasons"][:, rank], _rounded(reasons["effects"][:, rank])]
    text = _as_csv([header, *zip(*columns)])
    if not options.output:
        report.blocks.append(text.removesuffix("\n"))
        report.is_data = True
        return report

    with files.replacing(options.output) as output:
        output.write(text.encode())
    report.facts["output"] = options.output
    choices = model.actions_.tolist() if costs is None else [*costs.labels, *costs.actions]
    counts = ", ".join(f"{predictions.count(choice):,} of {choice!r}" for choice in choices)
    report.say(f"{len(predictions):,} predictions are in {options.output}: {counts}.")
    limits = limits_in_words(model, options)
    if of_rows and costs:
        (_, miss), (alarm, _) = oriented(costs.matrices[0], positive).tolist()
        prices = {"--fp": f"{alarm:g}", "--fn": f"{miss:g}"}
        prices |= {flag: f"its row's {name!r}" for flag, name in cost_columns(options).items()}
        report.say(f"A false positive costs {prices['--fp']}, and a false negative {prices['--fn']}.")
    elif costs is not None or not limits:
        matrix = model.costs_ if costs is None else costs.matrices[0].numpy()
        report.say(*costs_in_words(matrix, choices, more="..."))
    if limits:
        report.say(limits)
    return report


def _reasons(model: Model, features: Any, chances: ndarray, positive: int, count: int) -> dict[str, ndarray]:
    """Each row's `count` largest contributions: to the positive label or, of more than two, to the likeliest."""
    step = max(1, _CONTRIBUTIONS_AT_A_TIME // (chances.shape[1] * model.n_features_in_))
    strongest, effects = [], []
    for start in range(0, len(chances), step):
        values = model.contributions(features[start : start + step])[..., :-1]
        if values.ndim == 2:
            values = values if positive else -values
        else:
            values = values[np.arange(len(values)), chances[start : start + step].argmax(1)] - values.mean(1)
        strongest.append(np.argsort(-np.abs(values), 1, kind="stable")[:, :count].copy())
        effects.append(np.take_along_axis(values, strongest[-1], 1))
    effect = np.concatenate(effects) + 0.0
    return {
        "reasons": np.where(effect == 0, "", model.feature_names_in_[np.concatenate(strongest)]),
        "effects": effect,
    }


def _rounded(values: ndarray) -> list[str]:
    return [f"{value:.6g}" for value in values]


def _load(path: str) -> Model:
    model = load(path)
    if not isinstance(model, Model):
        raise ValueError(
            f"{path} holds a vote from torchboost.boost or fit_vote, which knows no table's columns and labels; "
            "open it with torchboost.load in Python"
        )
    if not hasattr(model, "feature_names_in_"):
        raise ValueError(
            f"{path} was fitted without column names, so its columns cannot be matched; fit it on a data frame"
        )
    return model


def _as_csv(rows: Iterable[Sequence[object]]) -> str:
    """The writer quotes only the line breaks that its own rows end in, so it is given both, and one is taken off."""
    lines: list[str] = []
    writer = csv.writer(SimpleNamespace(write=lines.append), lineterminator="\r\n")
    writer.writerows([_as_text(cell) for cell in row] for row in rows)
    return "".join(line.removesuffix("\r\n") + "\n" for line in lines)


def _as_text(cell: object) -> object:
    """An apostrophe keeps a spreadsheet from running a cell as a formula. Plain numbers need none."""
    risky = isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r"))
    return f"'{cell}" if risky and not re.fullmatch(r"[-+][\d.]+([eE][-+]?\d+)?", str(cell)) else cell

"""`torchboost predict`: a model and a table in, predictions out."""

import argparse
import csv
import io
import re
import warnings
from collections.abc import Iterable, Sequence

import numpy as np
from numpy import ndarray

from .. import RuleClassifier, bayes_decision, load
from ..runtime import files
from ..tables import reader
from .cost_files import costs_in_words, given_matrix
from .report import Report, require_outputs
from .tables import Features
from .voters import Model


def run(options: argparse.Namespace) -> Report:
    require_outputs([options.output], [options.model, options.file, options.costs])
    model = _load(options.model).set_params(device=options.device)
    positive = 1 if model.pos_label is None else model.classes_.tolist().index(model.pos_label)
    costs = given_matrix(options, model.classes_, positive)
    has_limits = bool(model.operating_point_ or model.class_limits_)
    if costs is not None and has_limits:
        warnings.warn(
            "these costs take the place of the model's error limits, which then do not hold", stacklevel=1
        )
    features, kept = _read(model, options)
    chances = model.predict_proba(features)
    predictions = _decide(model, features, chances, costs).tolist()

    report = Report({"classes": model.classes_, "rows": len(predictions)})
    if options.json and not options.output:
        report.facts |= {
            "predictions": predictions,
            "probabilities": chances,
            "kept": list(zip(options.keep, kept)),
        }
        return report
    prefix = "votes" if _algorithm(model) == "hedge" else "probability"
    header = [*options.keep, "prediction", *(f"{prefix}_{label}" for label in model.classes_)]
    rounded = [[f"{chance:.6g}" for chance in column] for column in chances.T]
    text = _as_csv([header, *zip(*kept, predictions, *rounded)])
    if options.output:
        with files.replacing(options.output) as output:
            output.write(text.encode())
        report.facts["output"] = options.output
        counts = ", ".join(f"{predictions.count(label):,} of {label!r}" for label in model.classes_.tolist())
        report.say(f"{len(predictions):,} predictions are in {options.output}: {counts}.")
        if costs is not None or not has_limits:
            report.say(*costs_in_words(model.costs_ if costs is None else costs, model.classes_, more="..."))
    else:
        report.blocks.append(text.removesuffix("\n"))
    return report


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


def _algorithm(model: Model) -> str | None:
    return model.get_params().get("algorithm")


def _read(model: Model, options: argparse.Namespace) -> tuple[Features, list[ndarray]]:
    """The model's features, and the columns to keep."""
    every_name = model.feature_names_in_.tolist()
    is_pool = _algorithm(model) == "pool"
    needed = np.ones(len(every_name), bool)
    if (is_pool or isinstance(model, RuleClassifier)) and model.n_iter_:  # only those that it reads
        needed = model.feature_importances_ > 0
    names = model.feature_names_in_[needed].tolist()
    with reader.opened(options.file, options) as file:
        places = [file.place(name, "the model needs it") for name in names]
        if is_pool:  # a cell may be a label, a number or a truth value
            words = places
        else:
            words = [
                place for place, categorical in zip(places, model.is_categorical_[needed]) if categorical
            ]
        numbers = [place for place in places if place not in words]
        file.numeric(numbers, required=numbers)
        found = file.columns(numbers, words, verbatim=[file.place(name, "--keep") for name in options.keep])
    by_place = dict(zip([*numbers, *words], found))
    columns = {name: by_place[place] for name, place in zip(names, places)}
    blank = np.full(len(found[0]), np.nan)
    return {name: columns.get(name, blank) for name in every_name}, found[len(places) :]


def _decide(model: Model, features: Features, chances: ndarray, costs: ndarray | None) -> ndarray:
    """What `model.predict` gives. If that is the Bayes rule, the rows need not be scored again."""
    matrix = model.costs_ if costs is None else costs
    by_limits = costs is None and bool(model.operating_point_ or model.class_limits_)
    may_be_uncalibrated = _algorithm(model) == "hedge"
    if by_limits or may_be_uncalibrated or not matrix.any():  # the model refuses costs that are all 0
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)  # predict_proba has just given them
            return model.predict(features, costs)
    return model.classes_[bayes_decision(matrix, chances).numpy()]


def _as_csv(rows: Iterable[Sequence[object]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([_as_text(cell) for cell in row] for row in rows)
    return text.getvalue()


def _as_text(cell: object) -> object:
    """An apostrophe keeps a spreadsheet from running a cell as a formula. Plain numbers need none."""
    risky = isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r"))
    return f"'{cell}" if risky and not re.fullmatch(r"[-+][\d.]+([eE][-+]?\d+)?", str(cell)) else cell

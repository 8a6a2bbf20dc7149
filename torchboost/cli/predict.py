"""`torchboost predict`: a model and a table in, predictions out."""

import argparse
import csv
import io
import re
from collections.abc import Iterable, Sequence

from ..estimator.classifier import BoostClassifier
from ..estimator.loading import load
from ..runtime import files
from ..tables import reader
from ..tables.columns import Table
from .report import Report, require_outputs


def run(options: argparse.Namespace) -> Report:
    require_outputs([options.output], [options.model, options.file])
    model = load(options.model)
    if not isinstance(model, BoostClassifier):
        raise ValueError(
            f"{options.model} holds an ensemble from torchboost.boost; open it with torchboost.load in Python"
        )
    names, categories = model._model.binning.names, model._model.binning.categories
    if not names:
        raise ValueError(
            f"{options.model} was fitted without column names, so its columns cannot be matched; fit it on a data frame"
        )
    with reader.opened(options.file, options) as file:
        places = [file.place(name, "the model needs it") for name in names]
        numbers = [place for position, place in enumerate(places) if position not in categories]
        words = [places[position] for position in categories]
        file.numeric(numbers, required=numbers)
        found = file.columns(numbers, words, verbatim=[file.place(name, "--keep") for name in options.keep])
    columns, kept = dict(zip([*numbers, *words], found)), found[len(places) :]
    features = model.set_params(device=options.device)._features(
        Table(names, [columns[place] for place in places])
    )
    predictions, chances = (
        model.classes_[model._decide(features).cpu().numpy()].tolist(),
        model._chances(features).cpu().numpy(),
    )

    report = Report({"classes": model.classes_, "rows": len(predictions)})
    if options.json and not options.output:
        report.facts |= {
            "predictions": predictions,
            "probabilities": chances,
            "kept": list(zip(options.keep, kept)),
        }
        return report
    header = [
        *options.keep,
        "prediction",
        *(f"{'probability' if model.certificate_ is None else 'votes'}_{label}" for label in model.classes_),
    ]
    text = _as_csv(
        [header, *zip(*kept, predictions, *([f"{chance:.6g}" for chance in column] for column in chances.T))]
    )
    if options.output:
        with files.replacing(options.output) as output:
            output.write(text.encode())
        report.facts["output"] = options.output
        report.say(f"{len(predictions):,} predictions are in {options.output}.")
    else:
        report.blocks.append(text.removesuffix("\n"))
    return report


def _as_csv(rows: Iterable[Sequence[object]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([_as_text(cell) for cell in row] for row in rows)
    return text.getvalue()


def _as_text(cell: object) -> object:
    """An apostrophe keeps a spreadsheet from running a cell as a formula. Plain numbers need none."""
    risky = isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r"))
    return f"'{cell}" if risky and not re.fullmatch(r"[-+][\d.]+([eE][-+]?\d+)?", str(cell)) else cell

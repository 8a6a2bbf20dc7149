"""`torchboost export`: a saved classifier as an ONNX file."""

import argparse
import warnings

from .. import load
from .cost_files import costs_in_words, new_costs
from .report import Report, require_outputs
from .voters import Model


def run(options: argparse.Namespace) -> Report:
    require_outputs([options.output], [options.model, options.costs])
    model = load(options.model)
    if not isinstance(model, Model):
        raise ValueError(
            f"{options.model} holds a vote from torchboost.boost or fit_vote; only classifiers export"
        )
    costs = new_costs(options, model)
    has_limits = bool(model.operating_point_ or model.class_limits_)
    if costs is not None and has_limits:
        warnings.warn(
            "these costs take the place of the model's error limits, which then do not hold", stacklevel=1
        )
    try:
        model.to_onnx(options.output, costs and costs.by_label(0))
    except ModuleNotFoundError as error:
        raise ValueError(str(error)) from None
    names = getattr(model, "feature_names_in_", [f"x{place}" for place in range(model.n_features_in_)])
    types = ["string" if is_text else "double" for is_text in model.is_categorical_]
    report = Report({"output": options.output, "inputs": list(zip(names, types)), "classes": model.classes_})
    report.table(
        ["input", "type"], report.facts["inputs"], f"The model is in {options.output}. Each input is [n, 1]:"
    )
    if set(model.schema_.kinds.values()) - {"number", "category"}:
        report.say(
            "Give booleans as 0 or 1, dates and times as seconds since 1970, and durations as seconds."
        )
    report.say(f'The outputs are "label", and the "probabilities" of {model.classes_.tolist()}.')
    if costs is not None:
        report.say(*costs_in_words(costs.matrices[0].numpy(), [*costs.labels, *costs.actions], more="..."))
    elif has_limits:
        report.say("The label keeps the model's error limits.")
    else:
        report.say(*costs_in_words(model.costs_, model.actions_.tolist(), more="..."))
    return report

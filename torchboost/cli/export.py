"""`torchboost export`: a saved classifier as an ONNX file."""

import argparse

from .. import load
from .costs import costs_in_words, new_costs
from .report import Report, limits_in_words, require_outputs
from .hypothesis_class import Model


def run(options: argparse.Namespace) -> Report:
    require_outputs([options.output], [options.model, options.costs])
    model = load(options.model)
    if not isinstance(model, Model):
        raise ValueError(
            f"{options.model} holds a vote from torchboost.boost or fit_vote; only classifiers export"
        )
    costs = new_costs(options, model)
    try:
        names = model.to_onnx(options.output, costs and costs.by_label(0), drop_limits=options.drop_limits)
    except ModuleNotFoundError as error:
        raise ValueError(str(error)) from None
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
    limits = limits_in_words(model, options)
    if costs is not None:
        report.say(*costs_in_words(costs.matrices[0].numpy(), [*costs.labels, *costs.actions], more="..."))
    elif not limits:
        report.say(*costs_in_words(model.costs_, model.actions_.tolist(), more="..."))
    if limits:
        report.say(limits)
    return report

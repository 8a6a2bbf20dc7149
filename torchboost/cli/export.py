"""`torchboost export`: a saved classifier as an ONNX file."""

import argparse

from .. import load
from .report import Report, require_outputs
from .voters import Model


def run(options: argparse.Namespace) -> Report:
    require_outputs([options.output], [options.model])
    model = load(options.model)
    if not isinstance(model, Model):
        raise ValueError(
            f"{options.model} holds a vote from torchboost.boost or fit_vote; only classifiers export"
        )
    try:
        model.to_onnx(options.output)
    except ModuleNotFoundError as error:
        raise ValueError(str(error)) from None
    names = getattr(model, "feature_names_in_", [f"x{place}" for place in range(model.n_features_in_)])
    types = ["string" if is_text else "double" for is_text in model.is_categorical_]
    report = Report({"output": options.output, "inputs": list(zip(names, types)), "classes": model.classes_})
    report.table(
        ["input", "type"], report.facts["inputs"], f"The model is in {options.output}. Each input is [n, 1]:"
    )
    report.say(f'The outputs are "label", and the "probabilities" of {model.classes_.tolist()}.')
    return report

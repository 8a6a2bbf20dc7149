"""`torchboost describe`: a saved model in words, and the shapes of a vote of stumps."""

import argparse

import torchboost as tb

from .features_report import report_features
from .report import Report, plot_format, require_outputs, save_figure


def add_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", help="a file written by `fit` or `sweep -o`")
    parser.add_argument(
        "--plot", metavar="FILE", help="save the shapes of the 12 most important features of a vote of stumps"
    )


def run(options: argparse.Namespace) -> Report:
    plot_format(options.plot)
    require_outputs([options.plot], [options.model])
    model = tb.load(options.model)
    readable = model.vote_ if isinstance(model, tb.BoostClassifier) else model
    if readable is None:
        raise ValueError(
            f"{options.model} holds boosted trees or a calibrated game, which are too many to read; for a model "
            "that fits on a page, use `torchboost fit --max-rules 10`, and for one to draw, `torchboost sweep -o`"
        )

    has_shapes = isinstance(readable, tb.Vote) and readable.has_shapes
    if options.plot and not has_shapes:
        raise ValueError(f"--plot draws the shapes of a vote of stumps, and {options.model} holds none")

    report = Report()
    if has_shapes or getattr(model, "algorithm", None) == "vote":
        report_features(report, model)
    else:
        report.blocks.append(readable.describe())
    report.facts["description"] = report.as_text()
    if options.plot:
        save_figure(report, options.plot, lambda figure: tb.plots.shapes(model, figure=figure))
    return report

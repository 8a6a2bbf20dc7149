"""`torchboost game`: what guessing achieves, and whether a guarantee beats it."""

import argparse
import itertools

from numpy import ndarray

import torchboost as tb

from . import flags
from .costs import as_array
from .report import LADDER_LABELS, Report, plot_format, require_outputs, save_panels
from .tables import data_file

_NO_MARGIN = 1e-12  # a margin this small is rounding
_ZONES = {
    "COIN": "A coin attains it, since sqrt(FP) + sqrt(FN) >= 1.",
    "BOTH_BOUNDS": "Its total error is 1/2 or more, so boosting has to use the two bounds separately.",
    "TOTAL_ERROR": "Its total error is below 1/2, so plain boosting works too.",
}


def add_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", nargs="?", help=flags.COST_FILE_HELP)
    parser.add_argument(
        "--z",
        type=flags.number,
        nargs="+",
        help="a learner's promised cost; or a limit for each matrix, taken as objectives",
    )
    parser.add_argument(
        "--guarantee",
        type=flags.number,
        nargs=2,
        action="append",
        metavar=("FP", "FN"),
        help="joint error probabilities; repeat it for a region",
    )
    parser.add_argument(
        "--plot", metavar="FILE", help="save a plot of the ladder, or of the guarantee and the coins"
    )
    flags.add_layout_flags(parser)


def run(options: argparse.Namespace) -> Report:
    if bool(options.file) == bool(options.guarantee) or (options.guarantee and options.z):
        raise ValueError("pass either a FILE of costs (with --z, if you like) or --guarantee FP FN")
    plot_format(options.plot)
    require_outputs([options.plot], [options.file])
    report = Report()
    if options.guarantee:
        _judge_guarantee(report, options.guarantee)
        if options.plot:
            save_panels(report, options.plot, lambda ax: tb.plots.coin_region(options.guarantee, ax=ax))
        return report
    by_label = data_file(options.file, options).costs()
    labels = list(by_label[0])
    if actions := [label for label in labels if label not in by_label[0][label]]:
        raise ValueError(
            f"{options.file} has a row for {actions[0]!r} but no column; a game's matrix is square"
        )
    matrices = as_array(by_label)
    if len(options.z or [0]) != len(matrices):
        raise ValueError(f"{options.file} holds {len(matrices)} matrices; pass --z with a limit for each")
    if len(matrices) == 1:
        costs = matrices[0]
        z = options.z and options.z[0]
        _report_game(report, costs, labels)
        _judge_cost(report, costs, z)
    else:
        costs, z = _judge_limits(report, matrices, options.z, labels)
    if options.plot:
        save_panels(report, options.plot, lambda ax: tb.plots.ladder(costs, z, labels=labels, ax=ax))
    return report


def _report_game(report: Report, costs: ndarray, labels: list[str]) -> None:
    """Report a matrix with its value, its best die and its ladder."""
    solution = tb.solve_game(costs)
    report.facts |= {
        "labels": labels,
        "costs": costs,
        "value": solution.value,
        "die": solution.row,
        "worst_labels": solution.column,
        "ladder": None,
    }
    report.matrix("Costs:", costs, labels)
    report.say(
        f"The value is {solution.value:.6g}: the best die pays no more than that, whatever the true labels are."
    )
    die = solution.row.round(decimals=12).tolist()
    hardest_truth = solution.column.round(decimals=12).tolist()
    report.table(["label", "best die", "hardest truth"], list(zip(labels, die, hardest_truth)))
    if len(labels) > LADDER_LABELS:
        report.say(f"The ladder is left out above {LADDER_LABELS} labels.")
        return
    ladder = tb.thresholds(costs)
    levels = ladder.levels.tolist()
    report.facts["ladder"] = levels

    def rungs(some: list[float]) -> list[tuple[object, str]]:
        return [
            (level, "{" + ", ".join(labels[label] for label in ladder.example(level)) + "}") for level in some
        ]

    shown = rungs(levels) if len(levels) <= 20 else [*rungs(levels[:10]), ("...", "..."), *rungs(levels[-9:])]
    report.table(["level", "for example, the truth is in"], shown, f"The ladder has {len(levels)} levels:")


def _judge_cost(report: Report, costs: ndarray, z: float | None) -> None:
    """Report whether a learner of cost `z` can be boosted."""
    threshold = float(tb.thresholds(costs, subsets=itertools.combinations(range(len(costs)), 2)).values.min())
    value = float(report.facts["value"])
    report.facts |= {"threshold": threshold, "verdict": None}
    if z is None:
        report.say(
            f"A learner that always costs less than {threshold:.6g} can be boosted to no error. Pass --z to judge one."
        )
        return
    boostable = z < value * (1 - 1e-10)
    level = float(tb.thresholds(costs).floor(z)) if costs.shape[-1] <= LADDER_LABELS else None
    report.facts |= {
        "verdict": (tb.Verdict.BOOSTABLE if boostable else tb.Verdict.NOT_BOOSTABLE).name,
        "level": level,
    }
    if not boostable:
        report.say(f"NOT_BOOSTABLE: the die attains a cost of {z:g} without looking at the data.")
    elif z < threshold * (1 - 1e-10):
        report.say(
            f"BOOSTABLE: a learner of cost {z:g} is below the threshold {threshold:.6g}, so it can be "
            "boosted to no error."
        )
    else:
        report.say(
            f"BOOSTABLE only to lists of labels: a cost of {z:g} beats the die but not the threshold {threshold:.6g}.",
            "" if level is None else f"It reaches the level {level:.6g}.",
        )


def _judge_guarantee(report: Report, region: list[list[float]]) -> None:
    """Report whether a guarantee on the two errors, a point or a region, can be boosted."""
    alpha, margin = map(float, tb.best_scalarization(region))
    verdict = tb.Verdict.BOOSTABLE if margin > _NO_MARGIN else tb.Verdict.NOT_BOOSTABLE
    zones = [tb.Zone(code) for code in tb.coin_zone(region).tolist()]
    report.facts |= {
        "verdict": verdict.name,
        "alpha": alpha,
        "margin": margin,
        "zones": [zone.name for zone in zones],
    }
    report.say(
        f"The guarantee is best played with a false positive costing {alpha:.6g} and a false negative {1 - alpha:.6g}."
    )
    _report_game(report, tb.binary_costs(alpha, 1 - alpha).numpy(), ["negative", "positive"])
    if len(zones) == 1:
        reason = _ZONES[zones[0].name]
    else:
        reason = f"{'No' if verdict == tb.Verdict.BOOSTABLE else 'A'} coin attains a mixture of its points."
    report.say(f"{verdict.name}: the margin under these costs is {margin:.6g}.", reason)


def _judge_limits(
    report: Report, matrices: ndarray, z: list[float], labels: list[str]
) -> tuple[ndarray, float]:
    """Report whether limits on several objectives can be boosted, and return their best mixture and its limit."""
    found = tb.guarantee_verdict(matrices, z)
    verdict = tb.Verdict(int(found.verdict))
    weights = found.alpha.numpy()
    costs = (weights[:, None, None] * matrices).sum(0)
    report.facts |= {
        "verdict": verdict.name,
        "alpha": found.alpha,
        "lower": found.lower,
        "upper": found.upper,
    }
    report.say(
        f"The best weights found for the objectives are {', '.join(f'{weight:.4g}' for weight in found.alpha)}."
    )
    _report_game(report, costs, labels)
    meaning = {
        "BOOSTABLE": "No die attains these limits, so they can be boosted, if perhaps only to lists of labels.",
        "NOT_BOOSTABLE": "Against each label distribution, some die attains these limits.",
        "UNDECIDED": "The limits are too close to those that a die attains for the search to tell.",
    }
    report.say(
        f"{verdict.name}: the best margin lies between {found.lower:.4g} and {found.upper:.4g}.",
        meaning[verdict.name],
    )
    return costs, float(weights @ z)

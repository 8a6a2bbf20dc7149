"""`torchboost game`: what guessing achieves, and whether a guarantee beats it."""

import argparse
import itertools

from torch import Tensor

from .. import (
    Verdict,
    Zone,
    best_scalarization,
    binary_costs,
    coin_zone,
    guarantee_verdict,
    plots,
    solve_game,
    thresholds,
)
from .costs import read_costs
from .report import LADDER_LABELS, Report, plot_format, require_outputs, save_plot

_NO_MARGIN = 1e-12  # a margin this small is rounding
_ZONES = {
    Zone.COIN: "A coin attains it, since sqrt(FP) + sqrt(FN) >= 1.",
    Zone.BOTH_BOUNDS: "Its total error is 1/2 or more, so boosting has to use the two bounds separately.",
    Zone.TOTAL_ERROR: "Its total error is below 1/2, so plain boosting works too.",
}


def run(options: argparse.Namespace) -> Report:
    if bool(options.file) == bool(options.guarantee) or (options.guarantee and options.z):
        raise ValueError("pass either a FILE of costs (with --z, if you like) or --guarantee FP FN")
    plot_format(options.plot)
    require_outputs([options.plot], [options.file])
    report = Report()
    if options.guarantee:
        _two_errors(report, options.guarantee)
        if options.plot:
            save_plot(report, options.plot, lambda ax: plots.coin_region(options.guarantee, ax=ax))
        return report
    matrices, labels, actions = read_costs(options.file, options)
    if actions:
        raise ValueError(
            f"{options.file} has a row for {actions[0]!r} but no column; a game's matrix is square"
        )
    if len(options.z or [0]) != len(matrices):
        raise ValueError(f"{options.file} holds {len(matrices)} matrices; pass --z with a limit for each")
    if len(matrices) == 1:
        costs = matrices[0]
        z = options.z and options.z[0]
        _describe(report, costs, labels)
        _judge(report, costs, z)
    else:
        costs, z = _objectives(report, matrices, options.z, labels)
    if options.plot:
        save_plot(report, options.plot, lambda ax: plots.ladder(costs, z, labels=labels, ax=ax))
    return report


def _describe(report: Report, costs: Tensor, labels: list[str]) -> None:
    solution = solve_game(costs)
    report.facts |= {
        "labels": labels,
        "costs": costs,
        "value": solution.value,
        "die": solution.row,
        "worst_labels": solution.column,
        "ladder": None,
    }
    report.table(
        ["predicted \\ true", *labels],
        [[label, *row] for label, row in zip(labels, costs.tolist())],
        "Costs:",
    )
    report.say(
        f"The value is {solution.value:.6g}: the best die pays no more than that, whatever the true labels are."
    )
    die = solution.row.round(decimals=12).tolist()
    hardest_truth = solution.column.round(decimals=12).tolist()
    report.table(["label", "best die", "hardest truth"], list(zip(labels, die, hardest_truth)))
    if len(labels) > LADDER_LABELS:
        report.say(f"The ladder is left out above {LADDER_LABELS} labels.")
        return
    ladder = thresholds(costs)
    levels = ladder.levels.tolist()
    report.facts["ladder"] = levels

    def rungs(some: list[float]) -> list[tuple[object, str]]:
        return [
            (level, "{" + ", ".join(labels[label] for label in ladder.example(level)) + "}") for level in some
        ]

    shown = rungs(levels) if len(levels) <= 20 else [*rungs(levels[:10]), ("...", "..."), *rungs(levels[-9:])]
    report.table(["level", "for example, the truth is in"], shown, f"The ladder has {len(levels)} levels:")


def _judge(report: Report, costs: Tensor, z: float | None) -> None:
    threshold = float(thresholds(costs, subsets=itertools.combinations(range(len(costs)), 2)).values.min())
    value = float(report.facts["value"])
    report.facts |= {"threshold": threshold, "verdict": None}
    if z is None:
        report.say(
            f"A learner that always costs less than {threshold:.6g} can be boosted to no error. Pass --z to judge one."
        )
        return
    boostable = z < value * (1 - 1e-10)
    level = float(thresholds(costs).floor(z)) if costs.shape[-1] <= LADDER_LABELS else None
    report.facts |= {
        "verdict": (Verdict.BOOSTABLE if boostable else Verdict.NOT_BOOSTABLE).name,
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


def _two_errors(report: Report, region: list[list[float]]) -> None:
    alpha, margin = map(float, best_scalarization(region))
    verdict = Verdict.BOOSTABLE if margin > _NO_MARGIN else Verdict.NOT_BOOSTABLE
    zones = [Zone(code) for code in coin_zone(region).tolist()]
    report.facts |= {
        "verdict": verdict.name,
        "alpha": alpha,
        "margin": margin,
        "zones": [zone.name for zone in zones],
    }
    report.say(
        f"The guarantee is best played with a false positive costing {alpha:.6g} and a false negative {1 - alpha:.6g}."
    )
    _describe(report, binary_costs(alpha, 1 - alpha), ["negative", "positive"])
    if len(zones) == 1:
        reason = _ZONES[zones[0]]
    else:
        reason = f"{'No' if verdict == Verdict.BOOSTABLE else 'A'} coin attains a mixture of its points."
    report.say(f"{verdict.name}: the margin under these costs is {margin:.6g}.", reason)


def _objectives(report: Report, matrices: Tensor, z: list[float], labels: list[str]) -> tuple[Tensor, float]:
    found = guarantee_verdict(matrices, z)
    verdict = Verdict(int(found.verdict))
    costs = (found.alpha[:, None, None] * matrices).sum(0)
    report.facts |= {
        "verdict": verdict.name,
        "alpha": found.alpha,
        "lower": found.lower,
        "upper": found.upper,
    }
    report.say(
        f"The best weights found for the objectives are {', '.join(f'{weight:.4g}' for weight in found.alpha)}."
    )
    _describe(report, costs, labels)
    meaning = {
        Verdict.BOOSTABLE: "No die attains these limits, so they can be boosted, if perhaps only to lists of labels.",
        Verdict.NOT_BOOSTABLE: "Against each label distribution, some die attains these limits.",
        Verdict.UNDECIDED: "The limits are too close to those that a die attains for the search to tell.",
    }
    report.say(
        f"{verdict.name}: the best margin lies between {found.lower:.4g} and {found.upper:.4g}.",
        meaning[verdict],
    )
    return costs, float(found.alpha @ matrices.new_tensor(z))

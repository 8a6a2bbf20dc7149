"""`torchboost sweep`: the pure game on a table, for a batch of costs."""

import argparse
from typing import Any

import torch
from torch import Tensor

from .. import plots
from ..boosting.game.boost import boost
from ..boosting.game.result import BoostResult
from ..estimator.sweep import confusion_of
from ..estimator.training import game_class
from ..games.costs import binary_costs, zero_one
from ..games.thresholds import MAX_LABELS
from ..games.verdict import Verdict
from ..tables.encoding import Encoder
from ..trees.binning import Binning
from .cost_files import costs_in_words, given_costs, oriented
from .report import Report, plot_format, require_outputs, save_plot
from .tables import Labelled, ranks, read_labelled

_BLAMED = 5


def default_costs(table: Labelled) -> Tensor:
    """For two classes, 17 ratios from 1:16 to 16:1."""
    if len(table.classes) > 2:
        return zero_one(len(table.classes))[None]
    ratios = 2 ** (torch.arange(-8, 9, dtype=torch.float64) / 2)
    return oriented(binary_costs(ratios.clamp(min=1), ratios.flip(0).clamp(min=1)), table.positive)


def run(options: argparse.Namespace) -> Report:
    with ranks(options) as (shards, device):
        with shards.together():
            plot_format(options.plot)
            if shards.rank == 0:
                require_outputs([options.plot, options.checkpoint], [options.file, options.costs])
        table = read_labelled(options, shards)
        with shards.together():
            costs = given_costs(options, table)
        return sweep(options.file, table, default_costs(table) if costs is None else costs, device, options)


def sweep(
    name: str, table: Labelled, costs: Tensor, device: torch.device, options: argparse.Namespace
) -> Report:
    data, labels, binary = table.data, table.classes.tolist(), len(table.classes) == 2
    if options.plot and binary and not options.test_size:
        raise ValueError("the plot shows held-out errors, so --test-size must be above 0")
    test = table.split(options.test_size, options.seed)
    hypotheses, y = game_class(data.without(test), options.depth, device)
    settings: dict[str, Any] = {
        setting: getattr(options, setting, None)
        for setting in ("rounds", "tol", "method", "slack", "memory", "checkpoint")
    }
    result = boost(hypotheses, y, costs, **settings)
    trained, tested = (
        _confusions(result, hypotheses._binning, table, rows, device) for rows in (~test, test)
    )
    sizes = int(trained[0].sum()), int(tested[0].sum())

    results = []
    for i, matrix in enumerate(costs):
        entry = {"costs": matrix, "verdict": Verdict(int(result.verdict[i])).name}
        entry |= {
            figure: getattr(result, figure)[i].item() for figure in ("threshold", "lower", "upper", "rounds")
        }
        entry |= {
            "training_errors": sizes[0] - int(trained[i].trace()),
            "errors": sizes[1] - int(tested[i].trace()),
            "confusion": tested[i],
        }
        entry["cost"] = float((tested[i] * matrix).sum()) / sizes[1] if sizes[1] else None
        if binary:
            prices, counts = oriented(matrix, table.positive), oriented(tested[i], table.positive)
            entry |= {
                "fp_cost": float(prices[1, 0]),
                "fn_cost": float(prices[0, 1]),
                "false_positives": int(counts[1, 0]),
                "false_negatives": int(counts[0, 1]),
            }
        elif len(labels) <= MAX_LABELS:
            entry["level"] = float(result.level[i])
        results.append(entry)
    blamed = _blamed(result, table, test)
    facts = {
        "classes": labels,
        "positive": labels[table.positive] if binary else None,
        "training_rows": sizes[0],
        "test_rows": sizes[1],
    }
    report = Report(
        facts | {"results": [entry | {"blamed_rows": rows} for entry, rows in zip(results, blamed)]}
    )

    voters = "stumps" if options.depth == 1 else f"trees of depth {options.depth}"
    report.say(
        f"{name}: {voters} on {sizes[0]:,} rows x {data.table.shape[1]} features, with {sizes[1]:,} rows held out.",
        f"Positive is {labels[table.positive]!r}." if binary else f"The classes are {labels}.",
    )
    for i, matrix in enumerate(costs[: 0 if binary else 8]):
        sentences = [
            sentence
            for sentence in costs_in_words(matrix.numpy(), table.classes)
            if "matrix below" not in sentence
        ]
        report.say(f"Matrix {i + 1}:", *sentences, "..." * (len(sentences) == 6))
    _tabulate(report, results, binary)
    _explain(report, result, voters, blamed, options, binary)
    if binary and len(costs) > 1 and result.boostable.any():
        report.say(
            "The costs say which mistakes the weak hypotheses may make, and the decoding then undoes that bias.",
            "It leaves the dearer class the thinner margin, so its held-out errors can rise with its cost.",
            "To make one kind of error rarer on new rows, use `torchboost fit`.",
        )
    middle = len(costs) // 2
    report.blocks.append(
        f"The heaviest voters at {_setting(results, middle)}:\n{result.ensemble[middle].describe(top=3, labels=labels)}"
    )
    if options.plot and data.shards.rank == 0:
        if binary:
            confusion = oriented(tested, table.positive)
            save_plot(
                report,
                options.plot,
                lambda ax: plots.trade_off(oriented(costs, table.positive), confusion, ax=ax),
                lambda ax: plots.bounds(result, middle, ax=ax).set_title(
                    f"The bounds at {_setting(results, middle)}"
                ),
            )
        else:
            save_plot(report, options.plot, lambda ax: plots.bounds(result, middle, ax=ax))
    return report


def _confusions(
    result: BoostResult, binning: Binning, table: Labelled, rows: Tensor, device: torch.device
) -> Tensor:
    data = table.data
    counts = torch.zeros(len(result.upper), data.classes, data.classes, dtype=torch.int64)
    for part in (
        rows.nonzero()[:, 0].split(max(1, 2**24 // (len(counts) * data.classes))) if rows.any() else ()
    ):
        features = Encoder(binning.categories).transform(data.table[part.numpy()], warn=False).to(device)
        counts += confusion_of(result.ensemble.predict(features), data.labels[part], data.classes).cpu()
    return data.shards.sum(counts)


def _blamed(result: BoostResult, table: Labelled, test: Tensor) -> list[list[int]]:
    """For each cost, the data rows (from 1) that weigh most in the witness."""
    shards = table.data.shards
    numbers = (~test).nonzero()[:, 0] + 1 + sum(shards.share(len(test))[: shards.rank])
    points, weights = (part.cpu() for part in result.blamed(_BLAMED))
    sizes = shards.share(points.shape[1])
    order = shards.join(weights, sizes).argsort(dim=1, descending=True, stable=True)[:, :_BLAMED]
    return shards.join(numbers[points], sizes).gather(1, order).tolist()


def _setting(results: list[dict], i: int) -> str:
    return (
        f"{results[i]['fp_cost']:.3g}:{results[i]['fn_cost']:.3g}"
        if "fp_cost" in results[i]
        else f"matrix {i + 1}"
    )


def _tabulate(report: Report, results: list[dict], binary: bool) -> None:
    columns = {
        "threshold": "V(C)" if binary else "threshold",
        "lower": "lower",
        "upper": "upper",
        "verdict": "verdict",
        "rounds": "rounds",
        "training_errors": "train errors",
    }
    columns |= (
        {"false_positives": "held-out FP", "false_negatives": "held-out FN"}
        if binary
        else {"level": "level", "errors": "held-out errors", "cost": "held-out cost"}
    )
    rows = [
        [_setting(results, i), *("-" if entry.get(key) is None else entry[key] for key in columns)]
        for i, entry in enumerate(results)
    ]
    report.table(["FP:FN cost" if binary else "costs", *columns.values()], rows)


def _explain(
    report: Report,
    result: BoostResult,
    voters: str,
    blamed: list[list[int]],
    options: argparse.Namespace,
    binary: bool,
) -> None:
    goal = (
        f"fewer than {100 * options.slack:g}% of the training rows wrong"
        if options.slack
        else "every training row right"
    )
    if result.boostable.any():
        report.say(
            f"BOOSTABLE: the upper bound is below the threshold, which proves that the vote gets {goal}."
        )
    if (result.verdict == Verdict.NOT_BOOSTABLE).any():
        report.say(
            "NOT_BOOSTABLE: the lower bound reaches the threshold. There is a weighting of the rows under which",
            f"none of the {voters} beats guessing, so no vote of them can be proved to get {goal}."
            if binary
            else (
                f"none of the {voters} costs less than the threshold, so no vote of them can be proved to "
                f"get {goal}; one may still do well, so see the training errors. The level is the cost that "
                "a list of labels does guarantee."
            ),
        )
    if (open_ := result.verdict == Verdict.UNDECIDED).any():
        edge = float((1 - result.lower / result.threshold)[open_].max())
        report.say(
            f"UNDECIDED: the bounds lie on both sides of the threshold. No vote that gets {goal} was "
            "found, and none was ruled out.",
            f"Any edge that the stumps have is at most {edge:.1%} of the threshold. More --rounds may "
            "settle it, and --method lp always does."
            if options.depth == 1
            else "Greedy trees prove no lower bound; try more --rounds or --depth.",
        )
    if not result.boostable.all():
        first = int((~result.boostable).nonzero()[0])
        report.say(
            f"The hardest data rows for the first such cost are {', '.join(map(str, blamed[first]))}; "
            "check their labels.",
            "Noisy labels are the usual cause: --slack gives up a share of the rows, --depth allows "
            "trees, and `torchboost fit` is made for noisy tables.",
        )

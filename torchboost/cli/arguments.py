"""The commands and their flags."""

import argparse
import math
import re
from functools import partial
from typing import Any

from torchboost_bench import catalog

from .. import __version__


def _number(text: str) -> float:
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not 0 <= value < math.inf:
        raise argparse.ArgumentTypeError(f"{text!r} is not a finite, non-negative number")
    return value


def _cost(text: str) -> float | str:
    """A number, or else the name of a column."""
    try:
        float(text)
    except ValueError:
        return text
    return _number(text)


def _share(text: str) -> float:
    value = _number(text[:-1]) / 100 if text.endswith("%") else _number(text)
    if value >= 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a share below 1, such as 0.05 or 5%")
    return value


def _size(text: str) -> float:
    if not (found := re.fullmatch(r"([\d.e]+) ?([kmgt]?)b?", text.lower())):
        raise argparse.ArgumentTypeError(f"{text!r} is not a size, such as 500MB or 8GB")
    return _number(found[1]) * 1000 ** " kmgt".index(found[2] or " ")


def _class_limit(text: str) -> tuple[str, float]:
    label, _, rate = text.rpartition("=")
    if not label:
        raise argparse.ArgumentTypeError(f"{text!r} is not LABEL=RATE")
    return label, _share(rate)


def _whole(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number")
    return int(text)


def _encoding(name: str) -> str:
    try:
        "a".encode(name)
    except LookupError:
        raise argparse.ArgumentTypeError(f"{name!r} is no known encoding; try cp1252 or utf-16") from None
    return name


def _count(text: str, least: int = 1) -> int:
    if not re.fullmatch(r"\d+(_\d+)*", text) or int(text) < least:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of at least {least:,}")
    if int(text) >= 2**63:
        raise argparse.ArgumentTypeError(f"{text!r} is too large")
    return int(text)


def _tests(text: str) -> int:
    if text not in ("1", "2", "3"):
        raise argparse.ArgumentTypeError(
            f"{text!r} is not 1, 2 or 3 tests a rule; for a number of rules, use --max-rules"
        )
    return int(text)


def _dialect(command: argparse.ArgumentParser, columns: bool = True) -> None:
    group = command.add_argument_group("reading a CSV file")
    group.add_argument(
        "--delimiter", help="the separator, if it is guessed wrong ('tab' and 'space' stand for those)"
    )
    group.add_argument(
        "--skip", type=_whole, metavar="LINES", help="lines above the header, if that is guessed wrong"
    )
    group.add_argument(
        "--decimal",
        choices=[".", ","],
        metavar="MARK",
        help="the decimal mark, '.' or ','; the other parts thousands",
    )
    group.add_argument("--encoding", type=_encoding, help="such as cp1252 or utf-16 (default: UTF-8)")
    if columns:
        group.add_argument(
            "--missing",
            nargs="+",
            action="extend",
            default=[],
            metavar="WORD",
            help="more words for a blank, beside NA, ? and the like",
        )
        group.add_argument(
            "--not-missing",
            nargs="+",
            action="extend",
            default=[],
            metavar="WORD",
            help="words such as NA that are labels or categories, and no blanks",
        )
        group.add_argument(
            "--dates", choices=["dmy", "mdy", "ymd"], help="the order in a date such as 01/02/2024"
        )
        group.add_argument(
            "--first-year",
            type=_whole,
            metavar="YEAR",
            help="years of two digits are among the hundred from this one",
        )
        group.add_argument(
            "--durations",
            choices=["h:m", "m:s"],
            help="whether 59:30 is hours and minutes, or minutes and seconds",
        )


def _columns(command: Any, required: bool) -> None:
    """`command` is a parser or one of its groups, whose common type argparse keeps private."""
    command.add_argument("--target", required=required, metavar="COLUMN", help="the column of labels")
    command.add_argument(
        "--positive", metavar="LABEL", help="the positive label (default: the second, sorted)"
    )
    command.add_argument(
        "--label-case",
        choices=["merge", "keep"],
        help="for labels such as yes and Yes: read all in lower case, or keep them apart",
    )
    for flag, meaning in (
        ("--drop", "columns to leave out"),
        ("--text", "columns to read as categories"),
        ("--numbers", "columns to read as numbers, although they look like codes"),
    ):
        command.add_argument(flag, nargs="+", action="extend", default=[], metavar="COLUMN", help=meaning)


def _labelled_table(command: argparse.ArgumentParser) -> None:
    command.add_argument("file", help="a CSV (also gzipped) or Parquet table, or a folder of Parquet parts")
    _columns(command, required=True)
    command.add_argument(
        "--costs",
        metavar="FILE",
        help="labelled cost matrices: a row for each predicted label, a column for each true one",
    )
    command.add_argument(
        "--group", metavar="COLUMN", help="keep rows with one value on one side of every split"
    )
    command.add_argument("--time", metavar="COLUMN", help="hold out the latest rows, not random ones")
    command.add_argument("--by", metavar="COLUMN", help="report the held-out rows for each of its values too")
    command.add_argument(
        "--checkpoint", metavar="FILE", help="keeps the work; the same command resumes from it"
    )
    command.add_argument(
        "--timeout",
        type=_number,
        default=300,
        metavar="SECONDS",
        help="under torchrun, how long to wait for a rank (default: 300)",
    )
    _dialect(command)


def _new_costs(command: argparse.ArgumentParser, *, by_row: bool) -> None:
    group = command.add_argument_group("deciding at other costs than the model's own")
    for flag, error in ("--fp", "false positive"), ("--fn", "false negative"):
        group.add_argument(
            flag,
            type=_cost if by_row else _number,
            metavar="COST",
            help=f"the cost of a {error}{', or a column of them' if by_row else ''} (default: the model's)",
        )
    group.add_argument("--costs", metavar="FILE", help="a labelled cost matrix")
    group.add_argument(
        "--drop-limits",
        action="store_true",
        help="decide by costs alone, so the model's error limits do not hold",
    )


def _split(command: argparse.ArgumentParser, share: float) -> None:
    command.add_argument(
        "--test-size",
        type=_share,
        default=share,
        metavar="SHARE",
        help=f"rows held out for the report (default: {share})",
    )
    command.add_argument("--seed", type=_whole, default=0, help="of the held-out rows (default: 0)")


def _voters(parent: argparse.ArgumentParser, depth: str, *, pool: bool) -> None:
    command = parent.add_argument_group("what votes")
    command.add_argument("--depth", type=_whole, help=depth)
    command.add_argument("--exact", action="store_true", help="search every tree of that depth, up to 3")
    command.add_argument(
        "--rules", type=_tests, metavar="TESTS", help="a scorecard, of rules with up to 1, 2 or 3 tests"
    )
    command.add_argument(
        "--max-rules",
        type=_count,
        metavar="N",
        help="a scorecard of at most so many rules (default: no limit)",
    )
    command.add_argument(
        "--bins",
        type=partial(_count, least=2),
        metavar="N",
        help="the most bins of a column (default: 255, or 32 for rules and exact trees)",
    )
    if pool:
        command.add_argument(
            "--pool",
            action="store_true",
            help="the columns themselves vote: each holds a rule's or a model's labels or probabilities",
        )


def _monotone(command: argparse.ArgumentParser) -> None:
    for flag, never in ("--increasing", "falls"), ("--decreasing", "rises"):
        command.add_argument(
            flag,
            nargs="+",
            action="extend",
            default=[],
            metavar="COLUMN",
            help=f"as these rise, the probability of the positive label never {never}",
        )


def _sweep_settings(parent: argparse.ArgumentParser, *, pool: bool) -> None:
    _split(parent, 0.25)
    parent.add_argument(
        "-o", "--output", metavar="FILE", help="save the vote that decides, for `torchboost predict`"
    )
    _voters(parent, "1 for stumps (default), or more for trees", pool=pool)
    _monotone(parent)
    command = parent.add_argument_group(
        "the game, which gives the proof",
        "With none of these flags, a large table gets few rounds, on a sample of its rows.",
    )
    command.add_argument("--no-game", action="store_true", help="leave the game out")
    command.add_argument("--rounds", type=_whole, help="the most rounds (default: 2000)")
    command.add_argument(
        "--tol",
        type=_number,
        help="the gap to stop at, as a share of the threshold (default: 0.01)",
    )
    command.add_argument(
        "--method",
        choices=["auto", "hedge", "lp"],
        help="'auto' (default) is Hedge with a quick test that decides noisy tables; 'lp' is exact",
    )
    command.add_argument("--slack", type=_share, metavar="SHARE", help="training rows that may be given up")
    command.add_argument(
        "--memory", type=_size, metavar="SIZE", help="a budget, such as 8GB, to which the batch is split"
    )


def bench_flags(
    command: argparse.ArgumentParser, usual_suites: str, usual_repeats: int, output: str | None = None
) -> None:
    """The flags that `torchboost bench` and `python -m bench` share."""
    command.add_argument(
        "suites",
        nargs="*",
        metavar="SUITE",
        help=f"any of {', '.join(catalog.SUITES)}, or all (default: {usual_suites}). The manual describes each",
    )
    command.add_argument("--quick", action="store_true", help="tiny sizes, to see that everything runs")
    command.add_argument("--threads", type=_count, metavar="N", help="for both sides (default: torch's)")
    command.add_argument(
        "--repeats",
        type=_count,
        metavar="N",
        help=f"timed runs of each contender (default: {usual_repeats}, fewer for slow work, and 1 with --quick)",
    )
    command.add_argument("--compare", metavar="OLD.json", help="show regressions since an earlier run")
    command.add_argument(
        "-o", "--output", default=output, metavar="FOLDER", help="where to write results.json and results.md"
    )
    own = command.add_argument_group("your own data")
    own.add_argument("--pool", metavar="FILE", help="a pool file, as Pool.write makes")
    own.add_argument(
        "--table",
        dest="file",
        metavar="FILE",
        help="a CSV (also gzipped) or Parquet table, or a folder of Parquet parts",
    )
    _columns(own, required=False)
    own.add_argument(
        "--data", metavar="FOLDER", help="holds german, bank, wine_white and satimage as .csv.gz"
    )
    _dialect(command)
    sizes = command.add_argument_group("your own sizes")
    for name, size in catalog.SIZES.items():
        sizes.add_argument(
            catalog.flag(name),
            type=partial(_count, least=size.least),
            metavar="N",
            help=f"{size.meaning} (default: {size.full:,}; at least {size.least:,})",
        )


def parser() -> argparse.ArgumentParser:
    main = argparse.ArgumentParser(
        prog="torchboost", description="Boosting as a zero-sum game, many games at once.", allow_abbrev=False
    )
    main.add_argument("--version", action="version", version=f"torchboost {__version__}")
    commands = main.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def add(name: str, summary: str, device: bool = True) -> argparse.ArgumentParser:
        command = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        command.add_argument("--json", action="store_true", help="print one JSON object and nothing else")
        if device:
            command.add_argument("--device", default="auto", help="auto (default), cpu or cuda")
        return command

    demo = add("demo", "sweep 17 cost ratios on the breast-cancer table")
    demo.add_argument(
        "--plot", default="torchboost-demo.png", metavar="FILE", help="default: torchboost-demo.png"
    )
    _sweep_settings(demo, pool=False)

    sweep = add("sweep", "decide for many costs at once, and prove whether a vote can get every row right")
    _labelled_table(sweep)
    sweep.add_argument("--fp", type=_number, nargs="+", metavar="COST", help="costs of a false positive")
    sweep.add_argument(
        "--fn",
        type=_number,
        nargs="+",
        metavar="COST",
        help="costs of a false negative (default: 17 ratios that span the range where the decisions change)",
    )
    sweep.add_argument("--plot", metavar="FILE", help="save plots of the held-out errors and costs")
    _sweep_settings(sweep, pool=True)

    fit = add("fit", "train a classifier for a noisy table, with costs or error limits")
    _labelled_table(fit)
    fit.add_argument(
        "-o",
        "--output",
        default="model.safetensors",
        metavar="FILE",
        help="the model (default: model.safetensors)",
    )
    fit.add_argument(
        "--fp",
        type=_cost,
        metavar="COST",
        help="the cost of a false positive, or a column of them (default: 1)",
    )
    fit.add_argument(
        "--fn",
        type=_cost,
        metavar="COST",
        help="the cost of a false negative, or a column of them (default: 1)",
    )
    fit.add_argument(
        "--max-fpr", type=_share, metavar="RATE", help="a false-positive rate to hold on new data"
    )
    fit.add_argument(
        "--max-fnr", type=_share, metavar="RATE", help="a false-negative rate to hold on new data"
    )
    fit.add_argument(
        "--max-error",
        type=_class_limit,
        nargs="+",
        action="extend",
        default=[],
        metavar="LABEL=RATE",
        help="limits on the error of each class",
    )
    fit.add_argument(
        "--confidence", type=_share, default=0.95, help="of limits and intervals (default: 0.95)"
    )
    fit.add_argument(
        "--holdout",
        type=_share,
        metavar="SHARE",
        help="training rows kept for the limits (default: 0.25, or up to 0.6 if needed)",
    )
    fit.add_argument("--weight", metavar="COLUMN", help="a column of sample weights")
    fit.add_argument(
        "--algorithm",
        choices=["logistic", "vote", "hedge"],
        help="boosted trees (default), a penalised vote of stumps, or the pure game, calibrated",
    )
    fit.add_argument("--rounds", type=_whole, help="the most trees of a forest (default: 1000)")
    fit.add_argument(
        "--bags",
        type=_count,
        metavar="N",
        help="folds of a bag of forests (default: 5 on a small table, or 1)",
    )
    _monotone(fit)
    _voters(fit, "of a single forest (default: a bag of forests, or a depth that suits the table)", pool=True)
    fit.add_argument(
        "--plot",
        metavar="FILE",
        help="save plots of cost against ratio and of the error frontier (two classes)",
    )
    _split(fit, 0.2)

    predict = add("predict", "apply a model to a table, matching columns by name")
    predict.add_argument("model", help="a file written by `fit`, `sweep -o` or a classifier's save")
    predict.add_argument("file", help="a CSV (also gzipped) or Parquet table, or a folder of Parquet parts")
    predict.add_argument(
        "-o", "--output", metavar="FILE", help="a CSV file for the predictions (default: standard output)"
    )
    predict.add_argument(
        "--keep",
        nargs="+",
        action="extend",
        default=[],
        metavar="COLUMN",
        help="columns to copy to the output",
    )
    predict.add_argument(
        "--reasons", type=_count, metavar="N", help="name each row's N strongest SHAP values"
    )
    _new_costs(predict, by_row=True)
    _dialect(predict)

    describe = add("describe", "print a saved scorecard, or a vote's features", device=False)
    describe.add_argument("model", help="a file written by `fit` or `sweep -o`")
    describe.add_argument(
        "--plot", metavar="FILE", help="save the shapes of the 12 most important features of a vote of stumps"
    )

    export = add("export", "write a saved classifier as ONNX, from raw columns to the decision", device=False)
    export.add_argument("model", help="a file written by `fit` or `sweep -o`")
    export.add_argument("-o", "--output", default="model.onnx", metavar="FILE", help="default: model.onnx")
    _new_costs(export, by_row=False)
    _dialect(export, columns=False)

    game = add(
        "game", "the value, best die, ladder and verdict of a cost matrix or a guarantee", device=False
    )
    game.add_argument(
        "file",
        nargs="?",
        help="labelled cost matrices: a row for each predicted label, a column for each true one",
    )
    game.add_argument(
        "--z",
        type=_number,
        nargs="+",
        help="a learner's promised cost; or a limit for each matrix, taken as objectives",
    )
    game.add_argument(
        "--guarantee",
        type=_number,
        nargs=2,
        action="append",
        metavar=("FP", "FN"),
        help="joint error probabilities; repeat it for a region",
    )
    game.add_argument(
        "--plot", metavar="FILE", help="save a plot of the ladder, or of the guarantee and the coins"
    )
    _dialect(game, columns=False)

    add("check", "compare every kernel with its reference on this machine")
    bench = add("bench", "measure throughput on this machine, against its limits and the installed peers")
    bench_flags(bench, usual_suites=" ".join(catalog.SHORT_RUN), usual_repeats=catalog.SHORT_REPEATS)
    return main

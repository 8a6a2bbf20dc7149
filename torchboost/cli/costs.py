"""Costs on the command line: from flags or a file to the form that the classifiers take, and back into words."""

import argparse
from typing import Any, TypeAlias

import numpy as np

from .tables import column_named, data_file, find_label

Costs: TypeAlias = dict[Any, dict[Any, float]]
"""`{predicted: {true: cost}}`, with a row for each label and then for each other action."""

MOST_SENTENCES = 6


def zero_one(labels: list[Any]) -> Costs:
    return {predicted: {true: float(predicted != true) for true in labels} for predicted in labels}


def of_model(model: Any) -> Costs:
    labels = model.classes_.tolist()
    rows = zip(model.actions_.tolist(), model.costs_.tolist())
    return {choice: dict(zip(labels, row)) for choice, row in rows}


def for_the_game(settings: list[Costs]) -> np.ndarray:
    """Return `[B, k, k]`: what each label costs beyond the right one. The game has no other actions."""
    labels = list(next(iter(settings[0].values())))
    return np.array(
        [
            [[costs[predicted][true] - costs[true][true] for true in labels] for predicted in labels]
            for costs in settings
        ]
    )


def with_errors(costs: Costs, positive: Any, fp: float | None, fn: float | None) -> Costs:
    """Return the `costs` of two classes with new costs for the two errors. None leaves one as it is."""
    (negative,) = costs[positive].keys() - {positive}
    changed = {choice: dict(row) for choice, row in costs.items()}
    if fp is not None:
        changed[positive][negative] = fp
    if fn is not None:
        changed[negative][positive] = fn
    return changed


def from_flags(
    options: argparse.Namespace, base: Costs, positive: Any, errors: list[tuple[Any, Any]]
) -> list[Costs]:
    """Return the matrices of --costs, or else `base` with each pair of `errors` from --fp and --fn.

    The list is empty if none of the three flags is given.
    """
    labels = list(next(iter(base.values())))
    if options.fp is None and options.fn is None:
        return _from_file(options, labels) if options.costs else []
    if options.costs:
        raise ValueError("pass either --costs, or --fp and --fn")
    if len(labels) != 2:
        raise ValueError(
            f"--fp and --fn need two classes, but there are {len(labels)}: {labels[:20]}; pass --costs FILE"
        )
    return [with_errors(base, positive, fp, fn) for fp, fn in errors]


def one_from_flags(
    options: argparse.Namespace, base: Costs, positive: Any, column_means: dict[str, float]
) -> Costs | None:
    """Return the only matrix that the flags give, or None. `column_means` stand for the columns that they name."""
    errors = column_means.get("--fp", options.fp), column_means.get("--fn", options.fn)
    given = from_flags(options, base, positive, [errors])
    if len(given) > 1:
        raise ValueError(f"{options.costs} holds {len(given)} matrices, and {options.command} takes one")
    return given[0] if given else None


def _from_file(options: argparse.Namespace, labels: list[Any]) -> list[Costs]:
    """Read --costs, and replace the file's words for the labels, such as "2" or "YES", by the labels."""
    layout = options
    if "file" in options:  # then --delimiter and --skip are about the command's table
        layout = argparse.Namespace(decimal=options.decimal, encoding=options.encoding)
    matrices = data_file(options.costs, layout).costs()
    words = list(next(iter(matrices[0].values())))
    word_of = {find_label(word, labels, options.costs): word for word in words}
    if not len(words) == len(word_of) == len(labels):
        raise ValueError(f"{options.costs} has costs for {words}, but the labels are {labels}")
    columns = {label: word_of[label] for label in labels}
    rows = columns | {action: action for action in matrices[0] if action not in words}
    return [
        {choice: {true: matrix[row][word] for true, word in columns.items()} for choice, row in rows.items()}
        for matrix in matrices
    ]


def columns(options: argparse.Namespace) -> dict[str, str]:
    """Return the columns that --fp and --fn name, by flag."""
    return {flag: name for flag in ("--fp", "--fn") if (name := column_named(options, flag)) is not None}


def of_rows(options: argparse.Namespace, rows: Any) -> dict[str, Any]:
    """Return `fp_cost` and `fn_cost` for the `rows` of a file if either flag names a column, and otherwise nothing."""
    if not columns(options):
        return {}
    given = {"--fp": options.fp, "--fn": options.fn}
    for flag, name in columns(options).items():
        cells = given[flag] = rows.fp_cost if flag == "--fp" else rows.fn_cost
        if len(bad := np.flatnonzero(~(np.isfinite(cells) & (cells >= 0)))):
            raise ValueError(
                f"the column {name!r} ({flag}) is blank or negative in {len(bad)} row(s), first in data row "
                f"{bad[0] + 1}; every row needs a cost"
            )
    return {"fp_cost": given["--fp"], "fn_cost": given["--fn"]}


def in_words(costs: Costs, more: str = "...") -> list[str]:
    """Return a sentence for each of the costliest mistakes, and one for the rest: `more`, unless they cost alike."""
    cells = {
        (choice, true): cost
        for choice, row in costs.items()
        for true, cost in row.items()
        if choice != true or cost
    }
    is_square = len(costs) == len(next(iter(costs.values())))
    values = list(cells.values())
    usual = max(sorted(set(values)), key=values.count) if is_square and len(costs) > 2 else None
    special = sorted((cell for cell in cells if cells[cell] != usual), key=lambda cell: -cells[cell])
    sentences = [
        f"Predicting {choice!r} when the truth is {true!r} {_costs_or_earns(cells[choice, true])}."
        for choice, true in special[:MOST_SENTENCES]
    ]
    if len(special) > MOST_SENTENCES:
        sentences.append(more)
    elif usual is not None:
        sentences.append(f"Every {'other ' if special else ''}mistake {_costs_or_earns(usual)}.")
    return sentences


def _costs_or_earns(cost: float) -> str:
    return f"costs {cost:g}" if cost >= 0 else f"earns {-cost:g}"

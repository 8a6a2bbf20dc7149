"""Costs on the command line: from flags or a file to the arguments that the classifiers take, and into words."""

import argparse
from typing import Any

import numpy as np
from numpy import ndarray

from .tables import column_named, data_file, find_label

MOST_SENTENCES = 6


def from_flags(options: argparse.Namespace, labels: list[Any], fp: Any, fn: Any) -> dict[str, Any]:
    """Return a list of `costs` from --costs, or `fp_cost` and `fn_cost` for --fp and --fn, or else nothing."""
    if options.fp is None and options.fn is None:
        return {"costs": _from_file(options, labels)} if options.costs else {}
    if options.costs:
        raise ValueError("pass either --costs, or --fp and --fn")
    if len(labels) != 2:
        raise ValueError(
            f"--fp and --fn need two classes, but there are {len(labels)}: {labels[:20]}; pass --costs FILE"
        )
    return {"fp_cost": fp, "fn_cost": fn}


def one_from_flags(
    options: argparse.Namespace, labels: list[Any], column_means: dict[str, float]
) -> dict[str, Any]:
    """Return the arguments for one matrix of costs. `column_means` stand for the columns that the flags name."""
    given = from_flags(
        options, labels, column_means.get("--fp", options.fp), column_means.get("--fn", options.fn)
    )
    if len(given.get("costs", ())) > 1:
        raise ValueError(
            f"{options.costs} holds {len(given['costs'])} matrices, and {options.command} takes one"
        )
    return setting(given, 0) if options.costs else given


def setting(given: dict[str, Any], index: int) -> dict[str, Any]:
    """Return one setting from arguments that are lists."""
    return {name: values[index] for name, values in given.items()}


def as_array(matrices: list[dict[Any, dict[Any, float]]]) -> ndarray:
    """Return the numbers `[B, a, k]` of a cost file's matrices."""
    return np.array([[list(row.values()) for row in matrix.values()] for matrix in matrices])


def for_the_game(matrices: ndarray) -> ndarray:
    """Return `[..., k, k]`: what each label costs beyond the right one. The game has no other actions."""
    return matrices[..., : matrices.shape[-1], :] - matrices.diagonal(0, -2, -1)[..., None, :]


def _from_file(options: argparse.Namespace, labels: list[Any]) -> list[dict[Any, dict[Any, float]]]:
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


def in_words(matrix: ndarray, choices: list[Any], more: str = "...") -> list[str]:
    """Return a sentence for each of the costliest mistakes, and one for the rest: `more`, unless they cost alike."""
    cells = {
        (choice, true): cost
        for choice, row in zip(choices, matrix.tolist())
        for true, cost in zip(choices, row)
        if choice != true or cost
    }
    values = list(cells.values())
    usual = max(sorted(set(values)), key=values.count) if len(matrix) == matrix.shape[1] > 2 else None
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

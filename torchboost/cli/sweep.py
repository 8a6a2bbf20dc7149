"""`torchboost sweep`: a vote's decisions for a batch of costs, and then the game's proof."""

import argparse

import torch

from .. import binary_costs
from . import columns_report, decisions, proof
from .cost_files import Costs, costs_in_words, given_costs, oriented
from .ranks import ranks
from .report import Report, plot_format, require_outputs, save_plot
from .sweep_job import Sweep
from .tables import Labelled, read_labelled
from .voters import Voters

_MATRICES_IN_WORDS = 8


def default_costs(table: Labelled) -> Costs:
    """For two classes, 17 ratios from 1:16 to 16:1. For more, every mistake costs 1."""
    if len(table.classes) > 2:
        return Costs(1 - torch.eye(len(table.classes), dtype=torch.float64)[None], table.classes.tolist())
    ratios = 2 ** (torch.arange(-8, 9, dtype=torch.float64) / 2)
    matrices = binary_costs(ratios.clamp(min=1), ratios.flip(0).clamp(min=1))
    return Costs(oriented(matrices, table.positive), table.classes.tolist())


def run(options: argparse.Namespace) -> Report:
    with ranks(options) as (shards, device):
        with shards.together():
            plot_format(options.plot)
            voters = Voters.of(options)
            if shards.rank == 0:
                require_outputs(
                    [options.plot, options.checkpoint, options.output], [options.file, options.costs]
                )
        table = read_labelled(options, shards, pool=options.pool)
        columns_report.warn_of_suspects(table)
        with shards.together():
            costs = given_costs(options, table.classes, table.positive)
        costs = default_costs(table) if costs is None else costs
        test = table.data.held_out(options.test_size, options.seed)
        return sweep(options.file, Sweep(table, voters, costs, test, device, options))


def sweep(name: str, job: Sweep) -> Report:
    table = job.table
    costs = job.stated.matrices
    options = job.options
    if options.plot and job.binary and not job.test_rows:
        raise ValueError("the plot shows held-out errors, so it needs a --test-size that holds out some rows")
    game = proof.play(job)  # first, since it refuses costs that make no sense
    decided = decisions.fit(job)

    report = Report(
        {
            "classes": table.classes.tolist(),
            "positive": table.positive_label,
            "training_rows": job.training_rows,
            "test_rows": job.test_rows,
            "hypotheses": game.searched,
            "results": [game.facts(i) | {"decision": decided.facts(i)} for i in range(len(costs))],
        }
    )
    report.facts |= decided.rates()
    report.say(
        f"{name}: {job.training_rows:,} training rows x {table.data.X.shape[1]:,} features, and "
        f"{job.test_rows:,} held out.",
        table.classes_in_words(),
        columns_report.split_in_words(options),
    )
    columns_report.tell(report, table)
    if not job.binary or job.stated.actions or not torch.equal(costs, job.costs):
        for number, matrix in enumerate(costs[:_MATRICES_IN_WORDS], 1):
            report.say(
                f"Matrix {number}:",
                *costs_in_words(matrix.numpy(), [*job.stated.labels, *job.stated.actions], more="..."),
            )
    decided.tell(report)
    game.tell(report)

    shards = table.shards
    with shards.together():
        if options.output and shards.rank == 0:
            decided.save(report, options.output)
        if options.plot and shards.rank == 0:
            panels = decided.panels() if job.binary else [*decided.panels(), game.panel]
            save_plot(report, options.plot, *panels)
    return report

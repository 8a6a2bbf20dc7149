"""`torchboost sweep`: a vote's decisions for a batch of costs, and then the game's proof."""

import argparse

import torch

from . import columns_report
from . import sweep_game as proof
from . import sweep_report as decisions
from .costs import Costs, costs_in_words, given_costs
from .default_costs import equal_costs
from .ranks import ranks
from .report import Report, plot_format, require_outputs, save_plot
from .sweep_job import Sweep
from .tables import Labelled, read_labelled
from .hypothesis_class import Voters

_MATRICES_IN_WORDS = 8


def checked_voters(options: argparse.Namespace) -> Voters:
    """What the flags say should vote. Flags that contradict each other are refused here, before any work."""
    plot_format(options.plot)
    voters = Voters.of(options)
    if voters.monotone and voters.kind == "trees":
        raise ValueError("--increasing and --decreasing are for a vote of stumps; leave out --depth")
    if options.no_game and (flags := proof.given_flags(options)):
        raise ValueError(f"--{next(iter(flags))} is a setting of the game, which --no-game leaves out")
    return voters


def planned(
    table: Labelled, voters: Voters, costs: Costs | None, device: torch.device, options: argparse.Namespace
) -> Sweep:
    voters = voters.for_columns_of(table)
    test = table.data.held_out(options.test_size, options.seed)
    return Sweep(
        table, voters, costs or equal_costs(table), test, device, options, has_default_costs=costs is None
    )


def run(options: argparse.Namespace) -> Report:
    with ranks(options) as (shards, device):
        with shards.together():
            voters = checked_voters(options)
            if shards.rank == 0:
                require_outputs(
                    [options.plot, options.checkpoint, options.output], [options.file, options.costs]
                )
        table = read_labelled(options, shards, pool=options.pool)
        columns_report.warn_of_suspects(table)
        with shards.together():
            costs = given_costs(options, table.classes, table.positive)
        return sweep(options.file, planned(table, voters, costs, device, options))


def sweep(name: str, job: Sweep) -> Report:
    table = job.table
    options = job.options
    if options.plot and not job.test_rows:
        raise ValueError("the plot shows held-out errors, so it needs a --test-size that holds out some rows")
    # Given costs go to the game first, since it refuses those that make no sense. Default ones depend on the vote.
    game = None if options.no_game or job.has_default_costs else proof.play(job)
    decided = decisions.fit(job)
    job = decided.job
    costs = job.stated.matrices
    if game is None and not options.no_game:
        game = proof.play(job)

    report = Report(
        {
            "classes": table.classes.tolist(),
            "positive": table.positive_label,
            "training_rows": job.training_rows,
            "test_rows": job.test_rows,
            **({"hypotheses": game.searched, "game_rows": game.rows} if game else {}),
            "results": [
                job.cost_facts(i) | (game.facts(i) if game else {}) | {"decision": decided.facts(i)}
                for i in range(len(costs))
            ],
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
    if game:
        game.tell(report)

    shards = table.shards
    with shards.together():
        if options.output and shards.rank == 0:
            decided.save(report, options.output)
        if options.plot and shards.rank == 0:
            save_plot(report, options.plot, *decided.panels())
    return report

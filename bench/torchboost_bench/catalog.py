"""The suites and their sizes. `--help` reads this file, so it imports nothing heavy."""

from typing import NamedTuple


class Size(NamedTuple):
    full: int
    quick: int
    least: int
    meaning: str


class Suite(NamedTuple):
    """`function` is a generator of results in this package. It is handed only the `sizes` that it names."""

    function: str
    sizes: tuple[str, ...] = ()
    reads: str | None = None  # the flag that gives it the user's data


SIZES = {
    "hypotheses": Size(32_768, 1_024, 1, "in a pool"),
    "points": Size(16_384, 1_024, 16, "that a pool labels"),
    "problems": Size(64, 64, 1, "in the largest batch of a pool or of stumps"),
    "rows": Size(200_000, 4_000, 100, "of a table"),
    "features": Size(50, 50, 1, "of a table"),
    "rounds": Size(128, 8, 1, "in a call of boost"),
    "trees": Size(100, 10, 1, "in a forest"),
    "csv_rows": Size(2_000_000, 2_000, 100, "of the file in reading"),
    "games": Size(1_000_000, 2_000, 1, "in a batch; at most 20,000 of them at 32 x 32"),
    "game_side": Size(1_000, 12, 2, "of the largest square game in game-shapes"),
    "smooth_games": Size(1_000, 8, 1, "in the batch of smooth"),
    "ladder_labels": Size(16, 8, 2, "of the ladder in games"),
    "experts": Size(100, 100, 2, "of the single learner in hedge"),
    "rules": Size(100_000, 2_000, 100, "in exact, working-set and large-vote"),
    "rule_points": Size(8_192, 200, 50, "in working-set"),
    "vote_points": Size(10_000, 300, 200, "in stacking, long-vote and large-vote"),
    "models": Size(200, 10, 2, "in stacking"),
    "lp_rows": Size(13_000, 700, 100, "in stump-lp"),
    "fit_rows": Size(1_000_000, 10_000, 100, "in fit"),
    "copy_bytes": Size(2**29, 2**24, 1_024, "in the copy that finds the memory limit"),
    "matrix_side": Size(2_048, 256, 1, "in the product that finds the arithmetic limit"),
}

SUITES = {
    "limits": Suite("machine.limits", ("copy_bytes", "matrix_side")),
    "pool": Suite("pools.argmin", ("hypotheses", "points", "problems"), reads="pool"),
    "pool10": Suite("pools.ten_classes", ("hypotheses", "points", "problems")),
    "stumps": Suite("stumps.rounds", ("rows", "features", "problems", "rounds"), reads="table"),
    "stumps10": Suite("stumps.ten_classes", ("rows", "features", "problems", "rounds")),
    "rules": Suite("rules.scans", ("rows", "features"), reads="table"),
    "exact-trees": Suite("exact_trees.against_contree", reads="data"),
    "hedge": Suite("hedge.updates", ("experts", "rows", "problems")),
    "games": Suite("games.small", ("games", "ladder_labels")),
    "game-shapes": Suite("game_shapes.grid", ("game_side",)),
    "smooth": Suite("smooth.forward_and_backward", ("smooth_games",)),
    "exact": Suite("programs.pool_program", ("rules",)),
    "stump-lp": Suite("programs.stump_program", ("lp_rows",)),
    "working-set": Suite("working_set.to_a_gap", ("rules", "rule_points")),
    "forest": Suite("trees.forest", ("rows", "features", "trees"), reads="table"),
    "fit": Suite("trees.fit", ("fit_rows", "features", "trees"), reads="table"),
    "deep-trees": Suite("trees.deep", ("rows", "features", "trees"), reads="table"),
    "bag": Suite("bags.fits", ("trees",), reads="data"),
    "one-row": Suite("bags.one_row", ("features", "trees")),
    "quality": Suite("quality.classifier", reads="data"),
    "vote-quality": Suite("quality.vote", reads="data"),
    "scorecards": Suite("scorecards.held_out", reads="data"),
    "stacking": Suite("votes.stacking", ("vote_points", "models"), reads="data"),
    "stump-vote": Suite("stump_votes.against_peers", ("rows",), reads="data"),
    "tall-vote": Suite("stump_votes.many_rows", ("rows",)),
    "long-vote": Suite("votes.more_voters", ("vote_points",)),
    "large-vote": Suite("votes.large_pool", ("rules", "vote_points")),
    "certificate": Suite("jobs.certificates", ("rounds",)),
    "noisy-sweep": Suite("jobs.noisy_sweep", ("rows", "features", "trees")),
    "reading": Suite("reading.large_csv", ("csv_rows", "features")),
    "commands": Suite("commands.whole_commands", ("rows", "features"), reads="data"),
    "compile": Suite("commands.first_runs"),
    "growth": Suite("scaling.growth", ("rows", "features", "hypotheses", "points")),
    "threads": Suite(
        "scaling.second_thread", ("rows", "features", "hypotheses", "points", "games", "matrix_side")
    ),
    "large-pools": Suite("scaling.large_pools", ("hypotheses", "points")),
}

SHORT_RUN = ("limits", "pool", "stumps", "games", "forest")
SHORT_REPEATS = 3


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def default_sizes(quick: bool) -> dict[str, int]:
    return {name: size.quick if quick else size.full for name, size in SIZES.items()}

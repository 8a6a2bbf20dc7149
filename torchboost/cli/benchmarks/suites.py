"""The suites, their sizes, and running them so that one failure hides no other result."""

import traceback
from collections.abc import Callable, Iterable, Iterator

from . import games, jobs, machine, pools, report, scaling, stumps, trees, votes
from .measure import Bench, Result

Suite = Callable[[Bench], Iterator[Result]]

SUITES: dict[str, Suite] = {
    "limits": machine.limits,
    "pool": pools.argmin,
    "pool10": pools.ten_classes,
    "stumps": stumps.rounds,
    "hedge": stumps.hedge,
    "games": games.small,
    "exact": games.exact,
    "stump-lp": games.stump_program,
    "working-set": pools.working_set,
    "fit": trees.fit,
    "quality": trees.quality,
    "vote-quality": votes.quality,
    "stacking": votes.stacking,
    "large-vote": votes.large_pool,
    "certificate": jobs.certificates,
    "noisy-sweep": jobs.noisy_sweep,
    "commands": jobs.commands,
    "growth": scaling.growth,
    "threads": scaling.second_thread,
    "large-pools": scaling.large_pools,
}

# name: (full, quick)
SIZES = {
    "hypotheses": (32_768, 1_024),
    "points": (16_384, 1_024),
    "rows": (200_000, 4_000),
    "rounds": (128, 8),
    "games": (1_000_000, 2_000),
    "ladder_labels": (16, 8),
    "rules": (100_000, 2_000),
    "rule_points": (8_192, 200),
    "vote_points": (10_000, 300),
    "models": (200, 10),
    "lp_rows": (13_000, 700),
    "fit_rows": (1_000_000, 10_000),
    "trees": (100, 10),
    "copy_bytes": (2**29, 2**24),
    "matrix_side": (2_048, 256),
}


def run(
    bench: Bench, suites: Iterable[tuple[str, Suite]], results: list[Result], failures: dict[str, str]
) -> None:
    for name, suite in suites:
        try:
            for result in suite(bench):
                results.append(result)
                print(report.row(result), flush=True)
        except Exception as error:
            traceback.print_exc()
            failures[name] = f"{type(error).__name__}: {error}"

"""Roughly how much memory each suite takes, with its peers, so that a size that cannot fit is refused at once."""

from .measure import Bench

DENSE_ENTRIES = 2**29  # the most that the dense peer of a pool holds
MOST_LARGE_GAMES = 20_000  # of 32 x 32

_TABLE_CELL = 16  # bytes: the number, its bin, and the peers' copies
_ROW_OF_A_PROBLEM = 48  # bytes: Hedge's state and the witness


def bytes_needed(suite: str, bench: Bench) -> float:
    """The suites that are not named here have no size that the user can change."""
    sizes = bench.sizes
    rows = sizes["rows"]
    features = sizes["features"]
    problems = sizes["problems"]
    hypotheses = sizes["hypotheses"]
    points = sizes["points"]
    if bench.own_pool:  # it is mapped from its file, a piece at a time
        dense = _dense(bench.own_pool.hypotheses, bench.own_pool.points)
        pool = dense + _pool(0, bench.own_pool.points, problems)
    else:
        pool = _dense(hypotheses, points) + _pool(hypotheses, points, problems)
    tens = bench.scaled("hypotheses", 1 / 8)
    table_rows, table_features = bench.own_table.X.shape if bench.own_table else (rows, features)
    fit_rows = table_rows if bench.own_table else sizes["fit_rows"]
    matrices = 12 * sizes["matrix_side"] ** 2
    games = 1200 * sizes["games"]  # of 10 x 10, with their solutions
    needs = {
        "limits": max(2 * sizes["copy_bytes"], matrices),
        "pool": pool,
        "pool10": tens * points + _pool(tens, points, problems) + _dense(tens, points),
        "stumps": _table(table_rows, table_features, problems),
        "stumps10": _table(rows, features, problems),
        "hedge": 80 * problems * rows + 16_000 * sizes["experts"],
        "games": games,
        "game-shapes": 400 * sizes["game_side"] ** 2,
        "smooth": 100_000 * sizes["smooth_games"],
        "exact": 3000 * sizes["rules"],
        "stump-lp": 10_000 * sizes["lp_rows"],
        "working-set": _rules(sizes["rules"], sizes["rule_points"]),
        "forest": _table(table_rows, table_features) + _trees(sizes["trees"]),
        "fit": _table(fit_rows, table_features) + _trees(sizes["trees"]),
        "deep-trees": _table(table_rows, table_features) + _trees(sizes["trees"]),
        "stacking": 24 * sizes["models"] * sizes["vote_points"],
        "large-vote": 3 * sizes["rules"] * sizes["vote_points"],  # liblinear's sparse matrix
        "certificate": 200 * sizes["rounds"],
        "noisy-sweep": _table(rows, features, 64) + _trees(sizes["trees"]),
        "commands": _table(bench.scaled("rows", 1 / 10), features, 17),
        "growth": _table(10 * bench.scaled("rows", 1 / 2), features, 20) + _pool(10 * hypotheses, points, 8),
        "threads": _table(rows, features, 64) + _pool(hypotheses, points, 64) + games + matrices,
        "large-pools": _pool(bench.scaled("hypotheses", 32), bench.scaled("points", 1 / 4), 1),
    }
    return needs.get(suite, 0)


def _table(rows: int, features: int, problems: int = 1) -> float:
    histograms = 4096 * features * problems
    return rows * (_TABLE_CELL * features + _ROW_OF_A_PROBLEM * problems) + histograms


def _pool(hypotheses: int, points: int, problems: int) -> float:
    return hypotheses * points / 8 + problems * (_ROW_OF_A_PROBLEM * points + 8 * hypotheses)


def _dense(hypotheses: int, points: int) -> float:
    return 4 * min(hypotheses * points, max(DENSE_ENTRIES, points))


def _rules(rules: int, points: int) -> float:
    """The pool, and the float32 columns of one chunk of rules."""
    return _pool(rules, points, 1) + 12 * min(rules, 2000) * points


def _trees(trees: int) -> float:
    return 10_000 * trees

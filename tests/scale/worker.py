"""One rank of the distributed tests: `worker.py MODE RANK RANKS FOLDER`."""

import datetime
import os
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import torch
import torch.distributed as dist

import torchboost as tb
from tests.helpers import noisy_table, random_pool
from torchboost.boosting.game.hedge_player import HedgePlayer
from torchboost.forest import binning
from torchboost.games.costs import class_errors
from torchboost.runtime import checkpoint as checkpoints

COSTS = tb.binary_costs(1, [0.5, 3])


def share(count, rank, ranks):
    ends = [0, *[count // 7, count // 2][: ranks - 1], count]
    return slice(ends[rank], ends[rank + 1])


def sorted_table(classes):
    """Sorted by label, so that the first shard lacks a class."""
    X, y = noisy_table(900, 10, classes)
    X[::13, 1] = np.nan
    return X[y.argsort(kind="stable")], np.sort(y)


def everything(rank=0, ranks=1, group=None):
    found = {}
    rows = share(900, rank, ranks)

    def keep(name, result, new):
        found[name] = torch.cat(
            [part.flatten() for part in (result.lower, result.upper, result.ensemble.votes(new))]
        )

    for classes, costs in ((2, COSTS), (3, None)):
        X, y = sorted_table(classes)
        stumps = tb.Stumps(X[rows], group=group)
        keep(f"stumps {classes}", tb.boost(stumps, y[rows], costs, rounds=40), X)
        keep(f"slack {classes}", tb.boost(stumps, y[rows], costs, rounds=10, slack=0.2), X)
        keep(
            f"trees {classes}", tb.boost(tb.Trees(X[rows], depth=3, group=group), y[rows], costs, rounds=6), X
        )
        rules = tb.Rules(X[rows], bins=4, group=group)  # enough of them for a working set
        keep(f"rules {classes}", tb.boost(rules, y[rows], costs, rounds=20), X)
        found[f"vote of rules {classes}"] = tb.fit_vote(rules, y[rows], penalty=0.05).predict_proba(X)
        best = tb.Trees(X[rows, :3], classes, bins=4, exact=True, group=group)
        keep(f"exact trees {classes}", tb.boost(best, y[rows], costs, rounds=5), X[:, :3])
        found[f"limits {classes}"] = tb.meet_limits(
            stumps, y[rows], class_errors(classes), [0.2] * classes, within_class=True
        ).achieved
        frame = (
            pd.DataFrame(X).add_prefix("x").assign(word=np.array(list("abcdef"))[(y + np.arange(900) % 4)])
        )
        limits = {"max_fpr": 0.1} if classes == 2 else {"max_class_error": {0: 0.45}}
        model = tb.BoostClassifier(max_iter=12, max_depth=3, **limits).fit(
            frame[rows], y[rows], (0.5 + np.arange(900) % 3)[rows], group=group
        )
        found[f"classifier {classes}"] = torch.from_numpy(
            np.column_stack([model.predict_proba(frame), model.predict(frame)])
        )
        crowded = frame.assign(town=[f"town {row % 40}" for row in range(900)])
        customers = np.arange(900) % 300
        bag = tb.BoostClassifier(max_iter=12, bags=2, **limits).fit(
            crowded[rows], y[rows], groups=customers[rows], group=group
        )
        found[f"bag {classes}"] = torch.from_numpy(
            np.column_stack([bag.predict_proba(crowded), bag.predict(crowded)])
        )
        copies = np.arange(900) * 7 % 300 * 3
        together = tb.BoostClassifier(max_iter=2, max_depth=2, **limits).fit(
            frame.iloc[copies[rows]], y[copies[rows]], group=group
        )
        assert together.n_training_rows_ % 3 == 0
        found[f"copies {classes}"] = torch.from_numpy(together.predict_proba(frame))
        card = tb.RuleClassifier(max_rules=3, bins=4, **limits).fit(frame[rows], y[rows], group=group)
        found[f"scorecard {classes}"] = torch.tensor(list(card.describe().encode()))
        found[f"sweep {classes}"] = torch.from_numpy(model.sweep(frame[rows], y[rows], group=group).confusion)
        for size, method in ((150, "hedge"), (150, "lp"), (8400, "hedge")):
            predictions, labels = random_pool(size, 50, classes, 0.1)
            pool = tb.Pool(predictions[share(size, rank, ranks)], group=group)
            keep(
                f"pool {classes} {size} {method}",
                tb.boost(pool, labels, costs, rounds=40, method=method),
                predictions,
            )
        found[f"vote of a pool {classes}"] = tb.fit_vote(pool, labels, penalty=0.1).predict_proba(predictions)
        few = tb.Stumps(X[rows, :3], bins=8, group=group)
        weights = (np.arange(900) % 3)[rows]
        found[f"vote {classes}"] = tb.fit_vote(few, y[rows], sample_weight=weights, folds=2).predict_proba(
            X[:, :3]
        )
        keep(f"auto {classes}", tb.boost(few, y[rows], costs, rounds=8, method="auto"), X[:, :3])
        game = tb.BoostClassifier(algorithm="hedge", max_iter=8).fit(frame[rows], y[rows], group=group)
        found[f"calibrated {classes}"] = torch.from_numpy(game.predict_proba(frame))
        named = tb.Pool(
            predictions[share(size, rank, ranks)], range(size)[share(size, rank, ranks)], group=group
        )
        found[f"names {classes}"] = torch.tensor(int(named.describe(size - 1)))
        found[f"argmin {classes}"] = torch.stack(pool.mistakes(labels).argmin(torch.ones(50)))
    full = binning.SAMPLE_ROWS
    binning.SAMPLE_ROWS = 400
    found["sampled edges"] = tb.Stumps(X[rows], group=group)._binning.edges
    binning.SAMPLE_ROWS = full
    return found


def long_run(rank, ranks, group, checkpoint):
    X, y = sorted_table(2)
    rows = share(900, rank, ranks)
    return tb.boost(tb.Stumps(X[rows], group=group), y[rows], COSTS, rounds=150, tol=0, checkpoint=checkpoint)


def main(mode, rank, ranks, folder):
    torch.set_num_threads(1)
    dist.init_process_group(
        "gloo", f"file://{folder}/{mode}.store", datetime.timedelta(seconds=90), ranks, rank
    )
    group = dist.group.WORLD
    if mode == "same":
        torch.save(everything(rank, ranks, group), folder / f"{rank}.pt")
        return
    try:
        tb.boost(tb.Stumps([[0], [1]], group=group), [0, np.nan if rank == 1 else 1])
    except ValueError as error:
        print(error, flush=True)
    checkpoints.SECONDS_BETWEEN_SAVES = 0
    review = HedgePlayer.review
    if rank == 1:
        HedgePlayer.review = lambda player: os._exit(9) if player.round > 100 else review(player)
    long_run(rank, ranks, group, folder / "run")


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]), Path(sys.argv[4]))

"""Which rows of a table are held out: random ones, whole groups, or the latest."""

import argparse

import numpy as np
import torch
from torch import Tensor

from ..runtime.sampling import class_counts, hold_out
from ..tables.groups import Groups
from .dataset import Labelled


def held_out(table: Labelled, share: float, seed: int, without: Tensor | None = None) -> Tensor:
    """A mask of a `share` of the rows outside the mask `without`. At random it takes as much of each class."""
    among = table.weights > 0 if without is None else (table.weights > 0) & ~without
    groups = None if table.groups is None else Groups.of(table.groups, len(among), table.shards)
    if "--time" in table.others:
        return _latest(table, among, share, groups)
    counts = table.counts() if groups is None else groups.counts(table.codes, among, len(table.classes))
    wanted = [min(round(share * count), count - 1) for count in counts]
    if groups is None:
        return hold_out(table.codes, among, wanted, seed + 100, table.shards)
    return groups.hold_out(table.codes, among, wanted, seed + 100)


def require_every_label(table: Labelled, held: Tensor) -> None:
    earlier = class_counts(table.codes, table.weights_without(held) > 0, len(table.classes), table.shards)
    if 0 in earlier:
        raise ValueError(
            f"the label {table.classes.tolist()[earlier.index(0)]!r} occurs only in the latest rows, which --time "
            "holds out, so it cannot be learnt; leave out --time, or those rows"
        )


def in_words(options: argparse.Namespace) -> str:
    """How the held-out rows were chosen, unless that was at random."""
    group = getattr(options, "group", None)
    time = getattr(options, "time", None)
    if time and group:
        return f"Held-out rows are those of the values of {group!r} that first appear latest in {time!r}."
    if time:
        return f"Held-out rows are the latest by {time!r}."
    return f"Rows with one value of {group!r} stay on one side of every split." if group else ""


def _latest(table: Labelled, among: Tensor, share: float, groups: Groups | None) -> Tensor:
    """Rows of one time stay together. A group's time is that of its first row."""
    shards = table.shards
    sizes = shards.share(len(among))
    times = shards.join(torch.from_numpy(table.others["--time"]), sizes).numpy()
    if groups is not None:
        firsts = np.full(groups.numbers.max() + 1, np.inf)
        np.minimum.at(firsts, groups.numbers, times)
        times = firsts[groups.numbers]
    ordered = np.sort(times[shards.join(among.long(), sizes).numpy() > 0])
    count = round(share * len(ordered))
    if not count:
        return torch.zeros_like(among)
    later = ordered[ordered > ordered[0]]
    if not len(later):
        raise ValueError("the rows have too few different times to be split by --time; leave it out")
    start = max(ordered[-count], later[0])
    return torch.from_numpy(times >= start).split(sizes)[shards.rank] & among

"""Splits by time, and the warning about a split that is far from its share."""

from typing import Any

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from ..data.cells import plain
from ..data.columns import read_column
from ..data.groups import Groups
from ..runtime.cautions import DataWarning, warn
from ..runtime.shards import Shards


def latest(own_times: ndarray, among: Tensor, share: float, groups: Groups | None, shards: Shards) -> Tensor:
    """Return a mask of the latest `share` of the rows `among`. A group's time is that of its first row."""
    sizes = shards.share(len(among))
    times = shards.join(torch.from_numpy(own_times), sizes).numpy()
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
        raise ValueError(
            "the rows have too few different times for the latest to be held out; leave out the times"
        )
    start = max(ordered[-count], later[0])
    return torch.from_numpy(times >= start).split(sizes)[shards.rank] & among


def warn_if_far_from(share: float, held: Tensor, among: Tensor, shards: Shards) -> None:
    """Warn if there were too few groups or times to hold out about the `share` that was asked for."""
    count, total = shards.sum(torch.stack([held.sum(), among.sum()])).tolist()
    wanted = round(share * total)
    if wanted and not wanted / 3 <= count <= 2 * wanted:
        warn(
            DataWarning(
                f"{count:,} of {total:,} rows are held out, where {wanted:,} were wanted, since rows of one group or "
                "one time stay together, and there are few of those"
            )
        )


def as_times(times: Any, rows: int, shards: Shards) -> ndarray:
    """Return the times `[n]` as floats: numbers as they are, and dates as seconds since 1970."""
    with shards.together():
        if np.shape(plain(times)) != (rows,):
            raise ValueError(
                f"times has shape {np.shape(plain(times))}; expected ({rows},), a time for each row"
            )
    seconds = read_column({"times": plain(times)}, shards, may_be_times=True)
    with shards.together():
        if np.isnan(seconds).any():
            raise ValueError(f"times is blank in row {np.isnan(seconds).argmax()}; give every row a time")
    return seconds

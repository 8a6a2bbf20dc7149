"""Each level is a list of jobs. A job sums one node's points, and searches each histogram while it is in L1.

A node of more than a slab of points keeps its histograms in a slot. Then only its smaller child is summed,
and the larger takes the slot over, by subtraction. Smaller nodes are summed into scratch space, and leave
nothing behind. The threads share the level's (job, feature) pairs, in runs of equal cost.
"""

from typing import NamedTuple

import numpy as np
from numpy import ndarray

from .. import simd
from ..threads import allocating, inline
from ..tree.reference import NO_SPLIT
from . import cpu_rows, cpu_splits, cpu_sums
from .cpu_rows import Partition
from .cpu_splits import Best, Scratch
from .cpu_sums import GROUP, SLAB, STREAM, Slab
from .reference import Rules

_CHUNK = 32 * GROUP  # features that are gathered at a time
_SEARCH_COST = 3  # of a bin, in additions of a point
NONE = -1
JOB_FIELDS = 5
_TREE, _NODE, _SIBLING, _POINTS, _COST = range(JOB_FIELDS)  # the cost is that of one feature


class Work(NamedTuple):
    """The inputs, and all that lasts from level to level. Nodes are numbered as in `cpu_rows`."""

    bins: ndarray  # flat
    by_row: ndarray  # as uint64
    statistics: ndarray
    features: ndarray
    histograms: ndarray  # [slots, F, width, C]
    slots: ndarray  # [B, nodes]
    jobs: ndarray
    splits: ndarray
    sums: ndarray  # [B, nodes, C]


@inline
def plan(work: Work, partition: Partition, level: int, rules: Rules, sharded: bool) -> tuple[int, int]:
    """Write a level's jobs and give out slots. Returns how many jobs there are, and their cost for one feature."""
    trees, nodes = work.slots.shape
    width = work.histograms.shape[2]
    sizes = work.sums[:, :, 2 * rules.outputs]
    free = 0
    for tree in range(trees):
        for node in range(nodes):
            free = max(free, work.slots[tree, node] + 1)
    count = 0
    cost = 0
    for tree in range(trees):
        for node in range(1 << level, 2 << level):
            sibling = NONE
            if level:
                parent = node // 2
                if work.splits[tree, parent - 1, 1] == NO_SPLIT:
                    continue
                if work.slots[tree, parent] != NONE:
                    if node != 2 * parent + (sizes[tree, 2 * parent + 1] < sizes[tree, 2 * parent]):
                        continue
                    sibling = node ^ 1
                    work.slots[tree, sibling] = work.slots[tree, parent]
                if sizes[tree, node if sibling == NONE else sibling] < 2 * rules.least:
                    continue
            points = cpu_rows.count(partition, tree, node)
            if sharded:  # the layout that `AddUp` asks for
                work.slots[tree, node] = node // 2 * trees + tree
            elif points > SLAB:
                work.slots[tree, node] = free
                free += 1
            searched = width if sibling == NONE else 2 * width
            job = work.jobs[count]
            job[_TREE] = tree
            job[_NODE] = node
            job[_SIBLING] = sibling
            job[_POINTS] = points
            job[_COST] = points + width + _SEARCH_COST * searched
            cost += job[_COST]
            count += 1
    return count, cost


class _Buffers(NamedTuple):
    """One thread's own."""

    rows: ndarray
    words: ndarray
    word_bytes: ndarray  # the same memory
    values: ndarray
    histograms: ndarray  # [GROUP, width, C]
    scratch: Scratch


@allocating
def run(
    work: Work,
    partition: Partition,
    count: int,
    cost: int,
    rules: Rules,
    best: Best,
    adding: bool,
    searching: bool,
    share: int,
) -> None:
    """One share of a level's `count` jobs."""
    _, features, width, channels = work.histograms.shape
    words = np.empty(work.by_row.shape[1] * STREAM, np.uint64)
    buffers = _Buffers(
        np.empty(SLAB, np.int64),
        words,
        words.view(np.uint8),
        np.empty((SLAB, channels), np.int32),
        simd.aligned(GROUP * width * channels, work.sums).reshape(GROUP, width, channels),
        Scratch(
            np.empty(257, np.int64), np.empty((channels, 256), np.int64), np.empty((2, 256)), np.empty(256)
        ),
    )
    shares, trees, nodes = best.merits.shape
    for tree in range(trees):
        for place in range(nodes):
            best.merits[share, tree, place] = -1
    before = 0
    for position in range(count):
        job = work.jobs[position]
        low = _features_within(cost * share // shares - before, job[_COST], features)
        high = _features_within(cost * (share + 1) // shares - before, job[_COST], features)
        before += job[_COST]
        for first in range(low, high, _CHUNK):
            last = min(first + _CHUNK, high)
            _do(work, partition, job, first, last, rules, buffers, best, share, adding, searching)


@inline
def _features_within(cost: int, whole_cost: int, features: int) -> int:
    """How many of a job's features lie within this much of its cost. Where there are many, in whole groups."""
    step = GROUP if features >= 4 * GROUP else 1
    if cost >= whole_cost:
        return features
    return min(features, (2 * features * max(cost, 0) // (whole_cost * step) + 1) // 2 * step)


@inline
def _do(
    work: Work,
    partition: Partition,
    job: ndarray,
    low: int,
    high: int,
    rules: Rules,
    buffers: _Buffers,
    best: Best,
    share: int,
    adding: bool,
    searching: bool,
) -> None:
    """One job, for the tree's features from `low` up to `high`."""
    tree = job[_TREE]
    node = job[_NODE]
    slot = work.slots[tree, node]
    features = work.features[tree]
    points = job[_POINTS] if adding else 0
    block = taken = np.int64(0)  # with a literal, Numba would compile `take` a second time
    for first in range(0, max(points, 1), SLAB):
        size = min(SLAB, points - first)
        if node == 1:
            statistics = work.statistics[tree]
            slab = Slab(work.bins[first:], 1, len(statistics), statistics[first : first + size])
        else:
            rows = buffers.rows[:size]
            block, taken = cpu_rows.take(partition, tree, node, block, taken, rows)
            statistics = work.statistics[tree]
            cpu_sums.gather(work.by_row, statistics, rows, features[low:high], buffers.words, buffers.values)
            slab = Slab(buffers.word_bytes, 8, 8 * STREAM, buffers.values[:size])
        for position in range(low, high, GROUP):
            group = features[position : min(position + GROUP, high)]
            sums = buffers.histograms if slot == NONE else work.histograms[slot, position:]
            if adding and first == 0:
                for at in range(0, len(group) * sums.shape[1] * sums.shape[2], 4):
                    simd.store(sums, at, simd.splat(np.int64(0), 4))
            cpu_sums.add(slab, group, sums)
            if searching and first + size == points:
                for i in range(len(group)):
                    _search(work, job, position + i, sums[i], rules, buffers.scratch, best, share)


@inline
def _search(
    work: Work,
    job: ndarray,
    position: int,
    sums: ndarray,
    rules: Rules,
    scratch: Scratch,
    best: Best,
    share: int,
) -> None:
    """Search a job's node, whose histogram for one feature is `sums`, and then its sibling."""
    tree = job[_TREE]
    node = job[_NODE]
    if node == 1 and position == 0:
        for cell in range(len(sums)):
            for channel in range(sums.shape[1]):
                work.sums[tree, 1, channel] += sums[cell, channel]
    for member in range(1 if job[_SIBLING] == NONE else 2):
        if member:
            node = job[_SIBLING]
            parent = work.histograms[work.slots[tree, node], position]
            for at in range(0, sums.size, 4):
                simd.store(parent, at, simd.subtract(simd.load(parent, at, 4), simd.load(sums, at, 4)))
            sums = parent
        if node == 1 or work.sums[tree, node, 2 * rules.outputs] >= 2 * rules.least:
            place = node - best.merits.shape[2]
            cpu_splits.search(sums, work.features[tree, position], rules, scratch, best, share, tree, place)

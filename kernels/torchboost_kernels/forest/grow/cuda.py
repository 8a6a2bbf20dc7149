import torch
from torch import Tensor

from ... import gpu
from ...dispatch import Unsuited
from ...gpu.source import THREADS, WIDE_BLOCK, Source, tiles
from ..predict.reference import NO_SPLIT
from .reference import TIE, AddUp, BinLayouts, GrownTrees, SplitConstraints, TreeSettings

_CHANNELS = 3  # that a block holds: all of them, with one output
_MIN_SPAN = 512  # points. Fewer would not repay clearing and flushing a tile
_EACH = 8
_NODE_FIELDS = 4
SOURCE = Source(__file__, CHANNELS=_CHANNELS, MIN_SPAN=_MIN_SPAN, EACH=_EACH, TIE=TIE, NO_SPLIT=NO_SPLIT)


def grow(
    table: BinLayouts,
    statistics: Tensor,
    features: Tensor,
    rules: TreeSettings,
    limits: SplitConstraints,
    add_up: AddUp,
) -> GrownTrees:
    trees, points, channels = statistics.shape
    if points >= 2**31 - WIDE_BLOCK:  # the lists of points are int32
        raise Unsuited
    chosen = features.shape[1]
    depth = rules.depth
    leaves = 2**depth
    histograms = features.new_zeros((leaves // 2, trees, chosen, table.width, channels))
    counters = features.new_zeros(trees * leaves * (1 + 2 * _NODE_FIELDS))  # one launch clears both
    rows, nodes = counters.tensor_split([trees * leaves])
    found = features.new_empty((trees, leaves // 2, chosen, 2))
    order = statistics.new_empty((trees, points))
    grown = GrownTrees(
        splits=statistics.new_empty((trees, leaves - 1, 3)),
        sums=features.new_empty((trees, leaves, channels)),
        rows=rows.view(trees, leaves),
        places=statistics.new_empty((trees, points), dtype=torch.int16),
    )

    card = gpu.card_of(statistics.device)
    used = 2 * rules.outputs + 1
    lanes = min(32, 1 << (chosen - 1).bit_length())
    while 4 * _CHANNELS * table.width * lanes > card.shared_bytes:
        lanes //= 2
    parts = trees * tiles(chosen, lanes) * tiles(used, _CHANNELS)
    shares = min(tiles(2 * card.processors, parts), tiles(points, _MIN_SPAN))

    signs = features.new_empty(0, dtype=torch.int8) if limits.signs is None else limits.signs
    thresholds = table.bins.new_empty(0) if limits.thresholds is None else limits.thresholds
    for level in range(depth):
        parents = slice(2**level // 2, 2**level)
        shape = trees, chosen, table.width, channels
        SOURCE.launch(
            "add_points",
            parts * shares,
            *(table.by_row, statistics, features, nodes, order, histograms),
            *(level, depth, trees, points, table.by_row.shape[1], chosen, table.width, channels),
            *(used, lanes, shares),
            threads=WIDE_BLOCK,
            shared_bytes=4 * _CHANNELS * table.width * lanes,
        )
        if add_up:
            histograms[parents] = add_up(histograms[parents])
        SOURCE.launch(
            "search_features",
            (parents.stop - parents.start) * trees * chosen,
            *(histograms, nodes, found, features, signs, thresholds),
            *(level, depth, *shape, rules.outputs, float(rules.penalty), rules.least),
            *(len(signs), len(thresholds)),
        )
        SOURCE.launch(
            "choose_splits",
            trees << level,
            *(histograms, found, features, nodes, grown.splits, grown.sums),
            *(level, depth, *shape, rules.outputs, float(rules.penalty)),
        )
        SOURCE.launch(
            "descend",
            trees * tiles(points, _EACH * THREADS),
            *(table.bins, grown.splits, nodes, grown.places, order, rows),
            *(level, depth, points),
            shared_bytes=8 << level,
        )
    return grown

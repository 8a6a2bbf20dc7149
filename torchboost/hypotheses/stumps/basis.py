"""Stumps in `fit_vote`. Their codes are the table's own bins, so a pass costs the same however many of them vote."""

import torch
from torch import Tensor

from torchboost_kernels import MAX_WEIGHT
from torchboost_kernels.stumps.histogram import histogram
from torchboost_kernels.stumps.search import decode, encode
from torchboost_kernels.vote.step import MAX_BLOCK, Metric

from ...runtime.memo import Turn
from ...runtime.shards import Shards
from ..basis import Candidates, Encoding, Gradient, by_label, label_effects, outputs_of, step_functions

_STRETCH = 8  # neighbouring cuts are nearly alike, so a search offers only the best of so many
_FEWEST = 256  # candidates, which cost a pass nothing
_LEAST_VARIANCE = 1e-12  # as a share of the whole curvature, for a cut that has all the weight on one side


class StumpBasis:
    """The stumps on `cuts [n, 3]` of `bins [D, N]`. A feature whose direction is 1 may only raise the label."""

    needs_rows = False  # the sums by bin give every stump's edge

    def __init__(
        self, bins: Tensor, width: int, cuts: Tensor, classes: int, directions: Tensor, shards: Shards
    ) -> None:
        self.constraints = tuple(directions.tolist()) if directions.any() else ()
        self._bins = bins
        self._classes = classes
        self._shards = shards
        self._shape = outputs_of(classes), len(bins), width
        self._features, self._thresholds, self._missing_right = cuts.long().unbind(1)

        # A search reads the cuts stretch by stretch, and these are their facts in that order.
        self._searched = _stretches(self._features).flatten()
        feature, threshold, self._sends_blanks_right = cuts.long()[self._searched].T.contiguous()
        self._cells = feature * width, feature * width + threshold
        direction = directions[feature] * (threshold > 0)  # the threshold 0 parts only the blanks
        self._barred = torch.stack([direction < 0, direction > 0])  # from rising, and from falling

    def encode(self, ids: Tensor) -> Encoding:
        self._active = cut, left, right = decode(ids, self._classes)
        threshold = self._thresholds[cut]
        codes = torch.stack([torch.zeros_like(cut), torch.ones_like(cut), threshold + 1], 1)
        blank = torch.where(self._missing_right[cut] > 0, right, left)
        lowest = torch.where(threshold > 0, left, right)
        labels = torch.stack([blank, lowest, right], 1)
        _, _, width = self._shape
        jumps = step_functions(self._features[cut], codes.clamp(max=width - 1), labels, self._shape)
        return Encoding(self._bins[None], width, jumps)

    def metric(self, curvature: Tensor) -> Metric:
        """Return the covariances within each feature's stumps, from the curvature's running sums by bin."""
        unit = self._shards.max(curvature.max()).clamp(min=1e-200) / (MAX_WEIGHT - 1)
        sums = histogram(self._bins, (curvature / unit).ceil_().int(), None, (1, self._shape[2]))
        running = self._shards.sum(sums)[0].cumsum(1)  # [D, width, K]
        totals = running[0, -1].clamp(min=1) * unit

        cut, left, right = self._active
        feature = self._features[cut]
        above = (running[feature, -1] - running[feature, self._thresholds[cut]]) * unit  # [m, K]
        blank = running[feature, 0] * self._missing_right[cut, None] * unit
        share = (above + blank) / totals  # of the curvature, on the right
        effects = label_effects(self._classes, cut.device)
        rise = effects[right] - effects[left]

        starts, block = _blocks(feature)
        size = int(starts.diff().max()) if len(cut) else 1
        members = (starts[:-1, None] + torch.arange(size, device=cut.device)).clamp(max=len(cut) - 1)
        gram = totals.new_zeros(len(cut), size)
        for output, total in enumerate(totals):
            voters = rise[:, output].nonzero()[:, 0]
            facts = torch.stack([above[:, output], blank[:, output], share[:, output], rise[:, output]])
            own_above, own_blank, own_share, own_rise = facts[:, voters, None]
            its_above, its_blank, its_share, its_rise = (
                fact[members].index_select(0, block[voters]) for fact in facts
            )
            both_right = its_above.clamp_(max=own_above).add_(its_blank.clamp_(max=own_blank))
            covariances = both_right.sub_(its_share.mul_(own_share * total))
            gram.index_add_(0, voters, covariances.mul_(own_rise).mul_(its_rise))
        voters = torch.arange(len(cut), device=cut.device)
        gram[voters, voters - starts[block]] += _LEAST_VARIANCE * totals.max()
        return Metric(starts, gram, effects[left] + rise * share, totals)

    def search(self, gradient: Gradient, count: int, turn: Turn) -> Candidates:
        """Offer the best rising stump and the best falling stump of each stretch of cuts, the best first."""
        running = gradient.by_code.cumsum(3).flatten(2)
        fits, outputs, _ = running.shape
        blanks, up_to_cut = (running.gather(2, cells.expand(fits, outputs, -1)) for cells in self._cells)
        on_left = up_to_cut - blanks * self._sends_blanks_right
        left = by_label(on_left)  # [F, k, searched cuts]
        right = by_label(running[..., self._shape[2] - 1, None] - on_left)
        slopes = torch.stack([_least_rising(left, right), _least_rising(right, left)], 1)
        slopes.masked_fill_(self._barred, 0)

        least, within = slopes.view(fits, -1, _STRETCH).min(2)
        least, stretch = (part[:, : max(count, _FEWEST)] for part in least.sort(stable=True))
        position = stretch * _STRETCH + within.gather(1, stretch)
        rises = position < len(self._searched)
        position %= len(self._searched)

        index = position[:, None].expand(-1, self._classes, -1)
        left, right = left.gather(2, index), right.gather(2, index)
        low, high = _best_rising(left.where(rises[:, None], right), right.where(rises[:, None], left))
        ids = encode(self._searched[position], low.where(rises, high), high.where(rises, low), self._classes)
        edges = -least / gradient.masses[:, None]
        return Candidates(ids, edges, edges[:, 0])

    def bytes_needed(self, voters: int, fits: int) -> int:
        return 64 * fits * self._classes * len(self._features) + 64 * voters * min(voters, MAX_BLOCK)


def _least_rising(first: Tensor, second: Tensor) -> Tensor:
    """Return the least `first[:, a] + second[:, b]` over the labels a < b."""
    below = first[:, 0]
    least = below + second[:, 1]
    for label in range(2, first.shape[1]):
        below = torch.minimum(below, first[:, label - 1])
        least = torch.minimum(least, below + second[:, label])
    return least


def _best_rising(first: Tensor, second: Tensor) -> tuple[Tensor, Tensor]:
    """Return the labels a and b that attain `_least_rising`."""
    below, labels = first[:, :-1].cummin(1)
    best = (below + second[:, 1:]).argmin(1, keepdim=True)
    return labels.gather(1, best)[:, 0], best[:, 0] + 1


def _stretches(features: Tensor) -> Tensor:
    """Return the indices `[stretches, _STRETCH]` of runs of one feature's cuts. A short run repeats its last cut."""
    starts, _ = _blocks(features, _STRETCH)
    return torch.minimum(
        starts[:-1, None] + torch.arange(_STRETCH, device=features.device), starts[1:, None] - 1
    )


def _blocks(features: Tensor, size: int = MAX_BLOCK) -> tuple[Tensor, Tensor]:
    """Split ascending `features` into runs of one feature, of `size` at most. Give the bounds, and each one's run."""
    features = features.contiguous()
    rank = torch.arange(len(features), device=features.device) - torch.searchsorted(features, features)
    is_first = rank % size == 0
    return torch.cat([is_first.nonzero()[:, 0], features.new_tensor([len(features)])]), is_first.cumsum(0) - 1

"""Every decision stump on a binned table, searched through histograms."""

from collections.abc import Iterator
from typing import Any, Self

import torch
from torch import Tensor
from torch.distributed import ProcessGroup

from torchboost_kernels.hedge.points import Points, Rounds
from torchboost_kernels.stumps.additive import look_up
from torchboost_kernels.stumps.histogram import histogram
from torchboost_kernels.stumps.rounds import stump_rounds
from torchboost_kernels.stumps.search import best_stump, decode, stump_labels, stump_sums

from ...forest.binning import useful_cuts
from ...forest.monotone import monotone_directions
from ...forest.trees import Forest
from ...games.costs import zero_one
from ...runtime.inputs import ArrayLike
from ...runtime.memo import Memo
from ...runtime.memory import Footprint
from ..basis import Basis, outputs_of
from ..binned_class import BinnedTable, ForestVoters, NumberedByLabels
from ..finite import FiniteClass, ScanningResponder
from ..limbs import BASE, Limbs
from ..questions import Cheapest, Responder
from ..scans import Block
from ..seam import as_ids, as_losses
from ..task import Task
from .basis import StumpBasis

_STUMPS_PER_TABLE = 3  # tallying this many costs as much as looking up one feature's table
_SMALL_ROUND = 400_000  # cells of the table and of its histograms, over all problems


class Stumps(NumberedByLabels, FiniteClass):
    """The constants, and every threshold on `X [N, D]` with every pair of labels for its two sides.

    Each feature is cut into at most `bins` bins of equal count, and certificates speak of the stumps on
    those bins. NaN may go to either side. With a process `group`, each rank passes its own rows.

    With k labels, the ids 0..k-1 are the constants, and then each cut has k(k - 1) stumps.

    >>> stumps = Stumps([[0.0], [1.0], [2.0]])
    >>> stumps.mistakes([0, 0, 1]).shape    # 2 constants, and 2 cuts x 2 signs
    torch.Size([6, 3])
    >>> stumps.predict([4]), stumps.describe(4)
    (tensor([[0, 0, 1]]), '0 if x[0] <= 1.5 or missing, else 1')
    """

    def __init__(
        self,
        X: ArrayLike,
        *,
        bins: int = 255,
        feature_names: list[str] | None = None,
        group: ProcessGroup | None = None,
    ) -> None:
        self._adopt(BinnedTable.of(X, bins, feature_names, group))

    @classmethod
    def _on(cls, table: BinnedTable) -> Self:
        stumps = cls.__new__(cls)
        stumps._adopt(table)
        return stumps

    def argmin(self, losses: ArrayLike) -> Tensor:
        """The first stump `[B]` of least total loss under `losses [B, N, k]`, to float64 accuracy."""
        values = as_losses(losses, self)
        self._searched_with.add(values.shape[2])
        return super().argmin(values)

    def predict(self, ids: ArrayLike, X: Any = None, *, classes: int | None = None) -> Tensor:
        """The labels `[len(ids), n]` that these stumps give to `X [n, D]`, or to the training points.

        What an id means depends on the number of `classes`. By default that is the number with which these
        stumps have been searched, or 2.
        """
        classes = self._numbering(classes)
        bins = self._bins_of(X)
        chosen = as_ids(ids, self._count(classes), bins.device)
        return stump_labels(bins, self._cuts.to(bins.device), chosen, classes).long()

    def __repr__(self) -> str:
        return f"Stumps({self.points} rows x {len(self._bins)} features, {len(self._cuts)} cuts)"

    def _adopt(self, table: BinnedTable) -> None:
        super()._adopt(table)
        ones = table.bins.new_ones((1, self.points), dtype=torch.int32)
        self._rows_in_bin = self._histogram(ones, None, 1)[0, ..., 0]  # [D, width], on all ranks
        self._cuts = useful_cuts(self._rows_in_bin)

    def _responder(self, task: Task, memo: Memo, working_set: bool) -> Responder:
        return _StumpResponder(self, task, memo)

    def _basis(self, task: Task, monotone: Any) -> Basis:
        with self._shards.together():
            directions = monotone_directions(monotone, self._binning, "monotone").to(self._device)
        return StumpBasis(self._bins, self._width, self._cuts, task.classes, directions, self._shards)

    def _count(self, classes: int) -> int:
        return classes + len(self._cuts) * classes * (classes - 1)

    def _scan_signed(self, weights: Tensor) -> Iterator[Block]:
        costs = zero_one(2, weights.device).expand(len(weights), -1, -1)  # only their shape matters
        return self._blocks(self._histogram(weights, None, 1), costs)

    def _scan_priced(self, weights: Tensor, labels: Tensor, costs: Tensor) -> Iterator[Block]:
        return self._blocks(self._histogram_by_class(weights, labels, costs.shape[-1]), costs)

    def _scan_by_label(self, values: Tensor) -> Iterator[Block]:
        problems, classes, _ = values.shape
        sums = self._histogram(values.flatten(0, 1), None, 1)[0].unflatten(2, (problems, classes))
        # With each label's values in the place of a class, the identity prices a label at its own values.
        identity = torch.eye(classes, dtype=torch.float64, device=values.device)
        return self._blocks(sums.permute(3, 0, 1, 2), identity.expand(problems, -1, -1))

    def _best(self, weights: Tensor, labels: Tensor, costs: Tensor) -> Cheapest:
        sums = self._histogram_by_class(weights, labels, costs.shape[-1])
        return Cheapest(*best_stump(sums, self._cuts, costs))

    def _least_sum(self, limbs: Limbs, labels: Tensor, costs: Tensor) -> Tensor:
        """Two limbs' histograms fit one int64 unless the rows are very many, and then one search serves both."""
        if limbs.count != 2 or int(self._rows_in_bin[0].sum()) >= 2**23:
            return super()._least_sum(limbs, labels, costs)
        leading, last = self._histogram_by_class(limbs.digits, labels, costs.shape[-1]).chunk(2, 3)
        least, _ = best_stump((leading * BASE + last).contiguous(), self._cuts, costs)
        return least * limbs.resolution

    def _blocks(self, sums: Tensor, costs: Tensor) -> Iterator[Block]:
        classes = costs.shape[-1]
        first = 0
        for cuts in self._cuts.split(max(1, 2**18 // classes**2)):
            block = stump_sums(sums, cuts, costs)
            if first:
                block = block[:, classes:]  # the constants came with the first block
            yield Block(first, block)
            first += block.shape[1]

    def _histogram_by_class(self, weights: Tensor, labels: Tensor, classes: int) -> Tensor:
        if classes == 2:  # the signs of the weights tell the classes apart
            return self._histogram(weights, None, 1)
        return self._histogram(weights, labels, classes)

    def _histogram(self, weights: Tensor, groups: Tensor | None, count: int) -> Tensor:
        sums = histogram(self._bins, weights, groups, (count, self._width))
        return self._by_point.sum(sums)

    def _own_labels(self, ids: Tensor, classes: int) -> Tensor:
        return stump_labels(self._bins, self._cuts, ids, classes)

    def _tally(self, ids: Tensor, counts: Tensor, classes: int) -> Tensor:
        """With two labels the votes are a sum of one table for each feature, however many stumps there are."""
        if classes > 2 or len(ids) < _STUMPS_PER_TABLE * len(self._bins):
            return super()._tally(ids, counts, classes)
        every_bin = torch.arange(self._width, device=self._device).byte().repeat(len(self._bins), 1)
        features = self._cuts[decode(ids, 2)[0], 0]
        table = counts.new_zeros(every_bin.shape)
        table.index_add_(0, features, stump_labels(every_bin, self._cuts, ids, 2) * counts[:, None])
        ones = look_up(self._bins, table)
        return torch.stack([counts.sum() - ones, ones])

    def _voters(self, ids: Tensor, classes: int) -> ForestVoters:
        cut, left_label, right_label = decode(ids, classes)
        feature, threshold, missing_right = self._cuts[cut].long().unbind(1)
        below = self._rows_in_bin.cumsum(1)
        on_left = below[feature, threshold] - missing_right * below[feature, 0]
        forest = Forest.from_leaves(
            splits=self._cuts[cut][:, None],
            leaves=torch.stack([left_label, right_label], 1).byte()[..., None],
            leaf_weights=torch.stack([on_left, below[feature, -1] - on_left], 1),
        )
        return ForestVoters(self._binning, ids, forest)

    def _footprint(self, classes: int, working_set: bool) -> Footprint:
        cells = len(self._bins) * self._width * outputs_of(classes)
        return Footprint(shared=32 * cells * torch.get_num_threads(), each=16 * cells)


class _StumpResponder(ScanningResponder):
    _source: Stumps

    def play_alone(self, points: Points, rounds: int) -> Rounds | None:
        """On the CPU, a small round would spend longer in Python than in its kernels."""
        stumps = self._source
        cells = len(points.totals) * len(stumps._bins) * (stumps.points + 4 * stumps._width)
        if self.signed and self.repeatable and stumps._bins.is_cpu and cells <= _SMALL_ROUND:
            return stump_rounds(points, stumps._bins, stumps._cuts, stumps._width, rounds)
        return None

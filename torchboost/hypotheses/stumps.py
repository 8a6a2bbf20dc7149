"""Every decision stump on a binned table, searched through histograms."""

from collections.abc import Iterator

import torch
from torch import Tensor
from torch.distributed import ProcessGroup

from torchboost_kernels.histogram import histogram
from torchboost_kernels.stump import best_stump, decode, stump_labels, stump_sums

from ..runtime.inputs import ArrayLike
from ..runtime.shards import Shards
from ..trees.binning import Binning
from .binned import BinnedClass, ForestVoters
from .finite import FiniteClass


class Stumps(BinnedClass, FiniteClass):
    """The constants, and every threshold on `X [N, D]` with every pair of labels for its two sides.

    Each feature is cut into at most `bins` bins of equal count, and certificates speak of the stumps on
    those bins. NaN may go to either side. With a process `group`, each rank passes its own rows.

    >>> Stumps([[0.0], [1.0], [2.0]]).mistakes([0, 0, 1]).shape    # 2 constants, and 2 cuts x 2 signs
    torch.Size([6, 3])
    """

    def __init__(
        self,
        X: ArrayLike,
        *,
        bins: int = 255,
        feature_names: list[str] | None = None,
        group: ProcessGroup | None = None,
    ) -> None:
        self._bin(X, bins, feature_names, group)

    def __repr__(self) -> str:
        return f"Stumps({self._points} rows x {len(self._bins)} features, {len(self._cuts)} cuts)"

    def _adopt(self, binning: Binning, bins: Tensor, shards: Shards) -> None:
        super()._adopt(binning, bins, shards)
        ones = bins.new_ones((1, self._points), dtype=torch.int32)
        counts = shards.sum(histogram(bins, self._features, ones, None, (1, self._width), True))[0, ..., 0]
        below = counts.cumsum(1)
        missing, total = counts[:, :1] > 0, below[:, -1:]
        useful = (counts > 0) & (below < total)
        useful[0, 0] |= ~useful.any()  # the kernels need one cut, even on a constant table
        # Without missing values to learn from, later ones go with the majority.
        larger_right = 2 * below < total
        options = torch.stack([useful & (missing | ~larger_right), useful & (missing | larger_right)], -1)
        options[:, 0, 0], options[:, 0, 1] = useful[:, 0], False
        self._cuts = options.nonzero().int().contiguous()

    def _count(self, classes: int) -> int:
        return classes + len(self._cuts) * classes * (classes - 1)

    def _histogram(self, weights: Tensor, labels: Tensor, classes: int) -> Tensor:
        groups, count = (None, 1) if classes == 2 else (labels.short(), classes)
        return self._by_point.sum(
            histogram(self._bins, self._features, weights, groups, (count, self._width), True)
        )

    def _scan(self, weights: Tensor, labels: Tensor, costs: Tensor) -> Iterator[tuple[int, Tensor]]:
        classes = costs.shape[-1]
        sums, first = self._histogram(weights, labels, classes), 0
        for cuts in self._cuts.split(max(1, 2**18 // classes**2)):
            block = stump_sums(sums, cuts, costs)[:, classes if first else 0 :]
            yield first, block
            first += block.shape[1]

    def _best(self, weights: Tensor, labels: Tensor, costs: Tensor) -> tuple[Tensor, Tensor]:
        return best_stump(self._histogram(weights, labels, costs.shape[-1]), self._cuts, costs)

    def _own_labels(self, ids: Tensor, classes: int) -> Tensor:
        return stump_labels(self._bins, self._cuts, ids, classes)

    def _voters(self, ids: Tensor, classes: int) -> ForestVoters:
        cut, left, right = decode(ids, classes)
        return ForestVoters(
            self._binning, ids, self._cuts[cut][:, None], torch.stack([left, right], 1).byte()
        )

    def _scratch(self, classes: int, working_set: bool) -> tuple[int, int]:
        cells = len(self._bins) * self._width * (1 if classes == 2 else classes)
        return 32 * cells * torch.get_num_threads(), 16 * cells

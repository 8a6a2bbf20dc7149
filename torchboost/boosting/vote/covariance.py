"""The covariances of voters under the loss's curvature, estimated from a sample of the rows.

They only steer `fit_vote`'s steps, and never enter its gap. The sample's terms are rounded to whole numbers, whose
products add up to about 2**22 at most. float32 is exact to four times that, so threads and shards change no bit.
"""

import itertools

import torch
from torch import Tensor

from torchboost_kernels.vote.step import Metric

from ...hypotheses.seam import Search
from ...runtime.sampling import hash31
from ...runtime.sums import exact_sum

_SAMPLE = 4096  # rows, over all outputs
_LEAST_SAMPLE = 512  # for each output
_WHOLE = 2**22  # what the squares of a sample's terms add up to, on average
_DAMPING = 0.3  # of one sampled row, so that a direction which the sample missed does not seem flat


class Covariances:
    """Estimates for a search's points. Each row has a fixed draw, which decides whether it is sampled."""

    def __init__(self, search: Search) -> None:
        shards, points, device = search.by_point, search.points, search.task.labels.device
        positions = shards.before(points) + torch.arange(points, device=device)
        self._draws = (hash31(positions, 0).double() + 0.5) / 2**31
        self._shards = shards

    def metric(self, predictions: Tensor | list[Tensor], curvature: Tensor, largest_block: int) -> Metric:
        """Return the metric of voters' labels `[N]` or dice `[N, k]` under `curvature [K, N]`, in equal blocks."""
        voters, outputs = len(predictions), len(curvature)
        blocks = max(1, -(-voters // largest_block))
        size = max(1, -(-voters // blocks))
        totals = exact_sum(curvature, self._shards).clamp(min=1e-200)

        # A row is sampled in proportion to its curvature, and then stands for the rows that were not.
        typical = totals / max(_LEAST_SAMPLE, _SAMPLE // outputs)
        units = totals / _WHOLE
        rows = [(self._draws * each < own).nonzero()[:, 0] for own, each in zip(curvature, typical)]
        roots = [
            (curvature[output, rows[output]].clamp(min=typical[output]) / units[output])
            .sqrt()
            .round()
            .float()
            for output in range(outputs)
        ]

        gram = totals.new_zeros(voters, size)
        means = totals.new_zeros(voters, outputs)
        starts = [*range(0, voters, size), voters]
        for first, end in itertools.pairwise(starts):
            some = predictions[first:end]
            block = some if isinstance(some, Tensor) else torch.stack(some)
            for output, (own_rows, own_roots) in enumerate(zip(rows, roots)):
                terms = _terms(block, own_rows, own_roots, output if outputs > 1 else 1)
                products = self._shards.sum(_products(terms)).double()
                sums = products[-1, :-1]
                means[first:end, output] = mean = sums / products[-1, -1].clamp(min=1)
                gram[first:end, : end - first] += (products[:-1, :-1] - sums.outer(mean)) * units[output]
            gram[first:end].diagonal().add_(_DAMPING * typical.max())
        if outputs == 1:  # a voter adds -1 or 1, rather than 0 or 1
            gram, means = 4 * gram, 2 * means - 1
        return Metric(torch.tensor(starts, device=totals.device), gram, means, totals)


def _products(terms: Tensor) -> Tensor:
    """Return the inner products of the rows of `terms`. With `out`, a caller's autocast cannot round them."""
    return torch.mm(terms, terms.T, out=terms.new_empty(len(terms), len(terms)))


def _terms(predictions: Tensor, rows: Tensor, roots: Tensor, label: int) -> Tensor:
    """Return each voter's share for the label on these rows, times their `roots`, and last the roots themselves."""
    terms = roots.new_empty(len(predictions) + 1, len(rows))
    terms[-1] = 1
    if predictions.ndim == 3:
        terms[:-1] = predictions[:, rows, label]
        return terms.mul_(roots).round_()
    terms[:-1] = predictions.gather(1, rows.expand(len(predictions), -1)).eq_(label)
    return terms.mul_(roots)

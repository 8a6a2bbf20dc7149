"""Several fits of an additive model share each pass, in packs of four.

`tables` is float64 `[packs, K, C, width, PACK]`: what each code of each of C columns adds to each of K outputs.
Fit number f lies at `[f // PACK, ..., f % PACK]`. K = 1 stands for two labels, and holds the log odds of label 1.
Each row's terms are rounded to integers before they are summed, so no sum depends on their order.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from ...arithmetic.reference import EXP_LIMIT, exp, log

PACK = 4  # float64 values in a vector register
MAX_ROW_WEIGHT = 2.0**50  # of a row, so that adding 1.5 * 2**52 rounds its terms
MAX_TOTAL_WEIGHT = 2.0**61  # of all rows' weights, so that every sum fits int64
LOSS_SCALE = 2.0**-10  # a row's loss is multiplied by this, and then capped at 1


class Rows(NamedTuple):
    codes: Tensor  # uint8 [K, C, N], or [1, C, N] if all outputs read the same columns
    labels: Tensor  # uint8 [N]
    weights: Tensor  # float64 [N]
    held_out_by: Tensor  # uint8 [N]: the number of the one fit that does not train on the row, or of no fit


class Measurement(NamedTuple):
    gradient_sums: Tensor
    losses: Tensor  # int64 [2, packs * PACK]: the weighted log loss of the training rows, and of the held-out ones
    probabilities: Tensor  # float64 [fits, K, N]


def gradient_sums(rows: Rows, tables: Tensor) -> Tensor:
    """Sum weight * (probability - truth) over each fit's training rows by code, as int64 shaped like `tables`."""
    return measure(rows, tables, 0).gradient_sums


def measure(rows: Rows, tables: Tensor, fits: int) -> Measurement:
    """Return the gradient's sums, the log losses, and every row's probabilities under the first `fits` fits."""
    packs, outputs, columns, _, _ = tables.shape
    points = len(rows.labels)
    codes = rows.codes.expand(outputs, -1, -1)
    scores = tables.new_zeros(outputs, packs, points, PACK)
    for output in range(outputs):
        for column in range(columns):
            scores[output] += tables[:, output, column, codes[output, column].long()]

    if outputs == 1:
        truth = rows.labels.view(1, 1, points, 1).double()
        top = scores[0].clamp(min=-EXP_LIMIT)  # as the exponential does, or the loss would fall below 0
        powers = torch.ones_like(scores)
        total = 1 + exp(-top)
    else:
        truth = (rows.labels == torch.arange(outputs, device=tables.device)[:, None]).double()[
            :, None, :, None
        ]
        top = scores.amax(0)
        powers = exp(scores - top)
        total = sum(powers.unbind()[1:], powers[0])  # in a fixed order
    probabilities = powers * (1 / total)

    numbers = torch.arange(packs * PACK, device=tables.device).view(packs, 1, PACK)
    held_out = rows.held_out_by[:, None] == numbers
    weights = rows.weights[:, None]
    residuals = ((probabilities - truth) * weights).round().long() * ~held_out
    sums = torch.zeros_like(tables, dtype=torch.int64)
    for output in range(outputs):
        for column in range(columns):
            sums[:, output, column].index_add_(1, codes[output, column].long(), residuals[output])

    losses = log(total) + (top - (scores * truth).sum(0))
    paid = ((losses * LOSS_SCALE).clamp(max=1) * weights).round().long()
    by_role = torch.stack([(paid * ~held_out).sum(1), (paid * held_out).sum(1)]).flatten(1)
    by_fit = probabilities.permute(1, 3, 0, 2).flatten(0, 1)
    return Measurement(sums, by_role, by_fit[:fits].contiguous())

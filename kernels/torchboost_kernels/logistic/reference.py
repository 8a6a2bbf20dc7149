import torch
from torch import Tensor

from ..exp2 import LOG2_E
from ..exp2.reference import exp2

ONE = 2**20  # with sample weights up to 2**10, every statistic fits an int32


def channels(outputs: int) -> int:
    """The channels of a tree's statistics: gradients, curvatures, a size, and zeros up to whole vectors."""
    return (2 * outputs + 4) // 4 * 4


def gradients(
    scores: Tensor, leaves: Tensor, nodes: Tensor, labels: Tensor, weights: Tensor, out: Tensor
) -> None:
    """Add `leaves[nodes]` to float32 `scores [K, N]`, and write the statistics for the next tree.

    `out` is int32 `[channels(K), N]`: onehot(y) - p, then p(1 - p), then 1, in units of 1 / ONE. Each is
    rounded before it is multiplied by the float32 `weights [N]`, so a weight of 2 equals two rows exactly.
    K = 1 stands for two labels, and holds the log odds of label 1.
    """
    outputs = len(scores)
    scores += leaves[nodes.long()].T
    if outputs == 1:
        odds = exp2(-scores.abs() * LOG2_E)
        chances = torch.where(scores < 0, odds, 1) / (odds + 1)
        truth = labels[None]
    else:
        powers = exp2((scores - scores.amax(0)) * LOG2_E)
        chances = powers / sum(powers.unbind()[1:], powers[0])  # in a fixed order
        truth = labels == torch.arange(outputs, device=labels.device)[:, None]
    plain = torch.cat([truth.float() - chances, chances * (1 - chances), torch.ones_like(weights)[None]])
    out[: 2 * outputs + 1] = ((plain * ONE).round().double() * weights).round()

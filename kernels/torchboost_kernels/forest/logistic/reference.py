import torch
from torch import Tensor

from ...arithmetic.reference import LOG2_E, exp, exp2, fixed_sums, log

ONE = 2**20  # with sample weights up to 2**10, every statistic fits an int32
MAX_STEP = 4.0  # of a leaf, before the learning rate
MAX_LOSS = 2.0**20  # of one point. With weights up to 2**10, its weighted loss fits too


def gradients(
    scores: Tensor, leaves: Tensor, nodes: Tensor, labels: Tensor, weights: Tensor, out: Tensor
) -> None:
    """Add `leaves[nodes]` to float32 `scores [K, N]`, and write the statistics for the next tree.

    `out` is int32 `[N, channels(K)]`: onehot(y) - p, then p(1 - p), then 1, in units of 1 / ONE. Each is
    rounded before it is multiplied by the float32 `weights [N]`, so a weight of 2 equals two rows exactly.
    K = 1 stands for two labels, and holds the log odds of label 1.
    """
    outputs = len(scores)
    scores += leaves[nodes.long()].T
    if outputs == 1:
        odds = exp2(-scores.abs() * LOG2_E)
        probabilities = torch.where(scores < 0, odds, 1) / (odds + 1)
        truth = labels[None]
    else:
        powers = exp2((scores - scores.amax(0)) * LOG2_E)
        probabilities = powers / sum(powers.unbind()[1:], powers[0])  # in a fixed order
        truth = labels == torch.arange(outputs, device=labels.device)[:, None]
    plain = torch.cat(
        [truth.float() - probabilities, probabilities * (1 - probabilities), torch.ones_like(weights)[None]]
    )
    out[:, : 2 * outputs + 1] = ((plain * ONE).round().double() * weights).round().T


def log_losses(scores: Tensor, steps: Tensor, labels: Tensor, weights: Tensor) -> Tensor:
    """Add each of `steps [T, N, K]` in turn to float64 `scores [N, K]`, and give the weighted log loss after it.

    The result is int64 `[2, T]`: the sums of the points' whole parts, and of their fractions times 2**31.
    """
    sums = []
    for step in steps:
        scores += step
        every = torch.cat([torch.zeros_like(scores), scores], 1) if scores.shape[1] == 1 else scores
        every = every - every.amax(1, keepdim=True)
        powers = exp(every).unbind(1)
        losses = log(sum(powers[1:], powers[0])) - every.gather(1, labels.long()[:, None])[:, 0]
        sums.append(fixed_sums(losses.clamp(max=MAX_LOSS) * weights))
    return torch.stack(sums, 1)


def newton_steps(sums: Tensor, outputs: int, penalty: float, rate: float) -> Tensor:
    """Return the float32 values `[..., K]` of leaves whose statistics add up to `sums [..., C]`."""
    steps = sums[..., :outputs] / (sums[..., outputs : 2 * outputs].double() + penalty)
    return (steps.clamp(-MAX_STEP, MAX_STEP) * rate).float()

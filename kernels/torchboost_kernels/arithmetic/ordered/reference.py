from torch import Tensor


def ordered_sum(values: Tensor, dim: int = -1) -> Tensor:
    """A pairwise sum, whose order is fixed by the length alone."""
    while (size := values.shape[dim]) > 1:
        half = size // 2
        folded = values.narrow(dim, 0, half) + values.narrow(dim, half, half)
        if size % 2:
            folded.narrow(dim, 0, 1).add_(values.narrow(dim, size - 1, 1))
        values = folded
    return values.squeeze(dim)

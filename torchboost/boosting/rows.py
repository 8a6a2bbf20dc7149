from dataclasses import dataclass

from torch import Tensor


@dataclass(frozen=True)
class Rows:
    """Binned points `[D, N]`, with their uint8 labels and float32 sample weights `[..., N]`."""

    bins: Tensor
    labels: Tensor
    weights: Tensor

from dataclasses import dataclass

from torch import Tensor


@dataclass(frozen=True)
class Rows:
    """Binned points `[D, N]`, with their uint8 labels and float32 sample weights `[..., N]`."""

    bins: Tensor
    labels: Tensor
    weights: Tensor

    def only(self, mask: Tensor) -> "Rows":
        return Rows(self.bins[:, mask].contiguous(), self.labels[mask], self.weights[mask])

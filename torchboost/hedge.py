"""Online learning with exponential weights."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from .runtime.inputs import ArrayLike, as_float64, refuse_entries, require_integer, require_number
from .runtime.sums import ordered_sum


class Hedge:
    """A batch of learners, each spreading its weight over `n` experts.

    The weights are proportional to exp(-eta * cumulative loss). With `eta=None` the rate is AdaHedge's,
    which needs neither a horizon nor the scale of the losses. The state is float64, whatever the losses
    are, and lives on `device`, or else on the device of the first losses.

    >>> hedge = Hedge(2, eta=1.0)
    >>> hedge.update([10000.0, 10001.0])
    >>> hedge.weights
    tensor([0.7311, 0.2689], dtype=torch.float64)
    >>> hedge.regret
    tensor(0.5000, dtype=torch.float64)
    """

    def __init__(
        self,
        n: int,
        batch_shape: int | Sequence[int] = (),
        eta: float | None = None,
        *,
        device: torch.device | str | None = None,
    ) -> None:
        n = require_integer(n, "n", 1)
        shape = (batch_shape,) if isinstance(batch_shape, int) else tuple(batch_shape)
        self._eta = None if eta is None else require_number(eta, "eta", 0)
        self._placed = device is not None
        # Losses are kept relative to the leader's, so that no length of run costs precision.
        self._behind = torch.zeros(*shape, n, dtype=torch.float64, device=device)
        self._weights = self._behind + 1 / n
        self._regret = self._behind.new_zeros(shape)
        self._gap = self._behind.new_zeros(shape)  # the sum of the mixability gaps

    @property
    def weights(self) -> Tensor:
        """The distribution `[..., n]` to play next."""
        return self._weights.clone()

    @property
    def regret(self) -> Tensor:
        """The expected loss so far, less that of the best expert, `[...]`."""
        return self._regret.clone()

    def update(self, losses: ArrayLike) -> None:
        """Suffer `losses [..., n]`, of any sign and scale; one row may stand for the whole batch."""
        losses = self._checked(losses)
        expected = ordered_sum(self._weights * losses)
        behind = self._behind + losses
        lead = behind.amin(-1)
        behind -= lead[..., None]
        self._regret += expected - lead
        if self._eta is None:
            # The mix loss is the rise of the soft minimum of the cumulative losses.
            mix = lead + self._softness(self._behind) - self._softness(behind)
            self._gap += (expected - mix).clamp(min=0)
        self._behind = behind
        powers = self._powers(behind)
        self._weights = powers / ordered_sum(powers)[..., None]

    def _temperature(self) -> Tensor:
        return self._gap / math.log(max(2, self._behind.shape[-1]))

    def _powers(self, behind: Tensor) -> Tensor:
        if self._eta is not None:
            return (behind * -self._eta).exp()
        return torch.where(behind > 0, -behind / self._temperature()[..., None], 0).exp()

    def _softness(self, behind: Tensor) -> Tensor:
        """How far the soft minimum of the cumulative losses is below the least of them."""
        return self._temperature() * ordered_sum(self._powers(behind)).log()

    def _checked(self, given: ArrayLike) -> Tensor:
        losses = as_float64(given, "losses")
        shape = self._behind.shape
        if losses.shape != shape and losses.shape != shape[-1:]:
            raise ValueError(
                f"losses has shape {list(losses.shape)}; expected {list(shape)}, one for each expert"
            )
        if not math.isfinite(losses.sum()):
            refuse_entries(losses, ~losses.isfinite(), "losses", 1, "it must be finite")
        if not self._placed:
            self._behind = self._behind.to(losses.device)
            self._weights = self._weights.to(losses.device)
            self._regret = self._regret.to(losses.device)
            self._gap = self._gap.to(losses.device)
            self._placed = True
        return losses.to(self._behind.device)

    def __repr__(self) -> str:
        *batch, n = self._behind.shape
        return f"Hedge(n={n}, batch_shape={tuple(batch)}, eta={self._eta})"

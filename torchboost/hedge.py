"""Online learning with exponential weights."""

import copy
from collections.abc import Sequence
from typing import Self

import torch
from torch import Tensor

from torchboost_kernels.experts import suffer

from .runtime.inputs import ArrayLike, as_tensor, refuse_entries, require_integer, require_number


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
        given = self._shaped(losses)
        if not self._placed:
            _require_finite(given)
            self._move(given.device)
        plain = given if given.device == self._behind.device else given.to(self._behind.device)
        plain = plain.resolve_neg().contiguous()
        if not suffer(self._behind, self._weights, self._regret, self._gap, plain, self._eta):
            _require_finite(given)

    def _shaped(self, given: ArrayLike) -> Tensor:
        losses = as_tensor(given, "losses").double()
        shape = self._behind.shape
        if losses.shape != shape and losses.shape != shape[-1:]:
            raise ValueError(
                f"losses has shape {list(losses.shape)}; expected {list(shape)}, one for each expert"
            )
        return losses

    def _move(self, device: torch.device) -> None:
        self._behind = self._behind.to(device)
        self._weights = self._weights.to(device)
        self._regret = self._regret.to(device)
        self._gap = self._gap.to(device)
        self._placed = True

    def __copy__(self) -> Self:
        """The state is updated in place, so a copy needs its own."""
        return copy.deepcopy(self)

    def __repr__(self) -> str:
        *batch, n = self._behind.shape
        return f"Hedge(n={n}, batch_shape={tuple(batch)}, eta={self._eta})"


def _require_finite(losses: Tensor) -> None:
    refuse_entries(losses, ~losses.isfinite(), "losses", 1, "it must be finite")

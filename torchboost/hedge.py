"""Online learning with exponential weights."""

import copy
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

import torch
from torch import Tensor

from torchboost_kernels import nested
from torchboost_kernels.hedge.experts import ExpertState, expert_weights, update_experts

from .runtime import memory
from .runtime.inputs import ArrayLike, as_float64, as_tensor, refuse_entries, require_integer, require_number
from .runtime.migrations import states

_MIN_SHARE = 1e-290  # of a prior; a smaller one could overflow the ratio of the total to it
_ENTRIES = 2**23  # of a mistake matrix that are formed at a time
_STATE = "behind", "weights", "regret", "gap", "prior", "eta", "diameter"


class Hedge:
    """Online learning with exponential weights: a batch of learners, each spreading its weight over `n` experts.

    The weights are proportional to prior * exp(-eta * cumulative loss). With `eta=None` the rate is AdaHedge's,
    which needs neither a horizon nor the scale of the losses. `eta` may be `[...]`, and the positive `prior` is
    `[..., n]`; both broadcast to `batch_shape`. The state is float64, whatever the losses are, and lives on
    `device`, or else on the device of the first losses. No derivative flows through it.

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
        eta: ArrayLike | None = None,
        *,
        prior: ArrayLike | None = None,
        device: torch.device | str | None = None,
    ) -> None:
        n = require_integer(n, "n", 1)
        sizes = batch_shape if isinstance(batch_shape, Iterable) else [batch_shape]
        batch = tuple(require_integer(size, "a size in batch_shape", 0) for size in sizes)
        needed = 16 * n * (math.prod(batch) + 1)  # the totals and the prior, as they are made and moved
        memory.require(
            needed, memory.budget(None, torch.device("cpu")), f"Hedge on {n:,} experts", "take fewer"
        )
        shares = _scaled_prior(prior, batch, n)
        total = shares.sum(-1, keepdim=True)
        learners = ExpertState(
            behind=torch.zeros(*batch, n, dtype=torch.float64),
            regret=torch.zeros(batch, dtype=torch.float64),
            gap=torch.zeros(batch, dtype=torch.float64),
            refused=torch.zeros((), dtype=torch.float64),
            prior=shares if shares.ndim == 1 else shares.expand(*batch, n),
            eta=_rates(eta, batch),
            diameter=(total[..., 0] / shares.amin(-1)).clamp(min=2).log().expand(batch),
        )
        self._placed = device is not None
        self._adopt(learners, torch.get_default_device() if device is None else device)

    @property
    def weights(self) -> Tensor:
        """The float64 distribution `[..., n]` to play next.

        >>> Hedge(2, prior=[3, 1]).weights
        tensor([0.7500, 0.2500], dtype=torch.float64)
        """
        return expert_weights(self._learners)

    @property
    def regret(self) -> Tensor:
        """The expected loss so far less that of the best expert, as float64 `[...]` in the units of the losses.

        >>> hedge = Hedge(2)
        >>> hedge.update([0, 1])
        >>> float(hedge.regret)
        0.5
        """
        self._require_none_refused()
        return self._learners.regret.clone()

    def update(self, losses: ArrayLike) -> None:
        """Play one round with `losses [..., n]`, of any sign and scale. One row `[n]` may serve the whole batch.

        A loss that is not finite raises, and changes nothing. On a GPU, where an update never waits, the weights are
        NaN from then on, and the error comes when the regret or the state is next read.

        >>> hedge = Hedge(2, batch_shape=2, eta=[1.0, 2.0])
        >>> hedge.update([0, 1])
        >>> hedge.weights[:, 0]
        tensor([0.7311, 0.8808], dtype=torch.float64)
        """
        given = as_tensor(losses, "losses")
        shape = self._learners.behind.shape
        if given.shape != shape and given.shape != shape[-1:]:
            raise ValueError(
                f"losses has shape {list(given.shape)}; expected {list(shape)}, one for each expert. For a sequence "
                "of rounds, use play"
            )
        moved = self._on_device(given, 1)
        update_experts(self._learners, moved, None)
        if moved.is_cpu and self._learners.refused.item():
            self._learners.refused.zero_()
            _require_finite(given, 1)

    def play(self, losses: ArrayLike) -> Tensor:
        """Play the rounds `losses [T, ..., n]` or `[T, n]` in turn, and return the weights `[T, ..., n]` of each.

        A `MistakeMatrix` `[..., T, n]`, such as `M.mT`, is played a row at a time and never formed. Its weights would
        be as large as itself, so the result is then the regret `[T, ...]` after each round.

        >>> Hedge(2, eta=1.0, prior=[3, 1]).play([[1, 0], [1, 0]])
        tensor([[0.7500, 0.2500],
                [0.5246, 0.4754]], dtype=torch.float64)
        """
        if hasattr(losses, "dense"):
            return self._play_rows(losses)
        given = as_tensor(losses, "losses")
        shape = self._learners.behind.shape
        if given.shape[1:] != shape and given.shape[1:] != shape[-1:]:
            raise ValueError(
                f"losses has shape {list(given.shape)}; expected [rounds, {', '.join(map(str, shape))}]"
            )
        self._require_none_refused()
        _require_finite(given, given.ndim)
        moved = self._on_device(given, given.ndim)
        played = self._learners.behind.new_empty(len(given), *shape)
        update_experts(self._learners, moved, played)
        return played

    def to(self, device: torch.device | str) -> Self:
        """Move the state to a device, in place, and return this `Hedge`. The state stays float64.

        >>> Hedge(2).to("cpu").weights.device
        device(type='cpu')
        """
        if isinstance(device, torch.dtype):
            raise ValueError(f"a Hedge is always float64, so it cannot become {device}; to takes a device")
        self._require_none_refused()
        self._adopt(self._learners, device)
        self._placed = True
        return self

    def state_dict(self) -> dict[str, Tensor]:
        """Return a copy of the whole state, with the prior and the rates, which `torch.save` can write.

        >>> Hedge(3, batch_shape=2).state_dict()["weights"].shape
        torch.Size([2, 3])
        """
        self._require_none_refused()
        return {
            name: self.weights if name == "weights" else getattr(self._learners, name).clone()
            for name in _STATE
        }

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        """Load the state of a `Hedge` of the same `n` and `batch_shape`, onto this one's device.

        >>> hedge = Hedge(2)
        >>> hedge.load_state_dict(Hedge(2, prior=[3, 1]).state_dict())
        >>> hedge.weights
        tensor([0.7500, 0.2500], dtype=torch.float64)
        """
        if set(state) != set(_STATE):
            raise ValueError(f"the state has the keys {sorted(state)}; expected {sorted(_STATE)}")
        given = {name: as_float64(state[name], f"the state's {name}") for name in _STATE}
        shape = self._learners.behind.shape
        for name, tensor in given.items():
            expected = shape if name in ("behind", "weights", "prior") else shape[:-1]
            if tensor.shape != expected and (name, tensor.shape) != ("prior", shape[-1:]):
                raise ValueError(
                    f"the state's {name} has shape {list(tensor.shape)}; expected {list(expected)}"
                )
            refuse_entries(tensor, tensor.isnan(), f"the state's {name}", tensor.ndim, "it must be a number")
        del given["weights"]  # they follow from the rest
        self._adopt(ExpertState(**given, refused=given["gap"].new_zeros(())), self._learners.behind.device)

    def _play_rows(self, matrix: Any) -> Tensor:
        *batch, rounds, experts = matrix.shape
        shape = self._learners.behind.shape
        if (*batch, experts) not in (shape, shape[-1:]):
            raise ValueError(
                f"the matrix has shape {list(matrix.shape)}; expected {[*shape[:-1], 'rounds', shape[-1]]}. Pass M.mT "
                "if the hypotheses are the experts, and give the Hedge the batch_shape of the costs"
            )
        regrets = torch.empty(rounds, *shape[:-1], dtype=torch.float64, device=matrix.device)
        step = max(1, _ENTRIES // (math.prod(batch) * experts))
        for start in range(0, rounds, step):
            for round, losses in enumerate(matrix[..., start : start + step, :].dense().unbind(-2), start):
                self.update(losses)
                regrets[round] = self._learners.regret
        return regrets

    def _adopt(self, learners: ExpertState, device: torch.device | str) -> None:
        def own(tensor: Tensor) -> Tensor:
            return tensor.to(device).clone(memory_format=torch.contiguous_format)

        self._learners = nested.mapped(own, learners)

    def _on_device(self, losses: Tensor, dimensions: int) -> Tensor:
        """Return the losses, contiguous, on the state's device. A state with no device yet moves to theirs."""
        if not self._placed:
            _require_finite(losses, dimensions)
            self.to(losses.device)
        if losses.dtype not in (torch.float32, torch.float64):
            losses = losses.double()
        device = self._learners.behind.device
        return (losses if losses.device == device else losses.to(device)).resolve_neg().contiguous()

    def _require_none_refused(self) -> None:
        if self._learners.refused.item():
            self._learners.refused.zero_()
            raise ValueError(
                "the losses of an earlier update were not finite, so it and those after it were not played"
            )

    def __copy__(self) -> Self:
        """Make a deep copy, since the state is updated in place."""
        return copy.deepcopy(self)

    def __getstate__(self) -> dict[str, Any]:
        """Store the learners by field, so that a pickle does not depend on where their class lives."""
        return vars(self) | {"_learners": self._learners._asdict()}

    def __setstate__(self, pickled: dict[str, Any]) -> None:
        state = states.hedge(pickled)
        vars(self).update(state, _learners=ExpertState(**state["_learners"]))

    def __repr__(self) -> str:
        *batch, n = self._learners.behind.shape
        rates = self._learners.eta.unique().tolist()
        eta = (rates[0] or None) if len(rates) == 1 else "by member"
        return f"Hedge(n={n}, batch_shape={tuple(batch)}, eta={eta})"


def _scaled_prior(prior: ArrayLike | None, batch: tuple[int, ...], n: int) -> Tensor:
    """Check the prior, and return it divided by its largest entry."""
    if prior is None:
        return torch.ones(n, dtype=torch.float64)
    given = as_float64(prior, "prior").cpu()
    if given.shape[-1:] != (n,):
        raise ValueError(f"prior has shape {list(given.shape)}; expected [..., {n}], one for each expert")
    _require_positive(given, "prior", (*batch, n), 1)
    shares = given / given.amax(-1, keepdim=True)
    refuse_entries(given, shares < _MIN_SHARE, "prior", 1, f"it must be at least {_MIN_SHARE} of the largest")
    return shares


def _rates(eta: ArrayLike | None, batch: tuple[int, ...]) -> Tensor:
    if eta is not None and hasattr(eta, "__len__"):
        rates = as_float64(eta, "eta").cpu()
        _require_positive(rates, "eta", batch, 0)
        return rates.expand(batch)
    return torch.full(batch, 0.0 if eta is None else require_number(eta, "eta", 0), dtype=torch.float64)


def _require_positive(values: Tensor, name: str, shape: tuple[int, ...], dimensions: int) -> None:
    fits = values.ndim <= len(shape) and all(
        own in (1, size) for own, size in zip(values.shape[::-1], shape[::-1])
    )
    if not fits:
        raise ValueError(
            f"{name} has shape {list(values.shape)}; expected {list(shape)}, or one that broadcasts to it"
        )
    refuse_entries(
        values, ~((values > 0) & (values < math.inf)), name, dimensions, "it must be finite and above 0"
    )


def _require_finite(losses: Tensor, dimensions: int) -> None:
    refuse_entries(losses, ~losses.isfinite(), "losses", dimensions, "it must be finite")

"""The seam between a class of hypotheses and `fit_vote`, which knows voters only as step functions of bytes.

A vote of k labels has K outputs. With two labels K is 1, and a voter adds -1 or 1 to the log odds of label 1.
With more, K is k, and a voter adds 1 to the score of the label that it gives.
"""

from typing import NamedTuple, Protocol

import torch
from torch import Tensor

from torchboost_kernels.vote.step import Jumps, Metric

from ..runtime.memo import Turn


class Encoding(NamedTuple):
    """Some voters as functions of the uint8 `codes [1 or K, C, N]`, which are below `width`."""

    codes: Tensor
    width: int
    jumps: Jumps


class Gradient(NamedTuple):
    """The gradient of the mean log loss of F fits, with respect to their scores."""

    by_code: Tensor  # [F, K, C, width]: its integer sums under the current encoding, over all ranks
    masses: Tensor  # [F]: what to divide those sums by
    by_row: Tensor | None  # [F, K, N], if the basis `needs_rows`


class Candidates(NamedTuple):
    """What a search found for each fit. An edge is the rate at which a voter's weight lowers the loss."""

    ids: Tensor  # [F, c]
    edges: Tensor  # [F, c], the largest first
    largest_edge: Tensor  # [F]: no hypothesis has a larger one, if the class is searched exactly


class Basis(Protocol):
    """The hypotheses of a class, as one call of `fit_vote` uses them."""

    needs_rows: bool
    """Whether its search reads the gradient row by row."""

    constraints: tuple[int, ...]
    """What narrows the class, so that a checkpoint can tell. It is empty if nothing does."""

    def encode(self, ids: Tensor) -> Encoding:
        """Make the ascending `ids` the active voters, and give their encoding."""

    def metric(self, curvature: Tensor) -> Metric:
        """Model how the active voters interact, when the loss has this `curvature [K, N]` in the scores."""

    def search(self, gradient: Gradient, count: int, turn: Turn) -> Candidates:
        """Find hypotheses of large edge, for fits that could each use about `count` more."""

    def bytes_needed(self, voters: int, fits: int) -> int:
        """Return the memory that it takes to encode so many voters and to search for so many fits."""


def outputs_of(classes: int) -> int:
    return 1 if classes == 2 else classes


def label_effects(classes: int, device: torch.device) -> Tensor:
    """Return what a vote for each label adds to the outputs, as `[k, K]`."""
    if classes == 2:
        return torch.tensor([[-1.0], [1.0]], dtype=torch.float64, device=device)
    return torch.eye(classes, dtype=torch.float64, device=device)


def by_label(gradient: Tensor) -> Tensor:
    """Turn a gradient `[F, K, ...]` with respect to the outputs into the slope `[F, k, ...]` of each label's vote."""
    return torch.cat([-gradient, gradient], 1) if gradient.shape[1] == 1 else gradient


def as_jumps(cells: Tensor, sizes: Tensor, shape: tuple[int, int, int]) -> Jumps:
    """Return the intercepts' jumps, and then the voters' nonzero `sizes [m, J]` at `cells [m, J]` of such tables."""
    outputs, columns, width = shape
    intercepts = torch.arange(outputs, device=cells.device)
    is_jump = sizes != 0
    (kept,) = is_jump.flatten().nonzero(as_tuple=True)
    ends = outputs + is_jump.sum(1).cumsum(0)
    return Jumps(
        starts=torch.cat([intercepts, intercepts[-1:] + 1, ends]),
        cells=torch.cat([intercepts * columns * width, cells.take(kept)]),
        sizes=torch.cat([sizes.new_ones(outputs), sizes.take(kept)]),
    )


def step_functions(columns: Tensor, codes: Tensor, labels: Tensor, shape: tuple[int, int, int]) -> Jumps:
    """Return the jumps of voters that read `columns [m]`, and give `labels [m, P]` from `codes [m, P]` on."""
    outputs, count, width = shape
    cells = columns[:, None] * width + codes
    if outputs == 1:
        effects = 2 * labels.double() - 1
        return as_jumps(cells, effects.diff(prepend=torch.zeros_like(effects[:, :1])), shape)
    before = labels.roll(1, 1)
    changes = (labels != before).double()
    rises = changes.clone()
    rises[:, 0] = 1
    falls = -changes
    falls[:, 0] = 0
    cells = torch.cat([labels * count * width + cells, before * count * width + cells], 1)
    return as_jumps(cells, torch.cat([rises, falls], 1), shape)

"""Whether a die attains a guarantee on several objectives, by branch and bound over their weights.

The margin at the weights alpha is V(sum of alpha_i W_i) - alpha . z, and no die attains z exactly when it
is positive somewhere. It is not concave, so the search is global: the simplex of weights is cut into
cells, and the best single die against all of a cell's corners bounds the margin inside the cell.
"""

import itertools
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from ..runtime.inputs import ArrayLike, require_integer
from .costs import as_objectives
from .solve import solve_game
from .verdict import Verdict, in_words, verdicts

ALLOWANCE = 1e-9  # margins below this share of the largest cost count as zero
MAX_CELLS = 200_000
_CELLS_A_STEP = 2048


@dataclass(frozen=True, repr=False)
class GuaranteeVerdict:
    """The result of `guarantee_verdict`.

    `verdict [...]` holds `Verdict` codes. The best margin lies between `lower [...]` and `upper [...]`, in the units of
    the objectives, and the weights `alpha [..., r]` attain `lower`.

    BOOSTABLE means that no die attains the guarantee; with more than two labels it may be boostable
    only to lists.

    >>> errors = torch.tensor([[[0, 0], [1, 0]], [[0, 1], [0, 0]]])    # FP and FN
    >>> guarantee_verdict(errors, [[0.1, 0.1], [0.4, 0.4]]).boostable
    tensor([ True, False])
    """

    verdict: Tensor
    alpha: Tensor
    lower: Tensor
    upper: Tensor

    @property
    def boostable(self) -> Tensor:
        """Whether each verdict is BOOSTABLE, as bool `[...]`."""
        return self.verdict == Verdict.BOOSTABLE

    def __repr__(self) -> str:
        bounds = f", margin between {self.lower:.6g} and {self.upper:.6g}" if self.verdict.ndim == 0 else ""
        return f"GuaranteeVerdict({in_words(self.verdict)}{bounds})"


def guarantee_verdict(objectives: ArrayLike, z: ArrayLike, *, max_cells: int = MAX_CELLS) -> GuaranteeVerdict:
    """Decide whether limits `z [..., r]` on the cost matrices `objectives [r, k, k]` beat every die.

    A guarantee that `max_cells` cells do not settle, as near the boundary, is UNDECIDED.

    >>> errors = (1 - torch.eye(3)) * torch.eye(3)[:, None]    # objective i is the error on class i
    >>> guarantee_verdict(errors, [[0.24, 0.24, 0.24], [0.3, 0.3, 0.3]]).verdict
    tensor([ 1, -1], dtype=torch.int8)
    """
    matrices, limits = as_objectives(objectives, z, "z")
    return decide(matrices, limits, require_integer(max_cells, "max_cells", 1))


def decide(objectives: Tensor, limits: Tensor, max_cells: int = MAX_CELLS) -> GuaranteeVerdict:
    """Run `guarantee_verdict` on checked objectives `[r, k, j]`, whose columns may be any set of labels."""
    # Searching in each objective's own units keeps a small one from being lost beside a large one.
    scales = objectives.amax((1, 2))
    scales = torch.where(scales > 0, scales, 1)
    searched = torch.empty_like(limits)
    lower = limits.new_empty(limits.shape[:-1])
    upper = torch.empty_like(lower)
    for index in itertools.product(*map(range, lower.shape)):
        excess = (objectives - limits[index][:, None, None]) / scales[:, None, None]
        searched[index], lower[index], upper[index] = _search(excess, max_cells)
    verdict = verdicts(lower > ALLOWANCE, upper <= ALLOWANCE)

    # Back in the user's units the weights must add up to 1 again, and the margin shrinks or grows with them.
    weights = searched / scales
    total = weights.sum(-1)
    lower = lower / total
    upper = upper * torch.where(upper > 0, scales.max(), scales.min())  # the most that any weights allow
    return GuaranteeVerdict(
        verdict=verdict, alpha=weights / total[..., None], lower=lower, upper=torch.maximum(upper, lower)
    )


class _Maximum(NamedTuple):
    """The best weights found, their margin, and a bound on every margin."""

    alpha: Tensor
    lower: float
    upper: float


def _search(excess: Tensor, max_cells: int) -> _Maximum:
    """Maximise the value of the game `alpha . excess`, where `excess [r, k, j]` is each cost less its limit."""
    # Cells are [cell, corner, weight]. The first is the whole simplex.
    new_cells = torch.eye(len(excess), dtype=excess.dtype, device=excess.device)[None]
    cells = new_cells[:0]  # those that may still hold a better margin
    bounds = excess.new_empty(0)  # on the margin in each of them
    dropped_bound = -torch.inf  # on the margin in all the others
    best = new_cells[0, 0]
    lower = -torch.inf
    examined = 0
    while True:
        new_bounds, candidates = _examine(excess, new_cells)
        cells = torch.cat([cells, new_cells])
        bounds = torch.cat([bounds, new_bounds])
        examined += len(new_cells)
        alpha, margin = _climb(excess, candidates, lower)
        if margin > lower:
            best = alpha
            lower = margin

        # A proof needs only the sign, but a little more search finds a margin worth boosting with.
        proved = lower > ALLOWANCE
        worth_seeking = 1.02 * lower if proved else ALLOWANCE
        cells_allowed = max_cells // 20 if proved else max_cells
        live = bounds > worth_seeking
        dropped_bound = max(dropped_bound, float(bounds.masked_fill(live, -torch.inf).max()))
        cells = cells[live]
        bounds = bounds[live]
        if not len(cells) or examined >= cells_allowed:
            return _Maximum(best, lower, max([lower, dropped_bound, *bounds.tolist()]))

        order = bounds.argsort(descending=True, stable=True)
        new_cells = _halves(cells[order[:_CELLS_A_STEP]])
        waiting = order[_CELLS_A_STEP:]
        cells = cells[waiting]
        bounds = bounds[waiting]


def _examine(excess: Tensor, cells: Tensor) -> tuple[Tensor, Tensor]:
    """Return a bound `[c]` on the margin in each cell, and weights `[2c, r]` that are worth trying."""
    # One die plays against an opponent who picks both the corner and the true label.
    at_corners = torch.einsum("cpr,rly->clpy", cells, excess)  # [cell, predicted, corner, true]
    solution = solve_game(at_corners.flatten(2))
    # The corners that the opponent leans on point to the cell's most promising weights.
    corner_shares = solution.column.view(len(cells), len(excess), -1).sum(2, keepdim=True)
    promising = (corner_shares * cells).sum(1)
    centres = cells.mean(1)
    return solution.value + solution.gap / 2, torch.cat([promising, centres])


def _climb(excess: Tensor, candidates: Tensor, record: float) -> tuple[Tensor, float]:
    """Return the best candidate and its margin.

    One that beats `record` is first improved by alternating best responses.
    """
    for _ in range(20):
        solution = solve_game(torch.einsum("cr,rly->cly", candidates, excess))
        margins = solution.value - solution.gap / 2
        top = int(margins.argmax())
        alpha = candidates[top]
        margin = float(margins[top])
        if margin <= record + ALLOWANCE / 10:
            break
        record = margin
        against_hardest_labels = (excess @ solution.column[top]).T  # [predicted, objective]
        candidates = torch.stack([alpha, solve_game(against_hardest_labels).column])
    return alpha, margin


def _halves(cells: Tensor) -> Tensor:
    """Cut each cell across its longest edge."""
    corners = cells.shape[1]
    cell = torch.arange(len(cells), device=cells.device)
    squared_lengths = (cells[:, :, None] - cells[:, None]).square().sum(-1)
    longest = squared_lengths.flatten(1).argmax(1)
    one_end = longest // corners
    other_end = longest % corners
    middle = (cells[cell, one_end] + cells[cell, other_end]) / 2
    halves = cells.repeat(2, 1, 1, 1)
    halves[0, cell, one_end] = middle
    halves[1, cell, other_end] = middle
    return halves.flatten(0, 1)

"""Whether a die attains a guarantee on several objectives, by branch and bound over their weights.

The margin at the weights alpha is V(sum of alpha_i W_i) - alpha . z, and no die attains z exactly when it
is positive somewhere. It is not concave, so the search is global: the simplex of weights is cut into
cells, and the best single die against all of a cell's corners bounds the margin inside the cell.
"""

from dataclasses import dataclass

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
    """`verdict [...]`, bounds `lower` and `upper` on the best margin, and the `alpha [..., r]` that attains `lower`.

    BOOSTABLE means that no die attains the guarantee; with more than two labels it may be boostable
    only to lists.
    """

    verdict: Tensor
    alpha: Tensor
    lower: Tensor
    upper: Tensor

    @property
    def boostable(self) -> Tensor:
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
    """As `guarantee_verdict`, for checked objectives `[r, k, j]` whose columns may be any set of labels."""
    # Searching in each objective's own units keeps a small one from being lost beside a large one.
    scales = objectives.amax((1, 2))
    scales = torch.where(scales > 0, scales, 1)
    alpha = torch.empty_like(limits)
    bounds = limits.new_empty(*limits.shape[:-1], 2)
    for own, weights, pair in zip(
        limits.reshape(-1, len(scales)), alpha.view(-1, len(scales)), bounds.view(-1, 2)
    ):
        weights[:], pair[0], pair[1] = _search(
            (objectives - own[:, None, None]) / scales[:, None, None], max_cells
        )
    lower, upper = bounds.unbind(-1)
    verdict = verdicts(lower > ALLOWANCE, upper <= ALLOWANCE)
    total = (alpha / scales).sum(-1)
    upper = upper * torch.where(upper > 0, scales.max(), scales.min())
    return GuaranteeVerdict(
        verdict, alpha / scales / total[..., None], lower / total, torch.maximum(upper, lower / total)
    )


def _search(excess: Tensor, max_cells: int) -> tuple[Tensor, float, float]:
    """Maximise the value of `alpha . excess`: the best weights found, and bounds on the maximum."""
    fresh = torch.eye(len(excess), dtype=excess.dtype, device=excess.device)[None]  # [cells, corner, weight]
    cells = fresh[:0]
    bounds = excess.new_empty(0)
    best = fresh[0, 0]
    lower = -torch.inf
    settled = -torch.inf
    spent = 0
    while True:
        corners = torch.einsum("cpr,rly->clpy", fresh, excess)
        solution = solve_game(corners.flatten(2))
        cells = torch.cat([cells, fresh])
        bounds = torch.cat([bounds, solution.value + solution.gap / 2])
        spent += len(fresh)
        # The corners that the bound leans on point to the cell's most promising weights.
        leaning = solution.column.view(len(fresh), len(excess), -1).sum(2, keepdim=True)
        alpha, margin = _climb(excess, torch.cat([(leaning * fresh).sum(1), fresh.mean(1)]), lower)
        if margin > lower:
            best = alpha
            lower = margin
        # A proof needs only the sign, but a little more search finds a margin worth boosting with.
        enough = 1.02 * lower if lower > ALLOWANCE else ALLOWANCE
        live = bounds > enough
        settled = max(settled, float(bounds.masked_fill(live, -torch.inf).max()))
        cells = cells[live]
        bounds = bounds[live]
        if not len(cells) or spent >= (max_cells // 20 if lower > ALLOWANCE else max_cells):
            return best, lower, max([lower, settled, *bounds.tolist()])
        order = bounds.argsort(descending=True, stable=True)
        fresh = _halves(cells[order[:_CELLS_A_STEP]])
        cells = cells[order[_CELLS_A_STEP:]]
        bounds = bounds[order[_CELLS_A_STEP:]]


def _climb(excess: Tensor, candidates: Tensor, record: float) -> tuple[Tensor, float]:
    """The best candidate. One that beats `record` is improved by turns of best labels and best weights."""
    for _ in range(20):
        solution = solve_game(torch.einsum("cr,rly->cly", candidates, excess))
        margins = solution.value - solution.gap / 2
        top = int(margins.argmax())
        alpha = candidates[top]
        margin = float(margins[top])
        if margin <= record + ALLOWANCE / 10:
            break
        record = margin
        candidates = torch.stack([alpha, solve_game((excess @ solution.column[top]).T).column])
    return alpha, margin


def _halves(cells: Tensor) -> Tensor:
    """Cut each cell across its longest edge."""
    corners = cells.shape[1]
    cell = torch.arange(len(cells), device=cells.device)
    edge = (cells[:, :, None] - cells[:, None]).square().sum(-1).flatten(1).argmax(1)
    ends = edge // corners, edge % corners
    halves = cells.repeat(2, 1, 1, 1)
    halves[0, cell, ends[0]] = halves[1, cell, ends[1]] = (cells[cell, ends[0]] + cells[cell, ends[1]]) / 2
    return halves.flatten(0, 1)

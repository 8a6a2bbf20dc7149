"""Column generation: which of the hypotheses that a search found join each fit, and how closely it is then refitted."""

from dataclasses import dataclass

import torch
from torch import Tensor

from ...hypotheses.basis import Candidates
from ...runtime.memo import Turn
from .look_ahead import LookAhead
from .short_votes import ShortVotes
from .solver import Solver

_FEWEST_CANDIDATES = 64  # a large vote looks at as many as it has voters
_CATCH_UP = 0.4  # a refit leaves this share of the largest excess of an edge over the penalty
_SAME_EDGE = 2e-11  # edges this close are taken for those of twins, which give the same labels and would split a weight


@dataclass(frozen=True)
class ColumnGeneration:
    """The two halves of a round: a search, and the refit that follows it. `stage` names its rounds in a checkpoint."""

    solver: Solver
    short: ShortVotes | None
    look_ahead: LookAhead | None  # unless the vote is short, or a search offers all that it can use
    stage: str

    def search(self, round: int) -> Candidates:
        turn = Turn(f"{self.stage}: search", tuple(range(len(self.solver.allowed))), round)
        return self.solver.search(max(_FEWEST_CANDIDATES, self.solver.most_voters()), turn)

    def improve(self, found: Candidates, penalty: float, precision: float, round: int) -> bool:
        """Admit the candidates whose edge exceeds the penalty, and refit. Returns whether any was admitted.

        `precision` is the finest tolerance of the refit, as a share of the penalty.
        """
        solver = self.solver
        ids = found.ids
        chosen = (found.edges > penalty) & ~self._have_active_twins(found.edges)
        chosen[:, 1:] &= found.edges.diff() <= -_SAME_EDGE
        tolerance = torch.full_like(found.largest_edge, precision * penalty)
        if self.short:
            chosen = self.short.most_gainful(solver, found, chosen, penalty)
        else:
            tolerance.clamp_(min=_CATCH_UP * (found.largest_edge - penalty).clamp(max=penalty))
        if self.look_ahead and solver.most_voters() > max(ids.shape[1], _FEWEST_CANDIDATES):
            searched = self.look_ahead.search_on(solver, found, penalty, self.stage)
            searched.stepped[:, 0] &= chosen[:, : searched.ids.shape[2]]
            searched.stepped[..., 0] &= ~self._have_active_twins(searched.edges)
            ids, chosen = searched.ids.flatten(1), searched.stepped.flatten(1)
        solver.admit(ids, chosen, penalty, keep_idle=self.short is None)
        self.refit(penalty, tolerance, round)
        return bool(chosen.any())

    def refit(self, penalty: float, tolerance: Tensor, round: int) -> None:
        self.solver.refit(penalty, tolerance, f"{self.stage}: weights after round {round}")

    def _have_active_twins(self, edges: Tensor) -> Tensor:
        """Return which of the `edges [F, c]` an active voter has too."""
        solver = self.solver
        active = torch.where(solver.allowed, -solver.gradient[:, solver.outputs :], torch.inf).sort().values
        return torch.searchsorted(active, edges + _SAME_EDGE) > torch.searchsorted(active, edges - _SAME_EDGE)

"""Says when a verdict is the work of the bins, and not of the data."""

from torch import Tensor

from ...hypotheses.stumps.stumps import Stumps
from ...runtime.cautions import DataWarning, warn
from .result import BoostResult

_HEAVIEST = 512  # rows of the witness that are looked at
_NAMED = 8


class SharedBinWarning(DataWarning):
    """The training `rows`, counted from 0, share every bin but not their label."""

    def __init__(self, message: str, rows: list[int] | None = None) -> None:
        super().__init__(message)
        self.rows = rows or []


def warn_of_shared_bins(stumps: Stumps, labels: Tensor, result: BoostResult) -> None:
    """If most of a witness lies on rows that no stump can tell apart, finer cuts might have done so."""
    blocked = (~result.boostable).flatten().nonzero()[:, 0]
    if not len(blocked) or not stumps._binning.coarse or stumps._shards.count > 1:
        return
    weights, rows = result.witness.reshape(-1, len(labels))[blocked[0]].topk(min(_HEAVIEST, len(labels)))
    _, cells = stumps._bins[:, rows].unique(dim=1, return_inverse=True)
    together = cells == cells[:, None]
    in_conflict = (together & (labels[rows] != labels[rows, None])).any(1)
    if weights[in_conflict].sum() < 0.5:
        return
    heaviest = in_conflict.nonzero()[0, 0]
    sharing = rows[together[heaviest]].sort().values.tolist()
    named = ", ".join(map(str, sharing[:_NAMED])) + (", ..." if len(sharing) > _NAMED else "")
    message = (
        f"the verdict is about the stumps on {stumps._width - 1} bins a feature. The rows {named} share every "
        "bin but not their label, so a threshold between them, if their values differ, was never tried"
    )
    warn(SharedBinWarning(message, sharing))

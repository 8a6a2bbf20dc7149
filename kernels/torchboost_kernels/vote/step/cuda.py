import torch
from torch import Tensor

from ...gpu.source import THREADS, Source, tiles
from ..gradient import PACK
from . import reference
from .reference import Descent, Jumps, Metric

_CONSTANTS = "GRID", "MAX_SWEEPS", "SWEEP_PRECISION", "MIN_STIFFNESS", "RELAXATION", "SAFETY_FACTOR", "LAG"
SOURCE = Source(__file__, PACK=PACK, **{name: getattr(reference, name) for name in _CONSTANTS})
assert reference.MAX_BLOCK <= THREADS, "a block of voters has a thread for each"


def score_tables(weights: Tensor, jumps: Jumps, shape: tuple[int, int, int]) -> Tensor:
    outputs, columns, width = shape
    packs = tiles(len(weights), PACK)
    tables = weights.new_empty((packs, *shape, PACK))
    SOURCE.launch(
        "score_tables", packs * PACK, weights, *jumps, tables, *weights.shape, outputs * columns, width
    )
    return tables


def voter_gradients(sums: Tensor, jumps: Jumps, masses: Tensor) -> Tensor:
    _, outputs, columns, width, _ = sums.shape
    fits, count = len(masses), len(jumps.starts) - 1
    from_code_on = sums.new_empty((fits, outputs, columns, width))
    gradient = masses.new_empty((fits, count))
    SOURCE.launch(
        "voter_gradients", fits, sums, *jumps, masses, from_code_on, gradient, count, outputs * columns, width
    )
    return gradient


def proximal_step(
    descent: Descent, gradient: Tensor, metric: Metric, penalties: Tensor, tolerance: Tensor
) -> None:
    fits = len(gradient)
    voters, outputs = metric.means.shape
    blocks, row = len(metric.blocks) - 1, metric.gram.shape[1]
    work = torch.empty_like(gradient)
    SOURCE.launch(
        "set_stiffness",
        fits,
        *(
            descent.ahead,
            descent.last_ahead,
            descent.last_gradient,
            descent.stiffness,
            descent.done,
            gradient,
        ),
        *(*metric, work, outputs, voters, blocks, row),
    )
    SOURCE.launch(
        "sweep_blocks",
        fits * blocks,
        *(descent.ahead, descent.stiffness, descent.done, gradient, metric.blocks, metric.gram, metric.means),
        *(penalties, tolerance, work, outputs, voters, blocks, row),
    )
    SOURCE.launch(
        "take_step",
        fits,
        *descent,
        gradient,
        metric.means,
        metric.totals,
        penalties,
        tolerance,
        work,
        outputs,
        voters,
    )

from collections.abc import Iterator

import torch

from ...check import Case, Draw
from ..gradient import PACK
from . import Descent, Jumps, Metric, proximal_step, score_tables, voter_gradients


def cases(draw: Draw, points: int) -> Iterator[Case]:
    for fits, outputs, block_sizes in (6, 1, [1, 35, 4]), (1, 3, [5, 2]), (2, 3, []):
        voters = sum(block_sizes)
        count = outputs + voters
        name = f"{fits} fit(s) of {voters} voters and {outputs} output(s)"

        shape = outputs, 3, 11
        starts = torch.cat([torch.zeros(1).long(), draw.integers(5, count, low=1).cumsum(0)])
        cells = draw.integers(outputs * 33, int(starts[-1]), dtype=torch.int64)
        jumps = Jumps(starts, cells, 4 * draw.uniform(len(cells)) - 2)
        weights = (draw.uniform(fits, count) - 0.3).clamp(min=0)
        sums = draw.weights(-(-fits // PACK), *shape, PACK).long() << 37
        yield Case(f"score tables, {name}", score_tables, (weights, jumps, shape))
        yield Case(f"voter gradients, {name}", voter_gradients, (sums, jumps, 1 + draw.uniform(fits)))

        gram = torch.zeros(voters, max(block_sizes, default=1), dtype=torch.float64)
        for rows in gram.split(block_sizes) if voters else ():
            factor = draw.uniform(len(rows), 50) - 0.4
            rows[:, : len(rows)] = factor @ factor.T
        blocks = torch.tensor([0, *block_sizes]).cumsum(0)
        metric = Metric(blocks, gram, draw.uniform(voters, outputs), 1 + draw.uniform(outputs))
        ahead, last_ahead, last_gradient, gradient = draw.uniform(4, fits, count) - 0.5
        done = torch.arange(fits) == 3
        descent = Descent(
            weights, ahead, last_ahead, last_gradient, draw.uniform(fits), 9 * draw.uniform(fits), done
        )
        penalties = torch.where(draw.uniform(fits, voters) < 0.2, torch.inf, 0.1).double()
        tolerance = torch.linspace(0.001, 1, fits, dtype=torch.float64)
        yield Case(f"proximal step, {name}", proximal_step, (descent, gradient, metric, penalties, tolerance))

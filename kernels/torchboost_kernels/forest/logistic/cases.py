from collections.abc import Iterator

import torch

from ...check import Case, Draw
from ..grow import channels
from . import gradients, log_losses, newton_steps


def cases(draw: Draw, points: int) -> Iterator[Case]:
    nodes = draw.integers(4, points, dtype=torch.int16)
    weights = (3 * draw.uniform(points)).float()
    for outputs in 1, 3:
        scores = 8 * draw.uniform(outputs, points) - 4
        scores[:, 0] = 900
        labels = draw.integers(max(outputs, 2), points)
        statistics = torch.zeros(points, channels(outputs), dtype=torch.int32)
        arguments = scores.float(), draw.uniform(4, outputs).float(), nodes, labels, weights, statistics
        yield Case(f"gradients, {outputs} output(s)", gradients, arguments)
        steps = draw.uniform(3, points, outputs)
        yield Case(
            f"log losses, {outputs} output(s)", log_losses, (scores.T.contiguous(), steps, labels, weights)
        )
        sums = draw.weights(2, 64, channels(outputs)).long() << 30
        sums[..., outputs:].abs_()
        yield Case(f"leaf values, {outputs} output(s)", newton_steps, (sums, outputs, 3e7, 0.1))

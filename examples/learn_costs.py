"""Gradient descent through games: find the costs under which a given die is the best guess."""

import torch
from torch import Tensor

import torchboost as tb

wanted_dice = torch.tensor([[0.5, 0.3, 0.2], [0.2, 0.2, 0.6]], dtype=torch.float64)
WANTED_VALUE = 1.0


def costs_of(logits: Tensor) -> Tensor:
    return logits.exp() * (1 - torch.eye(3))


def mismatch(logits: Tensor, wanted_die: Tensor) -> Tensor:
    """It is written for one game. `vmap` makes it a batch."""
    costs = costs_of(logits)
    die, _ = tb.smooth_equilibrium(costs, temperature=0.1)
    return (die - wanted_die).square().sum() + (tb.game_value(costs) - WANTED_VALUE).square()


# The default backend works too. It needs a C++ compiler, and takes a minute to start.
mismatches = torch.compile(torch.vmap(mismatch), fullgraph=True, backend="aot_eager")
logits = torch.zeros(2, 3, 3, dtype=torch.float64, requires_grad=True)
optimizer = torch.optim.Adam([logits], lr=0.05)
for _ in range(200):
    optimizer.zero_grad()
    mismatches(logits, wanted_dice).sum().backward()
    optimizer.step()

for costs in costs_of(logits.detach()):
    die, _ = tb.smooth_equilibrium(costs, temperature=0.1)
    print(f"Costs, [predicted, true]:\n{costs.numpy().round(2)}")
    print(f"Die {die.numpy().round(2)}, value {tb.game_value(costs):.2f}")

"""Gradient descent through games: find the costs under which a given die is the best guess."""

import torch

import torchboost as tb

wanted_die = torch.tensor([0.5, 0.3, 0.2], dtype=torch.float64)
wanted_value = 1.0
logits = torch.zeros(3, 3, dtype=torch.float64, requires_grad=True)
optimizer = torch.optim.Adam([logits], lr=0.05)

for _ in range(120):
    costs = logits.exp() * (1 - torch.eye(3))
    die, _ = tb.smooth_equilibrium(costs, temperature=0.1)
    loss = (die - wanted_die).square().sum() + (tb.game_value(costs) - wanted_value).square()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()

print(f"Costs, [predicted, true]:\n{costs.detach().numpy().round(2)}")
print(f"Die {die.detach().numpy().round(2)}, value {tb.game_value(costs.detach()):.2f}")

"""Online learning: three learners at once follow 50 experts, of which one is a little better."""

import math

import torch

import torchboost as tb

experts = 50
rounds = 2000
generator = torch.Generator().manual_seed(0)
error_rates = torch.full((3, experts), 0.5)
error_rates[:, 7] = torch.tensor([0.45, 0.4, 0.2])

hedge = tb.Hedge(experts, batch_shape=3)
for _ in range(rounds):
    hedge.update(torch.bernoulli(error_rates, generator=generator))

print(f"The best fixed rate guarantees a regret of {math.sqrt(rounds * math.log(experts) / 2):.1f}.")
for rate, weights, regret in zip(error_rates[:, 7], hedge.weights, hedge.regret):
    print(f"Expert 7 errs {rate:.0%} of the time: weight {weights[7]:.3f}, regret {regret:.1f}")

"""A class of your own: every interval of a line, searched exactly in one pass, and a certificate for it."""

import torch
from torch import Tensor

import torchboost as tb


class Intervals(tb.Oracle):
    """The hypothesis with the id `start * 1001 + stop` gives the label 1 to the points start..stop-1."""

    points = 1000
    exact = True

    def argmin(self, losses: Tensor) -> Tensor:
        extra = losses[..., 1] - losses[..., 0]  # for saying 1 at each point
        running = torch.nn.functional.pad(extra.cumsum(1), (1, 0))
        highest, starts = running.cummax(1)
        stop = (running - highest).argmin(1, keepdim=True)
        return (starts.gather(1, stop) * 1001 + stop)[:, 0]

    def predict(self, ids: Tensor, X: Tensor | None = None) -> Tensor:
        x = torch.arange(self.points) if X is None else X
        return (ids[:, None] // 1001 <= x) & (x < ids[:, None] % 1001)


y = torch.arange(1000) // 200 % 2  # two bands, so no single interval is right
result = tb.boost(Intervals(), y, method="lp")
print(result)
print("Training errors:", int((result.ensemble.predict(torch.arange(1000)) != y).sum()))
print(tb.fit_vote(Intervals(), y, penalty=0.01))

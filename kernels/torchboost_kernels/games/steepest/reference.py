"""The simplex method with steepest-edge pricing.

The tableau is that of `games.simplex.reference`, with two differences.

The entering variable is the one whose edge is steepest: its price squared, over the squared length of its row. That
takes a few times fewer pivots than Dantzig's rule. And the tableau carries a second row of values, a little perturbed,
which the ratio test reads, so that ties cannot stall it. The true row gives the answer.
"""

import torch
from torch import Tensor

OPTIMAL = -1e-11  # prices above this end the search
SMALLEST_PIVOT = 1e-8
SLACK = 1e-12  # of Harris's ratio test
PERTURBATION = 1e-9
PIVOTS = 20  # for each row and column
GOLDEN = 0.6180339887498949  # its multiples spread evenly over the fractions


def steepest_simplex(games: Tensor) -> tuple[Tensor, Tensor]:
    """Return unnormalised strategies `[G, m]` and `[G, n]` for float64 `games [G, m, n]` in [0, 1].

    It is quickest with m >= n.
    """
    rows, columns = zip(*map(_one_game, games))
    return torch.stack(rows), torch.stack(columns)


def _one_game(game: Tensor) -> tuple[Tensor, Tensor]:
    m, n = game.shape
    tableau = torch.cat([game + 1, game.new_ones(2, n)])
    tableau[m + 1] += PERTURBATION * (GOLDEN * torch.arange(1, n + 1).to(game)).frac()
    prices = -game.new_ones(m)
    variables = torch.arange(m + n, device=game.device)
    for _ in range(PIVOTS * (m + n)):
        slopes = torch.where(prices < OPTIMAL, prices.square() / (1 + tableau[:m].square().sum(1)), 0)
        entering = int(slopes.argmax())
        step = tableau[entering].clone()
        usable = step > SMALLEST_PIVOT
        if not (slopes[entering] > 0 and usable.any()):
            break
        values = tableau[m + 1].clamp(min=0)
        bound = torch.where(usable, (values + SLACK) / step, torch.inf).min()
        leaving = int(torch.where(usable & (values / step <= bound), step, 0).argmax())
        price = prices[entering].clone()
        tableau[entering] = 0
        tableau[entering, leaving] = 1
        tableau[m + 1, leaving] = values[leaving]
        prices[entering] = 0
        factors = tableau[:, leaving] / step[leaving]
        tableau -= factors.outer(step)
        tableau[:, leaving] = factors
        prices -= factors[:m] * price
        variables[[entering, m + leaving]] = variables[[m + leaving, entering]]
    row = game.new_zeros(m + n).scatter_(0, variables[m:], tableau[m])[:m]
    column = game.new_zeros(m + n).scatter_(0, variables[:m], prices)[m:]
    return row.clamp(min=0), column.clamp(min=0)

"""The simplex method for a batch of small games.

With a game A shifted into [1, 2], the row player maximises the sum of x >= 0 subject to A'x <= 1.

The tableau is condensed: a row for each nonbasic variable and a column for each basic one. Variables
below m are x, and the rest are slacks, whose prices give the column strategy. Pricing is Dantzig's, and
the ratio test is Harris's: the largest pivot among those that overstep by at most `slack`.
"""

import torch
from torch import Tensor

OPTIMAL = -1e-12  # prices above this end the search
PIVOTS = 20  # for each row and column; a game that cycles shows as a large gap


def normalized(games: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return games `[G, m, n]` moved into [0, 1], their least entries, and half their ranges.

    A whole range could overflow.
    """
    low = games.amin((1, 2), keepdim=True)
    high = games.amax((1, 2), keepdim=True)
    half = high / 2 - low / 2
    return (games / 2 - low / 2) / torch.where(half == 0, 1, half), low.flatten(), half.flatten()


def settle(games: Tensor, row: Tensor, column: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor]:
    """Turn weights into strategies, and return what `simplex` does."""
    unit, low, half = normalized(games)
    row = row.clamp(min=0)
    column = column.clamp(min=0)
    row = row / row.sum(1, keepdim=True)
    column = column / column.sum(1, keepdim=True)
    upper = (row[:, :, None] * unit).sum(1).amax(1)
    lower = (unit * column[:, None]).sum(2).amin(1)
    middle = (upper + lower) / 2 * half
    error = (upper - lower).clamp(min=0)
    return low + middle + middle, row, column, 2 * error * half, error


def simplex(
    games: Tensor, smallest_pivot: float, slack: float
) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor]:
    """Solve float64 `games [G, m, n]`, whose rows minimise.

    Returns the value, the two strategies, their duality gap, and that gap over the game's range. The
    last is NaN for a game with an entry that is not finite.
    """
    count, m, n = games.shape
    tableau = games.new_ones(count, m + 1, n + 1)  # the last row holds the values, the last column the prices
    tableau[:, :m, :n] += normalized(games)[0]
    tableau[:, :, n] = -1
    variables = torch.arange(m + n, device=games.device).repeat(count, 1)
    nonbasic = variables[:, :m]
    basic = variables[:, m:]
    live = torch.arange(count, device=games.device)
    for _ in range(PIVOTS * (m + n)):
        price, entering = tableau[live, :m, n].min(1)
        direction = tableau[live, entering]
        values = tableau[live, m, :n].clamp(min=0)
        step = direction[:, :n]
        usable = direction[:, :n] > smallest_pivot
        bound = torch.where(usable, (values + slack) / step, torch.inf).amin(1, keepdim=True)
        pivot, leaving = torch.where(usable & (values / step <= bound), step, 0).max(1)
        going = (price < OPTIMAL) & (pivot > 0)
        live = live[going]
        entering = entering[going]
        leaving = leaving[going]
        direction = direction[going]
        if not len(live):
            break
        tableau[live, entering] = 0
        tableau[live, entering, leaving] = 1
        tableau[live, m, leaving] = tableau[live, m, leaving].clamp(min=0)
        factors = tableau[live, :, leaving] / pivot[going, None]
        tableau[live] -= factors[:, :, None] * direction[:, None]
        tableau[live, :, leaving] = factors
        nonbasic[live, entering], basic[live, leaving] = basic[live, leaving], nonbasic[live, entering]
    row = games.new_zeros(count, m + n).scatter_(1, basic, tableau[:, m, :n])[:, :m]
    column = games.new_zeros(count, m + n).scatter_(1, nonbasic, tableau[:, :m, n])[:, m:]
    return settle(games, row, column)


def saddle(games: Tensor) -> tuple[Tensor, Tensor]:
    """Return each player's safest pure strategy."""
    row = torch.zeros_like(games[:, :, 0])
    column = torch.zeros_like(games[:, 0])
    row.scatter_(1, games.amax(2).argmin(1, keepdim=True), 1)
    column.scatter_(1, games.amin(1).argmax(1, keepdim=True), 1)
    return row, column


def two_by_two(games: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor]:
    """Solve 2 x 2 games in closed form, and return what `simplex` does.

    Without a saddle point, each player mixes so that the other is indifferent.
    """
    unit = normalized(games)[0]
    minimax = unit.amax(2).amin(1)
    maximin = unit.amin(1).amax(1)
    has_no_saddle = (minimax > maximin)[:, None]
    # Each strategy is weighted by how much the opponent's choice matters under the other one.
    mixed_row = (unit[:, :, 0] - unit[:, :, 1]).abs().flip(1)
    mixed_column = (unit[:, 0] - unit[:, 1]).abs().flip(1)
    pure_row, pure_column = saddle(games)
    row = torch.where(has_no_saddle, mixed_row, pure_row)
    column = torch.where(has_no_saddle, mixed_column, pure_column)
    return settle(games, row, column)

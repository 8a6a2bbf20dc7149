"""Smooth equilibria and their gradients, against cvxpylayers."""

from collections.abc import Callable, Iterator
from functools import partial

import torch
from torch import Tensor

import torchboost as tb

from .machine import threads
from .measure import Batch, Bench, require
from .peers import installed
from .results import Result

_SIDE = 10
_TEMPERATURE = 0.1
_TIGHT = {
    "solve_method": "SCS",
    "eps": 1e-10,
}  # Clarabel stops up to 1e-5 away on a few games, at any tolerance


def forward_and_backward(bench: Bench) -> Iterator[Result]:
    """The peer is timed on one program a game, at its usual tolerance. Our answers are checked at a tight one."""
    count = bench.sizes["smooth_games"]
    generator = torch.Generator().manual_seed(0)
    games = torch.rand(count, _SIDE, _SIDE, generator=generator, dtype=torch.float64)
    layer = _layer()
    contenders = {
        "torchboost": Batch(partial(_both_ways, _ours, games.to(bench.device)), count),
        "cvxpylayers": layer and Batch(partial(_both_ways, layer, games), count),
    }
    _both_ways(_ours, games.to(bench.device))
    with threads(1):
        result = bench.long_race(
            f"one of {count:,} smooth games of 10 x 10, forward and backward", contenders
        )
    result.against("cvxpylayers", target=bench.cpu_target(100)).rate("games")
    if layer:
        row, column = tb.smooth_equilibrium(games.to(bench.device), _TEMPERATURE)
        theirs = torch.cat([layer(games, **_TIGHT), layer(-games.mT, **_TIGHT)], 1)
        difference = float((torch.cat([row, column], 1).cpu() - theirs).abs().max())
        require(difference < 1e-4, "the strategies are cvxpylayers'")
        result.figures["largest difference"] = difference
        result.aim("within 1e-6", difference <= 1e-6)
    yield result


def _ours(games: Tensor) -> Tensor:
    return tb.smooth_equilibrium(games, _TEMPERATURE)[0]


def _both_ways(row_strategy: Callable[[Tensor], Tensor], games: Tensor) -> None:
    row_strategy(games.clone().requires_grad_()).square().sum().backward()


def _layer() -> Callable[..., Tensor] | None:
    cp = installed("cvxpy")
    layers = installed("cvxpylayers.torch")
    if cp is None or layers is None:
        return None
    logits = cp.Parameter((_SIDE, _SIDE))
    row = cp.Variable(_SIDE)
    objective = cp.Minimize(cp.log_sum_exp(row @ logits) - cp.sum(cp.entr(row)))
    layer = layers.CvxpyLayer(cp.Problem(objective, [cp.sum(row) == 1]), [logits], [row])

    def row_strategy(games: Tensor, **more: object) -> Tensor:
        settings = {"solve_method": "Clarabel", "n_jobs_forward": 1, "n_jobs_backward": 1, **more}
        if not games.requires_grad:
            del settings["n_jobs_backward"]
        return layer(games / _TEMPERATURE, solver_args=settings)[0]

    return row_strategy

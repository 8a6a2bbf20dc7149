"""Smooth equilibria and their gradients, against cvxpylayers."""

from collections.abc import Callable, Iterator
from functools import partial

import torch
from torch import Tensor

import torchboost as tb

from ..harness.machine import threads
from ..harness.measure import Batch, Bench, require
from ..harness.peers import installed
from ..harness.results import Result

_SIDE = 10
_TEMPERATURE = 0.1
# Clarabel stops up to 1e-5 away on a few games, at any tolerance.
_TIGHT = {"solve_method": "SCS", "eps": 1e-10}


def run(bench: Bench) -> Iterator[Result]:
    """Time the peer on one program a game, at its usual tolerance, and check our answers at a tight one."""
    count = bench.sizes["smooth_games"]
    generator = torch.Generator().manual_seed(0)
    games = torch.rand(count, _SIDE, _SIDE, generator=generator, dtype=torch.float64)
    layer = _cvxpylayers()
    contenders = {
        "torchboost": Batch(partial(_forward_and_backward, _row_strategy, games.to(bench.device)), count),
        "cvxpylayers": layer and Batch(partial(_forward_and_backward, layer, games), count),
    }
    _forward_and_backward(_row_strategy, games.to(bench.device))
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
        result.judge("within 1e-6", difference <= 1e-6)
    yield result


def _row_strategy(games: Tensor) -> Tensor:
    return tb.smooth_equilibrium(games, _TEMPERATURE)[0]


def _forward_and_backward(row_strategy: Callable[[Tensor], Tensor], games: Tensor) -> None:
    row_strategy(games.clone().requires_grad_()).square().sum().backward()


def _cvxpylayers() -> Callable[..., Tensor] | None:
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

"""`Hedge.update` against the same step in NumPy, and a large batch against a plain softmax."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy import ndarray

import torchboost as tb

from ..harness.measure import Batch, Bench, Work, require
from ..harness.results import Result

_STEPS = 1000


class NumpyAdaHedge:
    """AdaHedge for one learner, with its regret, in as few calls of NumPy as we could find."""

    def __init__(self, experts: int) -> None:
        self.weights = np.full(experts, 1 / experts)
        self.regret = 0.0
        self._excess = np.zeros(experts)  # each expert's total loss, less the best expert's
        self._log_experts = math.log(experts)
        self._gap = 0.0
        self._log_total = 0.0  # of the weights before they were normalised

    def update(self, losses: ndarray) -> None:
        expected = float(self.weights @ losses)
        self._excess += losses
        least = float(self._excess.min())
        self._excess -= least
        self.regret += expected - least
        mix = least
        if self._gap:
            temperature = self._gap / self._log_experts
            mix += temperature * (self._log_total - math.log(self._powers().sum()))
        self._gap += max(0.0, expected - mix)
        powers = self._powers()
        total = float(powers.sum())
        self._log_total = math.log(total)
        self.weights = powers / total

    def _powers(self) -> ndarray:
        if not self._gap:
            return (self._excess == 0).astype(float)
        return np.exp(self._excess * (-self._log_experts / self._gap))


def run(bench: Bench) -> Iterator[Result]:
    yield _one_learner(bench)
    yield _many_learners(bench, eta=None)
    yield _many_learners(bench, eta=0.01)


def _one_learner(bench: Bench) -> Result:
    experts = bench.sizes["experts"]
    steps = _STEPS // 10 if bench.quick else _STEPS
    losses = np.random.default_rng(0).random((steps, experts))
    ours = tb.Hedge(experts, device=bench.device)
    theirs = NumpyAdaHedge(experts)
    feed_ours = partial(_feed, ours, list(torch.from_numpy(losses).to(bench.device)))
    feed_theirs = partial(_feed, theirs, list(losses))
    feed_ours()
    feed_theirs()
    require(np.allclose(ours.weights.cpu().numpy(), theirs.weights, atol=1e-9), "the weights are NumPy's")

    contenders = {"torchboost": Batch(feed_ours, steps), "NumPy": Batch(feed_theirs, steps)}
    result = bench.race(f"Hedge.update, {experts:,} experts", contenders).rate("updates")
    ratio = result.slower_than("NumPy")
    result.figures["times as long"] = ratio
    return result if bench.on_gpu else result.judge("at most 2x", ratio <= 2)


def _feed(learner: tb.Hedge | NumpyAdaHedge, losses: list[Any]) -> None:
    for row in losses:
        learner.update(row)


def _many_learners(bench: Bench, eta: float | None) -> Result:
    """The peer's step gives the weights too. Ours gives them when asked, so it is timed both ways."""
    learners = bench.sizes["problems"]
    experts = bench.sizes["rows"]
    generator = torch.Generator().manual_seed(0)
    losses = torch.rand(learners, experts, generator=generator).to(bench.device)
    ours = tb.Hedge(experts, learners, eta, device=bench.device)
    last = NumpyAdaHedge(experts)
    for _ in range(2):
        ours.update(losses)
        last.update(losses[-1].double().cpu().numpy())
    expected = last.weights if eta is None else (-2 * eta * losses[-1].double()).softmax(0).cpu().numpy()
    require(np.allclose(ours.weights[-1].cpu().numpy(), expected, atol=1e-12), "the weights are NumPy's")

    def update_and_read() -> object:
        ours.update(losses)
        return ours.weights

    totals = torch.zeros_like(losses)
    contenders: dict[str, Work] = {
        "torchboost": partial(ours.update, losses),
        "torchboost, and its weights": update_and_read,
        "torch float32, fixed step": lambda: totals.add_(losses).mul(-0.01).softmax(1),
    }
    step = "" if eta is None else ", a fixed step"
    result = bench.race(f"Hedge.update, {learners} learners x {experts:,} experts{step}", contenders)
    result.against("torch float32, fixed step", target=1 if eta is None else 1.5).rate("updates", learners)
    with_weights, peer = (result.timings[label] for label in list(contenders)[1:])
    assert with_weights is not None
    assert peer is not None
    result.figures["speed-up with the weights"] = peer.median / with_weights.median
    # At the least it reads the float32 losses, and reads and writes the float64 totals.
    return bench.with_shares(result, 5 * losses.nbytes)

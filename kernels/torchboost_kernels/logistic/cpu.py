import numpy as np
from numpy import ndarray
from torch import Tensor

from ..exp2 import LOG2_E
from ..exp2.cpu import exp2
from ..threads import inline, jit, spread
from .reference import ONE

_SLAB = 1024


@inline
def _fixed(value: np.float32, weight: np.float32) -> np.int32:
    return np.int32(np.rint(np.float64(np.rint(value * np.float32(ONE))) * weight))


@inline
def _softmax(scores: ndarray, first: int, size: int, chances: ndarray, scratch: ndarray) -> None:
    one = np.float32(1)
    log2_e = np.float32(LOG2_E)
    if len(scores) == 1:
        score = scores[0, first:]
        for i in range(size):
            odds = exp2(-abs(score[i]) * log2_e)
            chances[0, i] = (odds if score[i] < 0 else one) / (odds + one)
        return
    for i in range(size):
        scratch[0, i] = -np.inf
        scratch[1, i] = 0
    for output in range(len(scores)):
        score = scores[output, first:]
        for i in range(size):
            scratch[0, i] = max(scratch[0, i], score[i])
    for output in range(len(scores)):
        score = scores[output, first:]
        for i in range(size):
            chances[output, i] = exp2((score[i] - scratch[0, i]) * log2_e)
            scratch[1, i] += chances[output, i]
    for output in range(len(scores)):
        for i in range(size):
            chances[output, i] /= scratch[1, i]


@jit
def _gradients(
    scores: ndarray,
    leaves: ndarray,
    nodes: ndarray,
    labels: ndarray,
    weights: ndarray,
    out: ndarray,
    start: int,
    stop: int,
) -> None:
    outputs = len(scores)
    one = np.float32(1)
    chances = np.empty((outputs, _SLAB), np.float32)
    scratch = np.empty((2, _SLAB), np.float32)
    for first in range(start, stop, _SLAB):
        size = min(_SLAB, stop - first)
        node = nodes[first:]
        label = labels[first:]
        weight = weights[first:]
        for output in range(outputs):
            score = scores[output, first:]
            for i in range(size):
                score[i] += leaves[np.uint16(node[i]), output]
        _softmax(scores, first, size, chances, scratch)
        for output in range(outputs):
            truth = output if outputs > 1 else 1
            chance = chances[output]
            gradient = out[output, first:]
            curvature = out[outputs + output, first:]
            for i in range(size):
                gradient[i] = _fixed(np.float32(label[i] == truth) - chance[i], weight[i])
                curvature[i] = _fixed(chance[i] * (one - chance[i]), weight[i])
        count = out[2 * outputs, first:]
        for i in range(size):
            count[i] = _fixed(one, weight[i])


def gradients(
    scores: Tensor, leaves: Tensor, nodes: Tensor, labels: Tensor, weights: Tensor, out: Tensor
) -> None:
    arrays = [tensor.numpy() for tensor in (scores, leaves, nodes, labels, weights, out)]
    spread(_gradients, scores.shape[1], 8 * scores.numel(), *arrays)

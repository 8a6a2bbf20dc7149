import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from ...compiler import jit
from ...threads import spread
from .cpu_shuffles import sums_by_shuffles
from .cpu_tables import sums_by_tables
from .reference import BLOCK, packed_shape


def pool_sums(bits: Tensor, weights: Tensor) -> Tensor:
    pools, blocks, columns, _ = bits.shape
    problems = weights.shape[0]
    sums = np.empty((problems, blocks * BLOCK), np.int64)
    # Tables pay once they fill most of a vector, and serve enough hypotheses to be worth building.
    if pools == 1 and problems >= 6 and blocks >= 32:
        sums_by_tables(bits[0].numpy(), weights.numpy(), np.zeros(columns, np.uint8), sums)
    else:
        sums_by_shuffles(bits.numpy(), weights.numpy(), sums)
    return torch.from_numpy(sums)


def float_sums(bits: Tensor, weights: Tensor, row: Tensor) -> Tensor:
    sums = np.empty((len(weights), len(bits) * BLOCK))
    sums_by_tables(bits.numpy(), weights.numpy(), row.numpy(), sums)
    return torch.from_numpy(sums)


@jit
def _pack(labels: ndarray, bits: ndarray, start: int, stop: int) -> None:
    hypotheses, points = labels.shape
    for row in range(start * BLOCK, min(stop * BLOCK, hypotheses)):
        lane = bits[row // BLOCK, :, row % BLOCK]
        words = labels[row, : points // 8 * 8].view(np.uint64)
        for column in range(len(words)):  # the product gathers each byte's low bit in the top byte
            lane[column] = (words[column] * np.uint64(0x0102040810204080)) >> np.uint64(56)
        for point in range(points // 8 * 8, points):
            lane[point // 8] |= labels[row, point] << (point % 8)


def pack(labels: Tensor) -> Tensor:
    bits = np.zeros(packed_shape(*labels.shape), np.uint8)
    spread(_pack, len(bits), labels.numel() / 2, labels.numpy(), bits)
    return torch.from_numpy(bits)


@jit
def _unpack(bits: ndarray, index: ndarray, words: ndarray, start: int, stop: int) -> None:
    for row in range(start, stop):
        lane = bits[row % len(bits), index[row] // BLOCK, :, index[row] % BLOCK]
        labels = words[row]
        whole = labels[: len(labels) // 8 * 8].view(np.uint64)
        for column in range(len(whole)):  # copy the byte eight times, keep bit j of copy j, carry it up
            spaced = (np.uint64(lane[column]) * np.uint64(0x0101010101010101)) & np.uint64(0x8040201008040201)
            carried = (spaced + np.uint64(0x7F7F7F7F7F7F7F7F)) >> np.uint64(7)
            whole[column] = carried & np.uint64(0x0101010101010101)
        for point in range(8 * len(whole), len(labels)):
            labels[point] = lane[point // 8] >> (point % 8) & 1


def unpack(bits: Tensor, index: Tensor, points: int) -> Tensor:
    labels = np.empty((index.shape[0], points), np.uint8)
    spread(_unpack, len(labels), labels.size / 2, bits.numpy(), index.numpy(), labels)
    return torch.from_numpy(labels)

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from ...compiler import jit
from ...threads import spread
from ..search.reference import Catalog


def rule_labels(bins: Tensor, catalog: Catalog, ids: Tensor, classes: int) -> Tensor:
    labels = np.empty((len(ids), bins.shape[1]), np.uint8)
    tensors = bins, catalog.features, catalog.firsts, catalog.cuts.splits, catalog.cuts.starts, ids
    spread(_label, len(ids), labels.size, *(tensor.numpy() for tensor in tensors), classes, labels)
    return torch.from_numpy(labels)


@jit
def _label(
    bins: ndarray,
    features: ndarray,
    firsts: ndarray,
    splits: ndarray,
    starts: ndarray,
    ids: ndarray,
    classes: int,
    labels: ndarray,
    start: int,
    stop: int,
) -> None:
    """Give every row a rule's inner label, and then let each test overwrite the rows that fail it."""
    for rule in range(start, stop):
        row = labels[rule]
        rank = ids[rule] - classes
        inner = np.uint8(ids[rule] if rank < 0 else rank // (classes - 1) % classes)
        for i in range(len(row)):
            row[i] = inner
        if rank < 0 or not len(firsts):
            continue
        other = rank % (classes - 1)
        outer = np.uint8(other + (other >= inner))
        choice = rank // (classes * (classes - 1))
        own, beyond = 0, len(firsts)
        while beyond - own > 1:
            middle = (own + beyond) // 2
            own, beyond = (middle, beyond) if firsts[middle] <= choice else (own, middle)
        rest = choice - firsts[own]
        for position in range(features.shape[1] - 1, -1, -1):
            feature = features[own, position]
            if feature < 0:
                continue
            rest, test = divmod(rest, 2 * (starts[feature + 1] - starts[feature]))
            cut = splits[starts[feature] + test // 2]
            threshold, missing_right, wants_right = np.uint8(cut[1]), cut[2] > 0, test % 2 == 1
            column = bins[feature]
            for i in range(len(row)):
                is_right = (column[i] > threshold) | ((column[i] == 0) & missing_right)
                label = row[i]  # read for every row, since only AVX-512 has vectors that load some bytes
                row[i] = label if is_right == wants_right else outer

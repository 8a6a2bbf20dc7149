"""A sparse matrix of SciPy's or torch's, read a few rows at a time."""

import sys
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from ...runtime.inputs import as_tensor

_ENTRIES = 2**21  # that are dense at a time


def is_sparse(matrix: object) -> bool:
    if isinstance(matrix, Tensor):
        return matrix.layout != torch.strided
    # SciPy's module is slow to import, and a matrix of its own would already have done so.
    scipy_sparse = sys.modules.get("scipy.sparse")
    return scipy_sparse is not None and scipy_sparse.issparse(matrix)


class SparseRows:
    """A sparse matrix of labels, in which an entry that is not stored is the label 0."""

    def __init__(self, matrix: Any, name: str) -> None:
        if matrix.ndim != 2:
            raise ValueError(f"{name} has shape {list(matrix.shape)}; expected [hypotheses, points]")
        self.shape = tuple(matrix.shape)
        self.device = matrix.device if isinstance(matrix, Tensor) else torch.device("cpu")
        self._name = name
        self._rows = _from_torch(matrix) if isinstance(matrix, Tensor) else matrix.tocsr()

    def __getitem__(self, ids: Tensor) -> Tensor:
        return as_tensor(self._rows[ids.cpu().numpy()].toarray(), self._name).to(self.device)

    def blocks(self) -> Iterator[Tensor]:
        for ids in torch.arange(self.shape[0]).split(max(1, _ENTRIES // max(1, self.shape[1]))):
            yield self[ids]


def _from_torch(matrix: Tensor) -> Any:
    from scipy.sparse import csr_array

    if matrix.dense_dim():
        raise ValueError("a sparse tensor must be sparse along both axes; call to_sparse() with no argument")
    entries = matrix.detach().cpu().to_sparse_coo().coalesce()
    values = entries.values()
    if values.dtype in (torch.float16, torch.bfloat16):
        values = values.float()
    return csr_array((values.numpy(), tuple(entries.indices().numpy())), shape=entries.shape)

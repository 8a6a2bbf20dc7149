from torch import Tensor

from ...gpu.source import WIDE_BLOCK, Source

SOURCE = Source(__file__)


def merge_top_k(sums: Tensor, first: int, least: Tensor, ids: Tensor) -> None:
    problems, groups = least.shape
    arguments = sums, least, ids, int(sums.is_floating_point()), first, sums.shape[1], groups
    SOURCE.launch("merge_top_k", problems, *arguments, threads=WIDE_BLOCK, shared_bytes=16 * WIDE_BLOCK)

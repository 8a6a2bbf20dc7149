import torch
from torch import Tensor

from ... import gpu
from ...gpu.source import THREADS, Source, tiles
from .reference import LOSS_SCALE, PACK, Measurement, Rows

_TILE = 4  # columns, whose sums take 32 kB
_MIN_SPAN = 4096  # fewer points would not repay flushing a tile
SOURCE = Source(__file__, PACK=PACK, LOSS_SCALE=LOSS_SCALE, TILE=_TILE)


def gradient_sums(rows: Rows, tables: Tensor) -> Tensor:
    return _pass(rows, tables, None, None)


def measure(rows: Rows, tables: Tensor, fits: int) -> Measurement:
    packs, outputs = tables.shape[:2]
    losses = tables.new_zeros((2, packs * PACK), dtype=torch.int64)
    probabilities = tables.new_empty((fits, outputs, len(rows.labels)))
    return Measurement(_pass(rows, tables, losses, probabilities), losses, probabilities)


def _pass(rows: Rows, tables: Tensor, losses: Tensor | None, probabilities: Tensor | None) -> Tensor:
    packs, outputs, columns, width, _ = tables.shape
    code_sets, _, points = rows.codes.shape
    residuals = tables.new_empty((packs, outputs, points, PACK), dtype=torch.int64)
    SOURCE.launch(
        "row_residuals",
        packs * tiles(points, THREADS // PACK),
        *(*rows, tables, residuals, losses, probabilities),
        *(
            points,
            packs,
            outputs,
            columns,
            width,
            code_sets,
            0 if probabilities is None else len(probabilities),
        ),
    )

    parts = packs * outputs * tiles(columns, _TILE)
    spans = max(1, 8 * gpu.card_of(tables.device).processors // parts)
    span = max(tiles(points, spans), _MIN_SPAN)
    sums = torch.zeros_like(tables, dtype=torch.int64)
    SOURCE.launch(
        "sum_by_code",
        parts * tiles(points, span),
        *(rows.codes, residuals, sums),
        *(points, outputs, columns, width, code_sets, span),
        shared_bytes=8 * _TILE * width * PACK,
    )
    return sums

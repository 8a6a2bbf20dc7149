"""A pool's storage: consecutive segments of hypotheses, in memory or in a file.

A segment of labels 0 and 1 is packed, one bit an entry, as `torchboost_kernels.pool` describes. Any other
is `[hypotheses, points]` bytes. A pool file is the segments end to end, a JSON footer, the footer's length
in eight bytes, and MAGIC.
"""

import json
import math
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import numpy as np
import torch
from torch import Tensor

from torchboost_kernels.pool import BLOCK, pack, packed_shape, unpack

from ..runtime import files
from ..runtime.inputs import ArrayLike, as_codes, as_tensor

FORMAT_VERSION = 1  # of pool files, which is not that of models
MAGIC = b"TBPOOL\r\n"
SEGMENT_BYTES = 2**26
SEGMENT_HYPOTHESES = 2**17  # bounds the sums that a scan holds at once
_PIECE = 2**24  # entries that are converted at a time


@dataclass(frozen=True)
class Segment:
    first: int
    count: int
    points: int
    packed: bool
    data: Tensor | tuple[BinaryIO, int]  # or an open file and an offset

    @property
    def shape(self) -> tuple[int, ...]:
        return packed_shape(self.count, self.points) if self.packed else (self.count, self.points)

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape)

    def load(self) -> Tensor:
        """A file is mapped for as long as the tensor lives, so its pages never pile up in the process."""
        if isinstance(self.data, Tensor):
            return self.data
        return torch.from_numpy(np.memmap(self.data[0], np.uint8, "c", self.data[1], self.shape))

    def labels(self, rows: Tensor) -> Tensor:
        data = self.load()
        rows = rows.to(data.device)
        return unpack(data[None], rows, self.points) if self.packed else data[rows]

    def split(self, size: int) -> Iterator["Segment"]:
        """Views of at most `size` bytes, but at least one block."""
        rows = BLOCK if self.packed else 1
        unit = self.nbytes // self.shape[0]
        step = max(1, size // unit)
        for start in range(0, self.shape[0], step):
            data = (
                self.data[start : start + step]
                if isinstance(self.data, Tensor)
                else (self.data[0], self.data[1] + start * unit)
            )
            yield Segment(
                self.first + start * rows,
                min(step * rows, self.count - start * rows),
                self.points,
                self.packed,
                data,
            )


class Packer:
    """Turns chunks of labels into segments, holding no more than one segment at a time."""

    def __init__(self, name: str) -> None:
        self.classes = 2
        self._name = name

    def segments(self, chunks: Iterable[ArrayLike]) -> Iterator[Segment]:
        parts: list[Tensor] = []
        first = count = size = points = 0
        packed = True
        for codes in self._whole_blocks(chunks):
            if parts and (
                size >= SEGMENT_BYTES or count >= SEGMENT_HYPOTHESES or packed != (self.classes == 2)
            ):
                yield Segment(first, count, points, packed, torch.cat(parts))
                parts = []
                first = first + count
                count = 0
                size = 0
            packed = self.classes == 2
            points = codes.shape[1]
            parts.append(pack(codes) if packed else codes.clone())
            count = count + len(codes)
            size = size + parts[-1].numel()
        if not parts:
            raise ValueError(f"{self._name} holds no hypothesis")
        yield Segment(first, count, points, packed, torch.cat(parts))

    def _whole_blocks(self, chunks: Iterable[ArrayLike]) -> Iterator[Tensor]:
        """Codes in multiples of BLOCK rows, but for the last."""
        left: Tensor | None = None
        for codes in self._pieces(chunks):
            if left is not None and len(left):
                codes = torch.cat([left, codes.to(left.device)])
            whole = len(codes) // BLOCK * BLOCK
            left = codes[whole:].clone()  # the caller may reuse a chunk's memory
            if whole:
                yield codes[:whole]
        if left is not None and len(left):
            yield left

    def _pieces(self, chunks: Iterable[ArrayLike]) -> Iterator[Tensor]:
        points = None
        seen = 0
        lows = set()
        for chunk in chunks:
            labels = as_tensor(chunk, self._name)
            if labels.ndim != 2 or not labels.shape[1] or labels.shape[1] != (points or labels.shape[1]):
                where = f" after {seen} hypotheses" if seen else ""
                raise ValueError(
                    f"{self._name} has shape {list(labels.shape)}{where}; expected [hypotheses, "
                    f"{points or 'points'}], with at least one point"
                )
            points = labels.shape[1]
            for piece in (
                labels.split(BLOCK * min(1024, max(1, _PIECE // (BLOCK * points)))) if len(labels) else ()
            ):
                codes, low, high = as_codes(piece, f"{self._name}[{seen}:]" if seen else self._name)
                lows.add(min(low, 1))
                self.classes = max(self.classes, high + 1)
                seen = seen + len(piece)
                if -1 in lows and (0 in lows or self.classes > 2):
                    raise ValueError(f"{self._name} mixes the label -1 with labels other than +1")
                yield codes


def write(path: files.PathLike, chunks: Iterable[ArrayLike]) -> None:
    packer = Packer("chunks")
    with files.replacing(path) as file:
        layout = []
        points = 0
        for segment in packer.segments(chunks):
            file.write(segment.load().cpu().numpy().data)
            layout.append([segment.count, segment.packed])
            points = segment.points
        footer = json.dumps(
            {
                "format_version": FORMAT_VERSION,
                "points": points,
                "classes": packer.classes,
                "segments": layout,
            }
        ).encode()
        file.write(footer + len(footer).to_bytes(8, "little") + MAGIC)


def read(path: files.PathLike) -> tuple[list[Segment], int]:
    """The segments of a pool file, which keep it open, and its number of labels."""
    file = Path(path).open("rb")  # noqa: SIM115
    size = file.seek(0, os.SEEK_END)
    with files.damage_reported(path):
        file.seek(max(0, size - 16))
        length = int.from_bytes(file.read(8), "little")
        if file.read() != MAGIC or length > size - 16:
            raise ValueError("it does not end as a pool file does")
        file.seek(size - 16 - length)
        footer = json.loads(file.read(length))
        version = int(footer["format_version"])
    files.require_known_version(path, version, FORMAT_VERSION)
    with files.damage_reported(path):
        segments = []
        first = 0
        offset = 0
        for count, packed in footer["segments"]:
            segments.append(Segment(first, count, footer["points"], packed, (file, offset)))
            first = first + count
            offset = offset + segments[-1].nbytes
        if offset != size - 16 - length:
            raise ValueError("its length does not match its footer")
        return segments, footer["classes"]


def stream(segments: list[Segment], device: torch.device) -> Iterator[tuple[Segment, Tensor]]:
    """Each segment on `device`. On a GPU, the next is copied while the caller's kernels work on the last."""
    if device.type != "cuda" or (isinstance(segments[0].data, Tensor) and segments[0].data.is_cuda):
        for segment in segments:
            yield segment, segment.load().to(device)
        return
    size = max(segment.nbytes for segment in segments)
    pinned = [torch.empty(size, dtype=torch.uint8, pin_memory=True) for _ in range(2)]
    landed = [torch.empty(size, dtype=torch.uint8, device=device) for _ in range(2)]
    copier = torch.cuda.Stream(device)
    worker = torch.cuda.current_stream(device)
    used = [worker.record_event() for _ in range(2)]
    for position, segment in enumerate(segments):
        turn = position % 2
        used[turn].synchronize()  # the kernels of two segments ago are done, and so was their copy
        source = pinned[turn][: segment.nbytes]
        target = landed[turn][: segment.nbytes]
        source.copy_(segment.load().flatten())
        with torch.cuda.stream(copier):
            target.copy_(source, non_blocking=True)
        worker.wait_stream(copier)
        yield segment, target.view(segment.shape)
        used[turn] = worker.record_event()

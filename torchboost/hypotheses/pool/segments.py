"""A pool's storage: consecutive segments of hypotheses, in memory or in a file.

A segment of labels 0 and 1 is packed, one bit an entry, as `torchboost_kernels.pool.sums` describes. Any other
is `[hypotheses, points]` bytes. A pool file is the segments end to end, a JSON footer, the footer's length
in eight bytes, and MAGIC.
"""

import dataclasses
import io
import json
import math
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import BinaryIO, NamedTuple

import numpy as np
import torch
from torch import Tensor

from torchboost_kernels.pool.sums import BLOCK, pack, packed_shape, unpack

from ...runtime import files
from ...runtime.inputs import ArrayLike, as_codes, as_tensor
from .sparse_rows import SparseRows, is_sparse

FORMAT_VERSION = 1  # of pool files, which is not that of models
MAGIC = b"TBPOOL\r\n"
SEGMENT_BYTES = 2**26
SEGMENT_HYPOTHESES = 2**17  # bounds the sums that a scan holds at once
_PIECE = 2**24  # entries that are converted at a time
_OTHER_PREDICTIONS = ". For probabilities, or for rules that abstain, use Pool.from_probabilities"


class _SharedFile(io.FileIO):
    """A file that stays open while any segment uses it, so that replacing it cannot change a pool."""

    def __del__(self) -> None:
        self.close()


class OnFile(NamedTuple):
    file: BinaryIO
    offset: int


@dataclass(frozen=True)
class Segment:
    """The hypotheses from the id `first` on."""

    first: int
    count: int
    points: int
    packed: bool
    data: Tensor | OnFile

    @property
    def shape(self) -> tuple[int, ...]:
        return packed_shape(self.count, self.points) if self.packed else (self.count, self.points)

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape)

    @property
    def ids(self) -> range:
        return range(self.first, self.first + self.count)

    def is_on(self, device: torch.device) -> bool:
        return isinstance(self.data, Tensor) and self.data.device == device

    def load(self) -> Tensor:
        """Return the data. A file is mapped only while the tensor lives, so its pages never pile up in the process."""
        if isinstance(self.data, Tensor):
            return self.data
        return torch.from_numpy(np.memmap(self.data.file, np.uint8, "c", self.data.offset, self.shape))

    def labels(self, rows: Tensor) -> Tensor:
        data = self.load()
        rows = rows.to(data.device)
        return unpack(data[None], rows, self.points) if self.packed else data[rows]

    def split(self, size: int) -> Iterator["Segment"]:
        """Yield views of at most `size` bytes, but at least one block."""
        per_block = BLOCK if self.packed else 1  # hypotheses
        block_bytes = self.nbytes // self.shape[0]
        step = max(1, size // block_bytes)
        for start in range(0, self.shape[0], step):
            data: Tensor | OnFile
            if isinstance(self.data, Tensor):
                data = self.data[start : start + step]
            else:
                data = OnFile(self.data.file, self.data.offset + start * block_bytes)
            count = min(step * per_block, self.count - start * per_block)
            yield dataclasses.replace(self, first=self.first + start * per_block, count=count, data=data)


class Packer:
    """Turns chunks of labels into segments, holding no more than one segment at a time."""

    def __init__(self, name: str) -> None:
        self.classes = 2
        self._name = name

    def segments(self, chunks: Iterable[ArrayLike]) -> Iterator[Segment]:
        parts: list[Segment] = []  # of the segment in the making
        first = 0
        size = 0
        for codes in self._whole_blocks(chunks):
            packed = self.classes == 2
            if parts:
                full = size >= SEGMENT_BYTES or first - parts[0].first >= SEGMENT_HYPOTHESES
                if full or packed != parts[0].packed:
                    yield _joined(parts)
                    parts = []
                    size = 0
            data = pack(codes) if packed else codes.clone()
            parts.append(
                Segment(first=first, count=len(codes), points=codes.shape[1], packed=packed, data=data)
            )
            first += len(codes)
            size += data.numel()
        if not parts:
            raise ValueError(f"{self._name} holds no hypothesis")
        yield _joined(parts)

    def _whole_blocks(self, chunks: Iterable[ArrayLike]) -> Iterator[Tensor]:
        """Yield codes in multiples of BLOCK rows, but for the last."""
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
        """Yield the chunks as codes, in pieces small enough to convert."""
        points = None
        seen = 0
        least_labels = set()
        for labels in self._dense(chunks):
            if labels.ndim != 2 or not labels.shape[1] or points not in (None, labels.shape[1]):
                where = f" after {seen} hypotheses" if seen else ""
                raise ValueError(
                    f"{self._name} has shape {list(labels.shape)}{where}; expected [hypotheses, "
                    f"{points or 'points'}], with at least one point"
                )
            points = labels.shape[1]
            step = BLOCK * min(1024, max(1, _PIECE // (BLOCK * points)))
            for start in range(0, len(labels), step):
                where = f"{self._name}[{seen}:]" if seen else self._name
                codes = as_codes(labels[start : start + step], where, advice=_OTHER_PREDICTIONS)
                seen += len(codes.labels)
                least_labels.add(codes.least)
                self.classes = max(self.classes, codes.greatest + 1)
                if -1 in least_labels and (0 in least_labels or self.classes > 2):
                    raise ValueError(f"{self._name} mixes the label -1 with labels other than +1")
                yield codes.labels

    def _dense(self, chunks: Iterable[ArrayLike]) -> Iterator[Tensor]:
        for chunk in chunks:
            if is_sparse(chunk):
                yield from SparseRows(chunk, self._name).blocks()
            else:
                yield as_tensor(chunk, self._name)


def _joined(parts: list[Segment]) -> Segment:
    data = torch.cat([part.load() for part in parts])
    return dataclasses.replace(parts[0], count=sum(part.count for part in parts), data=data)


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
    """Return the segments of a pool file, which keep it open, and its number of labels."""
    file = _SharedFile(path)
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
            segments.append(Segment(first, count, footer["points"], packed, OnFile(file, offset)))
            first = first + count
            offset = offset + segments[-1].nbytes
        if offset != size - 16 - length:
            raise ValueError("its length does not match its footer")
        return segments, footer["classes"]


def stream(segments: list[Segment], device: torch.device) -> Iterator[tuple[Segment, Tensor]]:
    """Yield each segment on `device`. On a GPU, the next is copied while the caller's kernels work on the last."""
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

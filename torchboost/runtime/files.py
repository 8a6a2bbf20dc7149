"""Versioned files of tensors and JSON, written atomically. Nothing in them is ever executed."""

import json
import os
import secrets
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, TypeAlias

import safetensors
import safetensors.torch
import torch
from torch import Tensor

PathLike: TypeAlias = str | os.PathLike[str]
FORMAT_VERSION = 1


def require_writable(path: PathLike) -> None:
    """Fail now, not after a long run, if `path` cannot be written."""
    target = Path(path)
    if target.is_dir():
        raise IsADirectoryError(f"cannot write {target}: it is a folder")
    if not target.parent.is_dir():
        raise FileNotFoundError(f"cannot write {target}: the folder {target.parent} does not exist")
    if not os.access(target.parent, os.W_OK):
        raise PermissionError(f"cannot write {target}: the folder {target.parent} is not writable")


@contextmanager
def replacing(path: PathLike) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only once it has been written whole."""
    require_writable(path)
    target = Path(path).resolve()
    partial = target.with_name(f".{target.name}.{secrets.token_hex(4)}.partial")
    try:
        with open(partial, "xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(partial, target)
    finally:
        partial.unlink(missing_ok=True)


def write(path: PathLike, kind: str, fields: dict[str, Any], tensors: dict[str, Tensor]) -> None:
    tensors = {name: tensor.to("cpu", copy=True).contiguous() for name, tensor in tensors.items()}
    header = {
        "format_version": FORMAT_VERSION,
        "kind": kind,
        "fields": fields,
        "checksum": _checksum(tensors),
    }
    content = safetensors.torch.save(tensors, {"torchboost": json.dumps(header)})
    with replacing(path) as file:
        file.write(content)


def read(path: PathLike) -> tuple[str, dict[str, Any], dict[str, Tensor]]:
    """The kind, fields and tensors (on the CPU) that `write` was given."""
    if not Path(path).is_file():
        raise FileNotFoundError(f"there is no file {path}")
    with damage_reported(path):
        with safetensors.safe_open(path, "pt") as file:
            header = json.loads((file.metadata() or {})["torchboost"])
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
        version = int(header["format_version"])
    require_known_version(path, version)
    with damage_reported(path):
        if header["checksum"] != _checksum(tensors):
            raise ValueError("its checksum does not match")
        return header["kind"], header["fields"], tensors


def require_known_version(path: PathLike, version: int) -> None:
    if version > FORMAT_VERSION:
        raise ValueError(
            f"{path} has format version {version}, newer than this release's {FORMAT_VERSION}; upgrade torchboost"
        )


@contextmanager
def damage_reported(path: PathLike) -> Iterator[None]:
    try:
        yield
    except (safetensors.SafetensorError, LookupError, TypeError, ValueError, AttributeError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise ValueError(f"{path} is truncated, damaged or not a torchboost file: {cause}") from None


def _checksum(tensors: dict[str, Tensor]) -> int:
    checksum = 0
    for name in sorted(tensors):
        checksum = zlib.crc32(tensors[name].flatten().view(torch.uint8).numpy().data, checksum)
    return checksum

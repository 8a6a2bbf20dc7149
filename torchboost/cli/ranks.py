"""The processes that torchrun starts."""

import argparse
import datetime
import os
from collections.abc import Iterator
from contextlib import contextmanager

import torch
import torch.distributed as dist

from ..runtime.devices import device_of
from ..runtime.shards import Shards


@contextmanager
def ranks(options: argparse.Namespace) -> Iterator[tuple[Shards, torch.device]]:
    """Join the process group of torchrun, if that started this process, and yield the shards and the device."""
    device = device_of(options.device)
    if int(os.environ.get("WORLD_SIZE", "1")) == 1:
        yield Shards(), device
        return
    if device.type == "cuda":
        device = device_of(f"cuda:{os.environ.get('LOCAL_RANK', '0')}")
        torch.cuda.set_device(device)
    dist.init_process_group(
        "nccl" if device.type == "cuda" else "gloo", timeout=datetime.timedelta(seconds=options.timeout)
    )
    try:
        yield Shards(dist.group.WORLD), device
    finally:
        dist.destroy_process_group()

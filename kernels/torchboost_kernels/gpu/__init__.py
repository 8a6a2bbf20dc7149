"""What the GPU paths share: the card, CUDA C++ sources, and graphs."""

import functools

import torch

from .card import Card

DEVICE_TYPE = "cuda"


@functools.cache
def card_of(device: torch.device) -> Card:
    return Card(device)

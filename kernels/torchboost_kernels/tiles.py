"""Tile sizes for Triton kernels, chosen by timing them on the GPU at hand."""

from collections.abc import Callable
from typing import Any

import triton


def autotuned(tiles: list[dict[str, int]], key: list[str], output: str) -> Callable[[Any], Any]:
    """Time each of `tiles` for every new `key`, clearing the accumulated `output` between the trials.

    Every tile gives the same integers, so the choice never shows in a result. The interpreter cannot time
    anything and takes the first.
    """
    configs = [
        triton.Config({name: size for name, size in tile.items() if name != "warps"}, num_warps=tile["warps"])
        for tile in (tiles[:1] if triton.knobs.runtime.interpret else tiles)
    ]
    return triton.autotune(configs, key=key, reset_to_zero=[output])

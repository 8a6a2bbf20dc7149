from collections.abc import Iterator

from ...check import Case, Draw
from . import smooth_strategies


def cases(draw: Draw, points: int) -> Iterator[Case]:
    for size in 1, 300:
        games = size * (draw.uniform(7, 3, 5) - 0.5)
        yield Case(f"smooth games of range {size}", smooth_strategies, (games,), 1e-9)

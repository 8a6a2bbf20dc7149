from collections.abc import Iterator

from ..check import Case, Draw
from . import suffer


def cases(draw: Draw, points: int) -> Iterator[Case]:
    for name, eta in ("AdaHedge", None), ("a fixed rate", 0.3):
        state = draw.uniform(3, 37), draw.uniform(3, 37) / 18, draw.uniform(3), draw.uniform(3)
        yield Case(f"experts, {name}", suffer, (*state, draw.uniform(3, 37), eta), 1e-12)

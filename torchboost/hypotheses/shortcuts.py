"""The ways to decide or solve a game that a class may offer, beside its search."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

from torch import Tensor

from ..runtime.memo import Turn


class Separation(NamedTuple):
    """Whether any vote tells a pair of labels apart. Just one field is set, to a function of any `costs [k, k]`.

    `witness` gives weights `[N]` under which no hypothesis beats a die. `vote` gives each hypothesis's share `[H]`
    of a vote that gets every point right.
    """

    witness: Callable[[Tensor], Tensor] | None = None
    vote: Callable[[Tensor], Tensor] | None = None


class Shortcuts(Protocol):
    """What the structure of a class allows beyond searching it. Its ids 0..k-1 are the constants."""

    def separate(self, pair: tuple[int, int], play: Callable[[Any], Any]) -> Separation | None:
        """Test a pair of labels by bounded work, or return None if that does not suffice. `play` is `Run.play`."""

    def solve(
        self, costs: Tensor, slack: float, witness: Tensor, turn: Turn, cancelled: Callable[[], bool]
    ) -> tuple[Tensor, Tensor] | None:
        """For two labels, return the optimal shares `[H]` and duals `[N]`, or None to leave it to column generation.

        `costs [k, k]` are in units of the threshold, and `witness [N]` is the best so far.
        """

    def inspect(self, witness: Tensor) -> list[int]:
        """If a `witness [N]` blocks every vote only because some rows share their bins, warn and return those."""
